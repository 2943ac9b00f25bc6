"""Follow a linked project whose folder has been renamed or moved. The link itself needs no help."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.probes.python.links import link_in
from rdna1fix.probes.settings.variables import SITE
from rdna1fix.profiles.saved import Profile


def _has(site: str, folder: str) -> bool:
    link = link_in([site])
    return link is not None and link.folder == folder


def places_of(folder: str, near: Path | None = None) -> Iterator[str]:
    """Yield the folders in which a link is now.

    We look where it has run, and in the venvs of the folder `near` and of three folders above.
    """
    places = [os.path.realpath(note) for note in sorted(Path(folder).glob("place-*"))]
    nearby = [near, *near.parents[:3]] if near else []
    for above in nearby:
        with debug.ignoring(OSError):
            places += map(str, above.glob("*/lib/python*/site-packages"))
    return (place for place in dict.fromkeys(places) if _has(place, folder))


def has_its_link(profile: Profile) -> bool:
    """Return whether the profile's link is still in the place that the profile names."""
    return bool(profile.link) and _has(profile.setup.variables.get(SITE, ""), profile.link)


def inode_of(folder: str) -> int:
    """Return a folder's inode number, or 0 if it is gone."""
    if os.path.isdir(folder):
        return os.stat(folder).st_ino
    return 0


def where_it_is_now(profile: Profile, near: Path | None = None) -> Profile:
    """Return the profile with its paths changed, if its link has turned up somewhere else."""
    if not profile.link or has_its_link(profile):
        return profile
    site = next(places_of(profile.link, near), None)
    if site is None:
        return profile
    old = Path(profile.setup.variables[SITE])
    new = Path(site)
    while old.name == new.name and old != old.parent:
        old, new = old.parent, new.parent

    def moved(path: str) -> str:
        if Path(path).is_relative_to(old):
            return str(new / Path(path).relative_to(old))
        return path

    setup = profile.setup
    setup = replace(setup, python=moved(setup.python), variables={**setup.variables, SITE: site})
    only_venv_moved = profile.project_inode and inode_of(profile.project) == profile.project_inode
    project = profile.project if only_venv_moved else moved(profile.project)
    start = re.sub(r"^cd .*?(?= && )", lambda _: f"cd {shell_path(project)}", profile.start)
    former = profile.former_folders
    if project != profile.project:
        former += (profile.project,)
    profile = replace(profile, replaces=moved(profile.replaces), former_folders=former)
    return replace(profile, setup=setup, project=project, start=start)
