"""List all that rdna1fix stores for a user, and find which project uses what."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import BadInput
from rdna1fix.fix import journal
from rdna1fix.fix.builds import UNFINISHED, all_builds, builds_dir, record_of
from rdna1fix.fix.own_venvs import CARRIED, FINISHED, is_ours, venvs_dir
from rdna1fix.frozen import frozen
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.executables import prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.links import link_works
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import all_profiles

_BLOCK_BYTES = 512
#: Each name that we give to something in our folders, with what it holds. Nothing else is deleted.
_KNOWN = {
    storage.config_dir: {"profile.json": "the default profile", "projects": "projects' profiles"},
    storage.data_dir: {"hook": "the hook", "no-miopen": "the hook", "links": "links' settings"},
    storage.cache_dir: {
        "miopen": "MIOpen's caches",
        "modules": "kernel modules",
        **dict.fromkeys(("fetched", "unpacked"), "kernel source"),
    },
    storage.state_dir: {
        **dict.fromkeys(("marks", "refused-queue.json", "search", "check"), "notes of tests"),
        **dict.fromkeys(("logs", "debug.log", "bug-report.md"), "logs"),
        **dict.fromkeys(("edits", "fix"), "notes of `fix`"),
    },
}


@frozen
class StoredThing:
    """A file or folder that rdna1fix has stored.

    `added` are the packages that the owner has installed into a venv of ours.
    """

    path: Path
    what: str
    size: int
    added: tuple[str, ...] = ()


@frozen
class FixedProject:
    """A project with a profile, as `status` shows it.

    `link` is "yes", "no" or "lost". `uses` are the build and the venv of ours that it needs.
    """

    profile: Profile
    torch: str
    link: str
    uses: tuple[StoredThing, ...]
    hidden: tuple[str, ...]


def size_of(path: Path) -> int:
    """Return the bytes that a file or folder takes on the disk. No link is followed."""
    blocks = path.lstat().st_blocks
    if path.is_symlink():
        return blocks * _BLOCK_BYTES
    for folder, folders, files in os.walk(path):
        for name in (*folders, *files):
            with debug.ignoring(OSError):
                blocks += os.lstat(os.path.join(folder, name)).st_blocks
    return blocks * _BLOCK_BYTES


def sites_of(venv: Path) -> list[str]:
    """Return the site-packages folders of a venv."""
    return list(map(str, venv.glob("lib/python*/site-packages")))


def added_to(venv: Path) -> tuple[str, ...]:
    """Return the packages that were installed after we had finished the venv."""
    if not (venv / FINISHED).exists():
        return ()
    finished = (venv / FINISHED).stat().st_mtime_ns
    carried = (venv / CARRIED).stat().st_mtime_ns if (venv / CARRIED).exists() else finished
    times = {
        name: os.stat(record).st_mtime_ns for name, _, record in overlay.records_in(sites_of(venv))
    }
    added = {name for name, time in times.items() if time > carried}
    # Release 3a3aa62 could carry packages again later. Its mark names where they came from.
    source = os.fsdecode((venv / FINISHED).read_bytes())
    if os.path.isabs(source):
        theirs = {name for name, _, _ in overlay.records_in(sites_of(Path(source)))}
        added |= {name for name, time in times.items() if time > finished} - theirs
    return tuple(sorted(added))


def linked_builds(chooses: journal.Chooser, env: Mapping[str, str]) -> dict[str, str]:
    """Return the builds that the chosen links lead to, each with the file of one link.

    A link may still be in use after its profile is gone.
    """
    found: dict[str, str] = {}
    with debug.ignoring(BadInput):
        for entry in (one for one in journal.entries(env) if one.link and chooses(one)):
            links = journal.files_of_link(entry).values()
            found |= {os.path.realpath(link.build): link.file for link in links if link.build}
    return found


def in_use(env: Mapping[str, str]) -> set[str]:
    """Return the real paths of the builds and venvs that a profile or a link needs."""
    of_profiles = {path for one in all_profiles(env).values() for path in folders_of(one)}
    return of_profiles | linked_builds(journal.every, env).keys()


def installations(env: Mapping[str, str]) -> dict[str, StoredThing]:
    """Return the builds and the venvs that we made, by their real paths."""
    found = [
        StoredThing(folder, f"PyTorch {record.torch}", size_of(folder))
        for folder, record in all_builds(env).items()
    ]
    for mark in builds_dir(env).glob(f"*/{UNFINISHED}"):
        found.append(StoredThing(mark.parent, "an unfinished PyTorch", size_of(mark.parent)))
    for folder in filter(is_ours, sorted(venvs_dir(env).glob("*"))):
        found.append(StoredThing(folder, "a venv", size_of(folder), added_to(folder)))
    return {os.path.realpath(thing.path): thing for thing in found}


def folders_of(profile: Profile) -> set[str]:
    """Return the real paths of the profile's environment and build."""
    build = []
    if profile.setup.build:
        build.append(os.path.realpath(profile.setup.build))
    return {prefix_of(profile.setup.python), *build}


def everything(env: Mapping[str, str]) -> Iterator[StoredThing]:
    """Yield all that rdna1fix has stored for the user."""
    yield from installations(env).values()
    for folder_of, names in _KNOWN.items():
        for name, what in names.items():
            path = folder_of(env) / name
            if os.path.lexists(path):
                yield StoredThing(path, what, size_of(path))


def hidden_packages(profile: Profile, env: Mapping[str, str]) -> tuple[str, ...]:
    """Return the owner's packages that are hidden, as they need another PyTorch."""
    if profile.setup.build:
        with debug.ignoring(OSError, ValueError):
            sites = read_interpreter(Tree(), profile.setup.python, env).sites
            return tuple(
                overlay.hidden_in(overlay.arrangement(profile.setup.build, list(sites))[0])
            )
    return ()


def _link_state(profile: Profile, env: Mapping[str, str]) -> str:
    if link_works(profile, env):
        return "yes"
    if profile.link:
        return "lost"
    return "no"


def fixed_projects(env: Mapping[str, str]) -> tuple[list[FixedProject], list[StoredThing]]:
    """Return the fixed projects, and the builds and venvs that none of them uses."""
    things, projects = installations(env), []
    for profile in sorted(all_profiles(env).values(), key=lambda one: one.project):
        record = record_of(profile.setup.build)
        link = _link_state(profile, env)
        uses = tuple(thing for path, thing in things.items() if path in folders_of(profile))
        torch = record.torch if record else profile.ground.torch
        projects.append(FixedProject(profile, torch, link, uses, hidden_packages(profile, env)))
    used = in_use(env)
    return projects, [thing for path, thing in things.items() if path not in used]
