"""Undo what `fix` did: all its edits and links, one project's fix, or everything."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, runner, storage
from rdna1fix.errors import BadInput, Unanswered
from rdna1fix.fix import journal, restore, stored
from rdna1fix.fix.builds import RECORD, UNFINISHED, builds_dir
from rdna1fix.fix.journal import JournalEntry
from rdna1fix.fix.layout import PYTORCHS_OWN
from rdna1fix.fix.own_venvs import venvs_dir
from rdna1fix.fix.stored import StoredThing
from rdna1fix.frozen import frozen
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.links import EnvironmentLink, link_in
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import all_profiles, forget, load_profile, sharing
from rdna1fix.progress import User


@frozen
class MissingAfterwards:
    """The packages that an environment will lose with its link, and how to install them."""

    python: str
    packages: tuple[str, ...]
    command: str
    has_torch: bool


@frozen
class Removal:
    """The plan of a rollback.

    `chooses` picks the journal's entries to undo. `kept` are sentences on what stays.
    """

    chooses: journal.Chooser
    profile: Profile | None = None
    deleted: tuple[StoredThing, ...] = ()
    missing: tuple[MissingAfterwards, ...] = ()
    kept: tuple[str, ...] = ()
    is_purge: bool = False

    @property
    def deletes(self) -> bool:
        """Return whether this deletes a profile or other stored files."""
        return bool(self.deleted or self.profile)


def install_command(python: str, packages: list[str], env: Mapping[str, str]) -> str:
    """Return the shell line that installs these packages. It uses uv if there is no pip."""
    sites = list(read_interpreter(Tree(), python, env).sites)
    if any(name == "pip" for name, _, _ in overlay.records_in(sites)):
        return runner.pasteable([python, "-m", "pip", "install", *packages])
    return runner.pasteable(["uv", "pip", "install", "--python", python, *packages])


def _missing_without_link(profile: Profile, env: Mapping[str, str]) -> Iterator[MissingAfterwards]:
    """Yield what this profile's environment has only through its link.

    pip saw the build's packages as installed, so it did not install them for the owner.
    """
    python = profile.setup.python
    with debug.ignoring(OSError, ValueError):
        layout = overlay.read_rows("layout", os.path.join(profile.setup.build, "layout"))
        sites = list(read_interpreter(Tree(), python, env).sites)
        own = {name for name, _, _ in overlay.records_in(sites)}
        theirs = {
            name: version
            for name, version, _ in overlay.records_in(overlay.values_of(layout, "last"))
        }
        names = sorted(
            name for name in theirs.keys() - own - {"pip"} if not PYTORCHS_OWN.fullmatch(name)
        )
        if link_in(sites) and (names or "torch" not in own):
            command = install_command(python, [f"{name}=={theirs[name]}" for name in names], env)
            yield MissingAfterwards(python, tuple(names), command if names else "", "torch" in own)


def _missing(chooses: journal.Chooser, env: Mapping[str, str]) -> Iterator[MissingAfterwards]:
    with debug.ignoring(BadInput, OSError):  # undoing the journal will report it
        for entry in (one for one in journal.entries(env) if one.link and chooses(one)):
            profiles = sharing(entry.link, env)
            if profiles and profiles[-1].setup.build:
                yield from _missing_without_link(profiles[-1], env)


def plan_edits_only(env: Mapping[str, str]) -> Removal:
    """Plan a plain `rollback`. Profiles and builds stay, so `rdna1fix run` still works."""
    missing = restore.for_each_owner(lambda owner: list(_missing(journal.every, owner)), env)
    return Removal(journal.every, missing=tuple(missing))


def plan_purge(env: Mapping[str, str]) -> Removal:
    """Plan to undo every edit and link, and to delete all that is stored for the user."""
    plain = plan_edits_only(env)
    return Removal(plain.chooses, None, tuple(stored.everything(env)), plain.missing, is_purge=True)


def plan_for_project(folder: str, env: Mapping[str, str]) -> Removal:
    """Plan to undo one project's fix. Its folder need not exist any more."""
    project = os.path.realpath(folder)
    profile = load_profile(env, project)
    if profile is None or profile.project != project:
        raise BadInput(f"{folder} has no fix of its own.", "`rdna1fix status` lists the projects.")
    others = [one for one in all_profiles(env, project).values() if one.project != project]
    sharers = [one.whose for one in others if profile.link and one.link == profile.link]
    kept = []
    if sharers:
        kept.append(f"The link stays, for {', '.join(sharers)}.")

    def chooses(entry: JournalEntry) -> bool:
        if entry.link:
            is_its_own = entry.link == profile.link or entry.project == project
            return is_its_own and all(one.link != entry.link for one in others)
        if not entry.is_for_an_app:
            return False
        return entry.project == project or str(journal.path_now(entry, env).parent) == project

    deleted = []
    linked = stored.linked_builds(lambda entry: not chooses(entry), env)
    for path, thing in stored.installations(env).items():
        if path in stored.folders_of(profile):
            users = [one.whose for one in others if path in stored.folders_of(one)]
            if not users and path in linked:
                users = [linked[path]]
            if users:
                kept.append(f"{thing.path} ({thing.what}) stays, for {', '.join(users)}.")
            else:
                deleted.append(thing)
    return Removal(chooses, profile, tuple(deleted), tuple(_missing(chooses, env)), tuple(kept))


