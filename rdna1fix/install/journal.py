"""Allow one change at a time, and write each of its steps to disk before it is taken.

While the journal exists, the boot guard loads the stock module. If a change is cut short, the next
command undoes it.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.install import paths, tools
from rdna1fix.probes.system.install_records import (
    JOURNAL_FORMAT,
    Journal,
    process_identity,
    read_record,
)
from rdna1fix.probes.tree import Tree


@frozen
class NewFolders:
    """The folders that an install created, which a rollback removes if they are empty."""

    paths: tuple[Path, ...] = ()


_NEW_FOLDERS = storage.Format("new-folders", 1, NewFolders, "Delete it.")


class Busy(Refused):
    """Another run holds the lock."""

    def __init__(self) -> None:
        super().__init__(
            "Another rdna1fix is changing or testing this system.",
            "Wait for it to end; `rdna1fix status` shows what it is doing.",
        )


def _take_lock() -> int:
    paths.LOCK.parent.mkdir(exist_ok=True)
    while True:
        lock = os.open(paths.LOCK, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise Busy from None
        if os.fstat(lock).st_nlink:  # Otherwise the last holder has just removed the file.
            return lock
        os.close(lock)


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Hold the lock during the `with` block, and remove the scratch files afterwards.

    Raises `Busy` if another run has the lock. The lock is also freed if this process is killed.
    """
    lock = _take_lock()
    mask = os.umask(0o022)
    try:
        tools.stop_orphans()
        yield
    finally:
        with debug.ignoring(OSError):
            tools.stop_orphans()
            for path in (paths.WORK, paths.CACHE, paths.LOCK):
                tools.remove(path)
            paths.STATE.rmdir()
        os.umask(mask)
        os.close(lock)


def is_locked() -> bool:
    """Return whether another run holds the lock, as far as this user can see."""
    try:
        with paths.LOCK.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def fresh_scratch() -> None:
    """Empty the scratch folder. Only root may read it, since an initramfs can hold keys."""
    tools.remove(paths.WORK)
    storage.make_dirs(paths.STATE)
    paths.WORK.mkdir(mode=0o700)


class Writer:
    """Writes the journal of one install or rollback."""

    def __init__(self, action: str, reason: str = "", kernel: str = "") -> None:
        pid = os.getpid()
        self._entry = Journal(action, (), reason, pid, process_identity(Tree(), pid), kernel)

    def step(self, name: str) -> None:
        """Record that this step is about to begin."""
        self._entry = replace(self._entry, steps=(*self._entry.steps, name))
        JOURNAL_FORMAT.save(paths.JOURNAL, self._entry)

    def close(self) -> None:
        """Remove the journal, which marks the change as finished."""
        tools.remove(paths.JOURNAL)


def new_folders() -> tuple[Path, ...]:
    """Return the folders that an install created, deepest first. A damaged list gives none."""
    known = read_record(Tree(), str(paths.NEW_FOLDERS), _NEW_FOLDERS) or NewFolders()
    return tuple(sorted(known.paths, reverse=True))


def note_new_folders(files: Iterable[Path]) -> None:
    """Record the folders that must be created for these files, before they are created."""
    missing = {folder for file in files for folder in file.parents if not folder.exists()}
    if missing:
        _NEW_FOLDERS.save(paths.NEW_FOLDERS, NewFolders(tuple(sorted({*new_folders(), *missing}))))
