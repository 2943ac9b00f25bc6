"""Edit the user's files and add links, and record each change in a journal first.

restore.py undoes the changes.
"""

import contextlib
import os
import stat
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import (
    DISABLED,
    FileEdit,
    json_value_of,
    read,
)
from rdna1fix.frozen import frozen
from rdna1fix.probes.python.links import EnvironmentLink, link_in
from rdna1fix.probes.settings.variables import OVERRIDE
from rdna1fix.profiles.moves import places_of
from rdna1fix.profiles.store import all_profiles, real_folder
from rdna1fix.smoke.marks import exclusive


@frozen
class LineChange:
    """One changed line, as the first release recorded it."""

    old: str
    new: str


@frozen
class JournalEntry:
    """The record of one change to a file.

    It holds none of the file's text, which may have secrets.
    """

    path: Path
    outline: tuple[int, ...] = ()
    """A short checksum of each line as we left it. It finds our lines after other edits."""
    renamed: tuple[int, ...] = ()
    added: bool = False
    """Whether our block of lines was added to the file."""
    created: bool = False
    backup: Path | None = None
    changes: tuple[LineChange, ...] = ()
    """The first release wrote `backup` and `changes` in place of `outline` and `renamed`."""
    link: str = ""
    """The file is a link, and this is the folder of its settings."""
    key: str = ""
    old_value: str = ""
    """A JSON setting that we made true, and what it was. Empty if the file did not have it."""
    project: str = ""

    @property
    def is_for_an_app(self) -> bool:
        """Return whether the change was to an app's settings."""
        return self.added or bool(self.key)


Chooser = Callable[[JournalEntry], bool]


@frozen
class _EditLog:
    entries: tuple[JournalEntry, ...] = ()


_JOURNAL = storage.Format(
    "edits", 1, _EditLog, f"Rename {DISABLED} back to {OVERRIDE} by hand; then delete it."
)


def journal_path(env: Mapping[str, str]) -> Path:
    """Return the path of the user's journal."""
    return storage.state_dir(env) / "edits/journal.json"


def one_at_a_time(state: Path) -> contextlib.AbstractContextManager[None]:
    """Return the lock that keeps two runs from changing the same files."""
    return exclusive(state / "fix", "Another `rdna1fix fix` is running.")


def outline_of(lines: list[str]) -> tuple[int, ...]:
    """Return two bytes of a checksum for each line."""
    return tuple(zlib.crc32(line.encode(errors="surrogateescape")) & 0xFFFF for line in lines)


def write_file(path: Path, content: str) -> None:
    """Write the file and sync it.

    It is written in place only if its size stays the same. Otherwise a power cut could leave it
    half written.
    """
    if not path.exists():
        storage.write_synced(path, content)
        return
    data, status = content.encode(errors="surrogateescape"), path.stat()
    if len(data) == status.st_size:
        with path.open("r+b") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    else:
        storage.write_synced(path, data, stat.S_IMODE(status.st_mode))
        with debug.ignoring(PermissionError):  # only root can have changed the owner
            os.chown(path, status.st_uid, status.st_gid)


def entries(env: Mapping[str, str]) -> tuple[JournalEntry, ...]:
    """Return the journal's entries, the oldest first."""
    if not journal_path(env).exists():
        return ()
    return _JOURNAL.load(journal_path(env)).entries


def save_entries(kept: tuple[JournalEntry, ...], env: Mapping[str, str]) -> None:
    """Replace the journal's entries. With none, delete the journal."""
    if kept:
        _JOURNAL.save(journal_path(env), _EditLog(kept), 0o600)
    else:
        storage.remove_synced(journal_path(env))


def _note(entry: JournalEntry, env: Mapping[str, str]) -> None:
    save_entries((*entries(env), entry), env)


def path_now(entry: JournalEntry, env: Mapping[str, str]) -> Path:
    """Return where the entry's file is now. An app's file moves with its project."""
    if entry.is_for_an_app and not entry.path.exists():
        for profile in all_profiles(env).values():
            for old in profile.former_folders:
                if entry.path.is_relative_to(old):
                    return profile.project / entry.path.relative_to(old)
    return entry.path


def apply_edit(edit: FileEdit, env: Mapping[str, str], project: str = "") -> None:
    """Journal the edit, then make it. The caller holds the lock."""
    edit.check_syntax()
    if read(edit.path) != edit.before:
        raise Refused(f"{edit.path} has changed since its diff was shown.", "Run this again.")
    entry = JournalEntry(edit.path, created=not edit.path.exists(), project=project)
    if edit.kind == "rename":
        old, new = edit.before.split("\n"), edit.after.split("\n")
        renamed = tuple(number for number, line in enumerate(old) if line != new[number])
        _note(replace(entry, outline=outline_of(new), renamed=renamed), env)
    elif edit.kind == "setting":
        _note(replace(entry, key=edit.key, old_value=json_value_of(edit.before, edit.key)), env)
    elif not any(one.added and path_now(one, env) == edit.path for one in entries(env)):
        _note(replace(entry, added=True), env)
    write_file(edit.path, edit.after)


def add_link(entry: JournalEntry, content: str, env: Mapping[str, str]) -> None:
    """Journal a link, then write its file in one step. The caller holds the lock."""
    _note(entry, env)
    storage.write_synced(entry.path, content, 0o644)


def files_of_link(entry: JournalEntry) -> dict[Path, EnvironmentLink]:
    """Return the link's files, wherever its environment has been moved or copied to."""
    sites = [str(entry.path.parent), *places_of(entry.link, real_folder("."))]
    found = filter(None, (link_in([site]) for site in sites))
    return {Path(link.file): link for link in found if link.folder == entry.link}


def every(entry: JournalEntry) -> bool:
    """Choose every entry. This is a `Chooser`."""
    return True