def _may_delete(thing: StoredThing, user: User) -> bool:
    """Return whether this may be deleted. Ask if the owner has added packages to it.

    --yes does not answer that question.
    """
    if not thing.added:
        return True
    user.warn(f"You have added packages to {thing.path}: {', '.join(thing.added)}.")
    with debug.ignoring(Unanswered):
        return not user.yes and user.ask("Delete that venv too?")
    return False


def _delete(path: Path, env: Mapping[str, str]) -> None:
    """Delete a file or a folder, and follow no symbolic link. A venv's settings go with it."""
    if path.is_symlink() or not path.is_dir():
        storage.remove_synced(path)
        return
    link = _link_of(path)
    if (path / RECORD).exists():  # mark it as unfinished, in case this is interrupted
        (path / RECORD).rename(path / UNFINISHED)
    shutil.rmtree(path)
    if link and Path(link.folder).parent == storage.data_dir(env) / "links":
        shutil.rmtree(link.folder, ignore_errors=True)


def delete(removal: Removal, env: Mapping[str, str], user: User) -> list[StoredThing]:
    """Delete the plan's profile and files, and return what the owner chose to keep.

    Call this after the edits and links are undone.
    """
    kept = [thing for thing in removal.deleted if not _may_delete(thing, user)]
    if kept:  # a venv of ours may be linked to a build, through the hook
        links = [_link_of(thing.path) for thing in kept]
        needed = {link.build for link in links if link}
        if needed:
            kept += [one for one in removal.deleted if _serves_links(one, needed)]
    with journal.one_at_a_time(storage.state_dir(env)):
        if removal.profile:
            forget(removal.profile, env)
        for thing in (one for one in removal.deleted if one not in kept):
            _delete(thing.path, env)
    if removal.is_purge:
        _remove_empty_folders(env)
    return kept


def _remove_empty_folders(env: Mapping[str, str]) -> None:
    shutil.rmtree(storage.state_dir(env) / "fix", ignore_errors=True)  # the lock made it again
    ours = (storage.config_dir, storage.data_dir, storage.state_dir, storage.cache_dir)
    for folder_of in (builds_dir, venvs_dir, *ours):
        with debug.ignoring(OSError):  # it holds something that is not ours
            folder_of(env).rmdir()


def _link_of(venv: Path) -> EnvironmentLink | None:
    return link_in(stored.sites_of(venv))


def _serves_links(thing: StoredThing, builds: set[str]) -> bool:
    return str(thing.path) in builds or thing.path.name in ("hook", "links")
