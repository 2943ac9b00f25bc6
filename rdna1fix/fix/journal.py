"""Edit one of the user's files or add a link, and put all that back."""

import contextlib
import difflib
import os
import pwd
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rdna1fix import debug, storage
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import (
    BEGIN,
    DISABLED,
    FileEdit,
    json_value_of,
    read,
    with_json_restored,
    without_block,
)
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE
from rdna1fix.probes.links import LINK_FILE, EnvironmentLink, link_in
from rdna1fix.profiles.moves import places_of
from rdna1fix.profiles.store import all_profiles, drop_link, real_folder
from rdna1fix.smoke.marks import exclusive


@frozen
class LineChange:
    old: str
    new: str


@frozen
class JournalEntry:
    """It holds none of the file's text, which may have secrets."""

    path: Path
    outline: tuple[int, ...] = ()
    """Two bytes of a checksum of each line as we left it, by which our lines are known again."""
    renamed: tuple[int, ...] = ()
    added: bool = False
    """It got our block of lines."""
    created: bool = False
    backup: Path | None = None
    changes: tuple[LineChange, ...] = ()
    """These two are what the first release wrote in their place."""
    link: str = ""
    """The file is a link, and this is the folder of its settings."""
    key: str = ""
    old_value: str = ""
    """A JSON setting that we made true, and what it was. Empty if the file did not have it."""
    project: str = ""

    @property
    def is_for_an_app(self) -> bool:
        return self.added or bool(self.key)


T = TypeVar("T")
Chooser = Callable[[JournalEntry], bool]


@frozen
class _EditLog:
    entries: tuple[JournalEntry, ...] = ()


_JOURNAL = storage.Format(
    "edits", 1, _EditLog, f"Rename {DISABLED} back to {OVERRIDE} by hand; then delete it."
)


def _journal_path(env: Mapping[str, str]) -> Path:
    return storage.state_dir(env) / "edits/journal.json"


def one_at_a_time(state: Path) -> contextlib.AbstractContextManager[None]:
    return exclusive(state / "fix", "Another `rdna1fix fix` is running.")


def _outline(lines: list[str]) -> tuple[int, ...]:
    return tuple(zlib.crc32(line.encode(errors="surrogateescape")) & 0xFFFF for line in lines)


def _write(path: Path, content: str) -> None:
    """In place only if no byte moves: a power cut would leave any other write torn."""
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
    return _JOURNAL.load(_journal_path(env)).entries if _journal_path(env).exists() else ()


def _note(entry: JournalEntry, env: Mapping[str, str]) -> None:
    _JOURNAL.save(_journal_path(env), _EditLog((*entries(env), entry)), 0o600)


def path_now(entry: JournalEntry, env: Mapping[str, str]) -> Path:
    """An app's file has moved, if its project has."""
    if entry.is_for_an_app and not entry.path.exists():
        for profile in all_profiles(env).values():
            for old in filter(entry.path.is_relative_to, profile.former_folders):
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
        _note(replace(entry, outline=_outline(new), renamed=renamed), env)
    elif edit.kind == "setting":
        _note(replace(entry, key=edit.key, old_value=json_value_of(edit.before, edit.key)), env)
    elif not any(one.added and path_now(one, env) == edit.path for one in entries(env)):
        _note(replace(entry, added=True), env)
    _write(edit.path, edit.after)


def add_link(entry: JournalEntry, content: str, env: Mapping[str, str]) -> None:
    """The file appears whole or not at all. The caller holds the lock."""
    _note(entry, env)
    storage.write_synced(entry.path, content, 0o644)


def files_of_link(entry: JournalEntry) -> dict[Path, EnvironmentLink]:
    """Wherever its environment has been moved or copied to."""
    sites = [str(entry.path.parent), *places_of(entry.link, real_folder("."))]
    found = filter(None, (link_in([site]) for site in sites))
    return {Path(link.file): link for link in found if link.folder == entry.link}


def _our_lines(entry: JournalEntry, lines: list[str]) -> set[int]:
    """Where our lines are now. If one has moved or been changed, all that have our name count."""
    alike = difflib.SequenceMatcher(None, entry.outline, _outline(lines), autojunk=False)
    now = {a + n: b + n for a, b, size in alike.get_matching_blocks() for n in range(size)}
    if all(number in now for number in entry.renamed):
        return {now[number] for number in entry.renamed}
    return set(range(len(lines)))


def _remove_link(entry: JournalEntry, env: Mapping[str, str], dry_run: bool) -> str:
    files = files_of_link(entry)
    named = " and ".join(map(str, files))
    if dry_run:
        return f"The link {named or entry.path} would be removed."
    drop_link(entry.link, env)
    for file in files:
        storage.remove_synced(file)
    if Path(entry.link).parent.name == "links":
        shutil.rmtree(entry.link, ignore_errors=True)
    if not files:
        return (
            f"The link {entry.path} is no longer there. If you have moved that environment, "
            f"delete {LINK_FILE} in it."
        )
    return f"The link {named} is removed."


