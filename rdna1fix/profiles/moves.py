"""Follow a linked project whose folder has been renamed or moved. The link itself needs no help."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.probes.environment import SITE
from rdna1fix.probes.links import link_in
from rdna1fix.profiles.saved import Profile


def _has(site: str, folder: str) -> bool:
    link = link_in([site])
    return link is not None and link.folder == folder


def places_of(folder: str, near: Path | None = None) -> Iterator[str]:
    """Where a link is now: where it has run, and in a venv of the folder `near` or of one above."""
    places = [os.path.realpath(note) for note in sorted(Path(folder).glob("place-*"))]
    for above in (near, *near.parents[:3]) if near else ():
        with debug.ignoring(OSError):
            places += map(str, above.glob("*/lib/python*/site-packages"))
    return (place for place in dict.fromkeys(places) if _has(place, folder))


def has_its_link(profile: Profile) -> bool:
    return bool(profile.link) and _has(profile.setup.variables.get(SITE, ""), profile.link)


def inode_of(folder: str) -> int:
    return os.stat(folder).st_ino if os.path.isdir(folder) else 0


def where_it_is_now(profile: Profile, near: Path | None = None) -> Profile:
    """The profile with its paths changed, if its link has turned up somewhere else."""
    if not profile.link or has_its_link(profile):
        return profile
    site = next(places_of(profile.link, near), None)
    if site is None:
        return profile
    old, new = Path(profile.setup.variables[SITE]), Path(site)
    while old.name == new.name and old != old.parent:
        old, new = old.parent, new.parent

    def moved(path: str) -> str:
        return str(new / Path(path).relative_to(old)) if Path(path).is_relative_to(old) else path

    setup = profile.setup
    setup = replace(setup, python=moved(setup.python), variables={**setup.variables, SITE: site})
    has_stayed = inode_of(profile.project) == profile.project_inode != 0  # only its venv has moved
    project = profile.project if has_stayed else moved(profile.project)
    start = re.sub(r"^cd .*?(?= && )", lambda _: f"cd {shell_path(project)}", profile.start)
    former = (*profile.former_folders, *({profile.project} - {project}))
    profile = replace(profile, replaces=moved(profile.replaces), former_folders=former)
    return replace(profile, setup=setup, project=project, start=start)
