"""One change at a time, each step of it written to disk before it is taken.

While the journal exists the boot guard loads the stock module, and the next command undoes all.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rdna1fix import storage
from rdna1fix.errors import Refused
from rdna1fix.kernel.install import layout, tools
from rdna1fix.probes.tree import Tree
from rdna1fix.probes.trial import JOURNAL_FORMAT, Journal, process_identity, read_record


@dataclass(frozen=True)
class NewFolders:
    """The system's folders that were not there before us."""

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
    layout.LOCK.parent.mkdir(exist_ok=True)
    while True:
        lock = os.open(layout.LOCK, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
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
        with contextlib.suppress(OSError):
            tools.stop_orphans()
            for path in (layout.WORK, layout.CACHE, layout.LOCK):
                tools.remove(path)
            layout.STATE.rmdir()
        os.umask(mask)
        os.close(lock)


def is_locked() -> bool:
    """Whether another run holds the lock, as far as this user may see."""
    try:
        with layout.LOCK.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def fresh_scratch() -> None:
    """Empty the scratch folder. Only root may read it, since an initramfs can hold keys."""
    tools.remove(layout.WORK)
    storage.make_dirs(layout.STATE)
    layout.WORK.mkdir(mode=0o700)


class Writer:
    """The journal of this process's change."""

    def __init__(self, action: str, reason: str = "", kernel: str = "") -> None:
        pid = os.getpid()
        self._entry = Journal(action, (), reason, pid, process_identity(Tree(), pid), kernel)

    def step(self, name: str) -> None:
        """Write down the step that comes next."""
        self._entry = replace(self._entry, steps=(*self._entry.steps, name))
        JOURNAL_FORMAT.save(layout.JOURNAL, self._entry)

    def close(self) -> None:
        """The change is whole."""
        tools.remove(layout.JOURNAL)


def new_folders() -> tuple[Path, ...]:
    """The folders that were made for us, deepest first; none if the list is damaged."""
    known = read_record(Tree(), str(layout.NEW_FOLDERS), _NEW_FOLDERS) or NewFolders()
    return tuple(sorted(known.paths, reverse=True))


def note_new_folders(files: Iterable[Path]) -> None:
    """Write down which of these files' folders are yet to be made."""
    missing = {folder for file in files for folder in file.parents if not folder.exists()}
    if missing:
        _NEW_FOLDERS.save(layout.NEW_FOLDERS, NewFolders(tuple(sorted({*new_folders(), *missing}))))
