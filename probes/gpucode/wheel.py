"""Read libraries inside wheels, without unpacking them to disk or into memory."""

import contextlib
import posixpath
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from rdna1fix.elf import Damaged
from rdna1fix.probes.gpucode.binary import MAX_FILE_BYTES, Span, check_size
from rdna1fix.probes.gpucode.files import Files

_BLOCK = 1 << 20
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_MAX_TOTAL_BYTES = 64 << 30


class WheelFiles(Files):
    """Wheels that would be installed together. A member's path is `WHEEL/MEMBER`."""

    def __init__(self, disk: Files) -> None:
        self._disk = disk
        self._members: dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]] = {}
        self._folders: dict[str, dict[str, set[str]]] = {}

    def add(self, wheel: str) -> list[str]:
        """Read a wheel's table of contents, and give its members' paths."""
        try:
            with self._disk.open(wheel) as span:
                archive = zipfile.ZipFile(wheel)
        except _UNREADABLE as error:
            raise Damaged(f"cut short or corrupt, or not a wheel ({error})") from None
        infos = [info for info in archive.infolist() if not info.filename.endswith("/")]
        check_size(sum(info.file_size for info in infos), span.size, _MAX_TOTAL_BYTES)
        folders = self._folders[wheel] = defaultdict(set)
        for info in infos:
            name = posixpath.normpath("/" + info.filename.lstrip("/"))
            self._members[wheel + name] = (archive, info)
            while name != "/" and name not in folders[posixpath.dirname(name)]:
                folders[posixpath.dirname(name)].add(name)
                name = posixpath.dirname(name)
        return sorted(path for path, (owner, _) in self._members.items() if owner is archive)

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[Span]:
        """Open a member as a `Span`.

        zipfile inflates from the start at each step back, so the last blocks are kept in memory.
        """
        if path not in self._members:
            raise Damaged("not a file in the wheel")
        archive, info = self._members[path]
        check_size(info.file_size, info.compress_size, MAX_FILE_BYTES)

        @lru_cache(maxsize=16)
        def block(number: int) -> bytes:
            member.seek(number * _BLOCK)
            return member.read(_BLOCK)

        def fetch(size: int, offset: int) -> bytes:
            first, skip = divmod(offset, _BLOCK)
            blocks = range(first, (offset + size + _BLOCK - 1) // _BLOCK)
            try:
                return b"".join(map(block, blocks))[skip : skip + size]
            except _UNREADABLE as error:
                raise Damaged(f"cut short or corrupt ({error})") from None

        try:
            member = archive.open(info)
        except _UNREADABLE as error:
            raise Damaged(f"corrupt, encrypted or packed in an unusual way ({error})") from None
        with member:
            yield Span(fetch, 0, info.file_size)

    def listing(self, folder: str) -> list[str]:
        """Return what a folder holds. If its own wheel lacks it, look in the other wheels."""
        own = next((w for w in self._folders if f"{folder}/".startswith(f"{w}/")), None)
        if own is None:
            return []
        name = folder[len(own) :] or "/"
        wheels = [own] if name in self._folders[own] else list(self._folders)
        return sorted(w + member for w in wheels for member in self._folders[w].get(name, ()))

    def resolve(self, path: str) -> str:
        """Return the path in its normal form. A wheel holds no links."""
        return posixpath.normpath(path)

    def exists(self, path: str) -> bool:
        """Return whether the wheels have such a file or folder."""
        return path in self._members or bool(self.listing(path))
