"""Undo the edits and links that the journal records."""

import contextlib
import difflib
import os
import pwd
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from rdna1fix import debug, storage
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import (
    BEGIN,
    DISABLED,
    read,
    with_json_restored,
    without_block,
)
from rdna1fix.fix.journal import (
    Chooser,
    JournalEntry,
    entries,
    every,
    files_of_link,
    journal_path,
    one_at_a_time,
    outline_of,
    path_now,
    save_entries,
    write_file,
)
from rdna1fix.probes.python.links import LINK_FILE
from rdna1fix.probes.settings.variables import OVERRIDE
from rdna1fix.profiles.store import drop_link

T = TypeVar("T")


def _our_lines(entry: JournalEntry, lines: list[str]) -> set[int]:
    """Return the numbers that our lines have now.

    If one has moved or been changed, return all numbers, so that each use of our name is restored.
    """
    alike = difflib.SequenceMatcher(None, entry.outline, outline_of(lines), autojunk=False)
    now = {}
    for old_start, new_start, size in alike.get_matching_blocks():
        for offset in range(size):
            now[old_start + offset] = new_start + offset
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
        write_file(path, rest)
    return f"Our lines in {path} are removed."


def _restore(entry: JournalEntry, env: Mapping[str, str], dry_run: bool) -> str:
    """Put back our lines alone, so that what the user has written since stays."""
    if entry.link:
        return _remove_link(entry, env, dry_run)
    if entry.is_for_an_app:
        return _remove_our_lines(entry, path_now(entry, env), dry_run)
    if dry_run:
        return f"The override in {entry.path} would be restored."
    lines = []
    if entry.path.is_file():
        lines = read(entry.path).split("\n")
    restored = list(lines)
    for number in _our_lines(entry, lines):
        restored[number] = lines[number].replace(DISABLED, OVERRIDE)
    for change in entry.changes:
        if change.new in restored:
            restored[restored.index(change.new)] = change.old
    if restored != lines:
        write_file(entry.path, "\n".join(restored))
    if entry.backup:
        if not all(change.old in restored for change in entry.changes):
            return f"You have since changed our lines in {entry.path}; see {entry.backup}."
        storage.remove_synced(entry.backup)
    elif restored == lines:
        return f"{entry.path} no longer has our lines, and is left as it is."
    return f"The override in {entry.path} is restored."


@contextlib.contextmanager
def _as_owner(journal: Path) -> Iterator[None]:
    """Take on the rights of the journal's owner, if we are root.

    A user can write anything into their journal, so root must not follow it with root's rights.
    """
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
    """Return the variables of each user who has a journal.

    That is the caller, and under sudo also the user who ran sudo.
    """
    owners = {journal_path(env): env}
    if os.geteuid() == 0 and "SUDO_USER" in env:
        with debug.ignoring(KeyError):
            theirs = {"HOME": pwd.getpwnam(env["SUDO_USER"]).pw_dir}
            owners.setdefault(journal_path(theirs), theirs)
    return [owner for journal, owner in owners.items() if os.path.exists(journal)]


def for_each_owner(work: Callable[[Mapping[str, str]], list[T]], env: Mapping[str, str]) -> list[T]:
    """Do the work for each journal, with its owner's variables and rights."""
    results = []
    for owner in _owners(env):
        with _as_owner(journal_path(owner)):
            results += work(owner)
    return results


def undo(chooses: Chooser, env: Mapping[str, str], dry_run: bool = False) -> list[str]:
    """Undo the chosen entries, the newest first, and return a sentence on each.

    The caller holds the lock.
    """
    chosen = [entry for entry in entries(env) if chooses(entry)]
    rest = tuple(entry for entry in entries(env) if entry not in chosen)
    # A link tells where a moved project is, so it goes after the edits.
    edits = [entry for entry in reversed(chosen) if not entry.link]
    links = [entry for entry in reversed(chosen) if entry.link]
    said = [_restore(entry, env, dry_run) for entry in edits + links]
    if not dry_run:
        save_entries(rest, env)
    return said


def restore_all(
    dry_run: bool, env: Mapping[str, str] = os.environ, chooses: Chooser = every
) -> tuple[str, ...]:
    """Undo the chosen entries in each owner's journal, and return a sentence on each."""

    def restore(owner: Mapping[str, str]) -> list[str]:
        if dry_run:
            return undo(chooses, owner, dry_run=True)
        with one_at_a_time(storage.state_dir(owner)):
            return undo(chooses, owner)

    return tuple(for_each_owner(restore, env))
