"""Open the files on a disk for the readers of GPU code. wheel.py does the same for wheels."""

import contextlib
import os
import stat
from collections.abc import Iterator
from functools import partial

from rdna1fix.elf import Damaged
from rdna1fix.probes.gpucode.binary import MAX_FILE_BYTES, Span, check_size
from rdna1fix.probes.tree import Tree


class Files:
    """A machine's files, by their paths. `WheelFiles` are read through the same methods."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[Span]:
        """Open a plain file as a `Span`. A pipe or a device is never opened."""
        place = self._tree.locate(path)
        try:
            status = place.stat()
            if not stat.S_ISREG(status.st_mode):
                raise Damaged("not a plain file")
            check_size(status.st_size, status.st_size, MAX_FILE_BYTES)
            descriptor = os.open(place, os.O_RDONLY)
        except OSError as error:
            raise _unreadable(error) from None
        try:
            yield Span(partial(_fetch, descriptor), 0, status.st_size)
        finally:
            os.close(descriptor)

    def listing(self, folder: str) -> list[str]:
        """Return the paths of all that a folder holds."""
        return [f"{folder.rstrip('/')}/{name}" for name in self._tree.names(folder)]

    def resolve(self, path: str) -> str:
        """Return a path with all its links followed."""
        return self._tree.resolve(path)

    def exists(self, path: str) -> bool:
        """Return whether there is such a file or folder."""
        return self._tree.exists(path)


def _unreadable(error: OSError) -> Damaged:
    return Damaged(f"cannot be read: {error.strerror}")


def _fetch(descriptor: int, size: int, offset: int) -> bytes:
    try:
        return os.pread(descriptor, size, offset)
    except OSError as error:
        raise _unreadable(error) from None
