"""Make an edit to one of the user's files, and put those files back."""

import contextlib
import difflib
import os
import pwd
import stat
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import DISABLED, FileEdit, read, without_block
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE
from rdna1fix.smoke.marks import exclusive


@frozen
class LineChange:
    old: str
    new: str


@frozen
class _EditedFile:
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


@frozen
class _EditLog:
    entries: tuple[_EditedFile, ...] = ()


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


def apply_edit(edit: FileEdit, env: Mapping[str, str]) -> None:
    """Journal the edit, then make it. The caller holds the lock."""
    edit.check_syntax()
    if read(edit.path) != edit.before:
        raise Refused(f"{edit.path} has changed since its diff was shown.", "Run this again.")
    journal = _journal_path(env)
    entries = _JOURNAL.load(journal).entries if journal.exists() else ()
    if edit.adds:
        entry = _EditedFile(edit.path, added=True, created=not edit.path.exists())
    else:
        old, new = edit.before.split("\n"), edit.after.split("\n")
        renamed = tuple(number for number, line in enumerate(old) if line != new[number])
        entry = _EditedFile(edit.path, _outline(new), renamed)
    if not (edit.adds and any(one.added and one.path == edit.path for one in entries)):
        _JOURNAL.save(journal, _EditLog((*entries, entry)), 0o600)
    _write(edit.path, edit.after)


def _our_lines(entry: _EditedFile, lines: list[str]) -> set[int]:
    """Where our lines are now. If one has moved or been changed, all that have our name count."""
    alike = difflib.SequenceMatcher(None, entry.outline, _outline(lines), autojunk=False)
    now = {a + n: b + n for a, b, size in alike.get_matching_blocks() for n in range(size)}
    if all(number in now for number in entry.renamed):
        return {now[number] for number in entry.renamed}
    return set(range(len(lines)))


def _remove_block(entry: _EditedFile, dry_run: bool) -> str:
    if dry_run:
        return f"Our lines in {entry.path} would be removed."
    content = read(entry.path)
    if (rest := without_block(content)) == content:
        return f"{entry.path} no longer has our lines, and is left as it is."
    if entry.created and not rest:
        storage.remove_synced(entry.path)
    else:
        _write(entry.path, rest)
    return f"Our lines in {entry.path} are removed."


def _restore(entry: _EditedFile, dry_run: bool) -> str:
    """Put back our lines alone, so that what the user has written since stays."""
    if entry.added:
        return _remove_block(entry, dry_run)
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


def _journals(env: Mapping[str, str]) -> list[Path]:
    """The caller's, and under sudo that of the user who called it."""
    places = [_journal_path(env)]
    if os.geteuid() == 0 and "SUDO_USER" in env:
        with debug.ignoring(KeyError):
            places.append(_journal_path({"HOME": pwd.getpwnam(env["SUDO_USER"]).pw_dir}))
    return [place for place in dict.fromkeys(places) if os.path.exists(place)]


def restore_all(dry_run: bool, env: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    """Undo every edit, the last first, and say what was done in a sentence for each."""
    said: list[str] = []
    for journal in _journals(env):
        lock = contextlib.nullcontext() if dry_run else one_at_a_time(journal.parents[1])
        with _as_owner(journal), lock:
            said += (_restore(entry, dry_run) for entry in _JOURNAL.load(journal).entries[::-1])
            if not dry_run:
                storage.remove_synced(journal)
    return tuple(said)