def _remove_our_lines(entry: JournalEntry, path: Path, dry_run: bool) -> str:
    if not path.parent.exists():
        return f"{path} is gone. If you have moved it, remove our lines from it by hand."
    if dry_run:
        return f"Our lines in {path} would be removed."
    content = read(path)
    if entry.key:
        rest = with_json_restored(content, entry.key, entry.old_value)
    else:
        rest = without_block(content)
    if BEGIN in rest:
        raise Refused(
            f"Our lines in {path} have lost their end mark, so we cannot tell them from yours.",
            "Delete them by hand, with the comment above them, and run this again.",
        )
    if rest == content:
        return f"{path} no longer has our lines, and is left as it is."
    if entry.created and rest in ("", "{\n}\n"):
        storage.remove_synced(path)
    else:
        _write(path, rest)
    return f"Our lines in {path} are removed."


def _restore(entry: JournalEntry, env: Mapping[str, str], dry_run: bool) -> str:
    """Put back our lines alone, so that what the user has written since stays."""
    if entry.link:
        return _remove_link(entry, env, dry_run)
    if entry.is_for_an_app:
        return _remove_our_lines(entry, path_now(entry, env), dry_run)
    if dry_run:
        return f"The override in {entry.path} would be restored."
    lines = read(entry.path).split("\n") if entry.path.is_file() else []
    restored = list(lines)
    for number in _our_lines(entry, lines):
        restored[number] = lines[number].replace(DISABLED, OVERRIDE)
    for change in entry.changes:
        if change.new in restored:
            restored[restored.index(change.new)] = change.old
    if restored != lines:
        _write(entry.path, "\n".join(restored))
    if entry.backup:
        if not all(change.old in restored for change in entry.changes):
            return f"You have since changed our lines in {entry.path}; see {entry.backup}."
        storage.remove_synced(entry.backup)
    elif restored == lines:
        return f"{entry.path} no longer has our lines, and is left as it is."
    return f"The override in {entry.path} is restored."


@contextlib.contextmanager
def _as_owner(journal: Path) -> Iterator[None]:
    """Root acts on a user's journal with that user's rights, for the user could have written it."""
    owners = (place.lstat() for place in (journal, *journal.parents))
    owner = next((status for status in owners if status.st_uid != 0), None)
    if os.geteuid() != 0 or owner is None:
        yield
        return
    groups, gid = os.getgroups(), os.getegid()
    try:
        os.setgroups([])
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)


def _owners(env: Mapping[str, str]) -> list[Mapping[str, str]]:
    """The variables of those who have a journal: the caller, and under sudo whoever called it."""
    owners = {_journal_path(env): env}
    if os.geteuid() == 0 and "SUDO_USER" in env:
        with debug.ignoring(KeyError):
            theirs = {"HOME": pwd.getpwnam(env["SUDO_USER"]).pw_dir}
            owners.setdefault(_journal_path(theirs), theirs)
    return [owner for journal, owner in owners.items() if os.path.exists(journal)]


def for_each_owner(work: Callable[[Mapping[str, str]], list[T]], env: Mapping[str, str]) -> list[T]:
    """Do the work for each journal, with its owner's variables and rights."""
    results = []
    for owner in _owners(env):
        with _as_owner(_journal_path(owner)):
            results += work(owner)
    return results


def undo(chooses: Chooser, env: Mapping[str, str], dry_run: bool = False) -> list[str]:
    """Undo the chosen entries, the last first, with a sentence on each. The caller has the lock."""
    chosen = [entry for entry in entries(env) if chooses(entry)]
    rest = tuple(entry for entry in entries(env) if entry not in chosen)
    # A link tells where a moved project is, so it goes after the edits.
    in_order = sorted(chosen, key=lambda entry: not entry.link)[::-1]
    said = [_restore(entry, env, dry_run) for entry in in_order]
    if rest and not dry_run:
        _JOURNAL.save(_journal_path(env), _EditLog(rest), 0o600)
    elif not dry_run:
        storage.remove_synced(_journal_path(env))
    return said


def every(entry: JournalEntry) -> bool:
    return True


def restore_all(
    dry_run: bool, env: Mapping[str, str] = os.environ, chooses: Chooser = every
) -> tuple[str, ...]:
    def restore(owner: Mapping[str, str]) -> list[str]:
        with contextlib.nullcontext() if dry_run else one_at_a_time(storage.state_dir(owner)):
            return undo(chooses, owner, dry_run)

    return tuple(for_each_owner(restore, env))
