"""One change at a time, each step of it written to disk before it is taken.

While the journal exists the boot guard loads the stock module, and the next command undoes all.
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
from rdna1fix.probes.installed import JOURNAL_FORMAT, Journal, process_identity, read_record
from rdna1fix.probes.tree import Tree


@frozen
class NewFolders:
    paths: tuple[Path, ...] = ()


_NEW_FOLDERS = storage.Format("new-folders", 1, NewFolders, "Delete it.")


class Busy(Refused):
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
        if os.fstat(lock).st_nlink:  # else its last holder has just removed it
            return lock
        os.close(lock)


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Be the only run, and leave no scratch behind. A kill frees the lock too."""
    lock, mask = _take_lock(), os.umask(0o022)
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
    """Whether another run holds the lock, as far as this user may see."""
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
    def __init__(self, action: str, reason: str = "", kernel: str = "") -> None:
        pid = os.getpid()
        self._entry = Journal(action, (), reason, pid, process_identity(Tree(), pid), kernel)

    def step(self, name: str) -> None:
        self._entry = replace(self._entry, steps=(*self._entry.steps, name))
        JOURNAL_FORMAT.save(paths.JOURNAL, self._entry)

    def close(self) -> None:
        tools.remove(paths.JOURNAL)


def new_folders() -> tuple[Path, ...]:
    """The folders that were made for us, deepest first; none if the list is damaged."""
    known = read_record(Tree(), str(paths.NEW_FOLDERS), _NEW_FOLDERS) or NewFolders()
    return tuple(sorted(known.paths, reverse=True))


def note_new_folders(files: Iterable[Path]) -> None:
    missing = {folder for file in files for folder in file.parents if not folder.exists()}
    if missing:
        _NEW_FOLDERS.save(paths.NEW_FOLDERS, NewFolders(tuple(sorted({*new_folders(), *missing}))))
