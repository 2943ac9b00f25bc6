"""Read libraries inside wheels, without unpacking them to disk or into memory."""

import contextlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from rdna1fix.probes.gpucode.binary import MAX_FILE_BYTES, Damaged, Inflater, Span, check_size
from rdna1fix.probes.gpucode.files import Disk

if TYPE_CHECKING:
    from zipfile import ZipInfo

_STORED, _DEFLATED = 0, 8
_BLOCK = 256 << 10
_MAX_MARKS = 256
_MAX_TOTAL_BYTES = 64 << 30


class _Deflated:
    """Random access to a member.

    An ELF file's tables come last, and `zipfile` inflates from the start at each step back. This
    keeps marks to resume from, and so inflates a library about once.
    """

    def __init__(self, packed: Span, size: int) -> None:
        self._size = size
        self._blocks_a_mark = max(size // _BLOCK // _MAX_MARKS, 8)
        self._inflater = Inflater(packed, raw=True)
        self._marks = [self._inflater.copy()]
        self._block = lru_cache(maxsize=4)(self._inflate_block)

    def fetch(self, size: int, offset: int) -> bytes:
        first, skip = divmod(offset, _BLOCK)
        blocks = range(first, (offset + size + _BLOCK - 1) // _BLOCK)
        return b"".join(map(self._block, blocks))[skip : skip + size]

    def _inflate_block(self, number: int) -> bytes:
        mark = self._marks[min(number // self._blocks_a_mark, len(self._marks) - 1)]
        if not mark.produced <= self._inflater.produced <= number * _BLOCK:
            self._inflater = mark.copy()
        while True:
            start = self._inflater.produced
            if start == len(self._marks) * self._blocks_a_mark * _BLOCK:
                self._marks.append(self._inflater.copy())
            data = self._inflater.take(min(_BLOCK, self._size - start))
            if start == number * _BLOCK:
                return data


class Wheels:
    """Wheels that would be installed together. A member's path is `WHEEL/MEMBER`."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._members: dict[str, tuple[str, ZipInfo]] = {}
        self._folders: dict[str, dict[str, set[str]]] = {}

    def add(self, wheel: str) -> list[str]:
        """Read a wheel's table of contents, and give its members' paths."""
        import zipfile

        try:
            with self._disk.open(wheel) as span, zipfile.ZipFile(wheel) as archive:
                infos = [info for info in archive.infolist() if not info.filename.endswith("/")]
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            raise Damaged(f"cut short or corrupt, or not a wheel ({error})") from None
        check_size(sum(info.file_size for info in infos), span.size, _MAX_TOTAL_BYTES)
        folders = self._folders[wheel] = defaultdict(set)
        for info in infos:
            name = posixpath.normpath("/" + info.filename.lstrip("/"))
            self._members[wheel + name] = (wheel, info)
            while name != "/" and name not in folders[posixpath.dirname(name)]:
                folders[posixpath.dirname(name)].add(name)
                name = posixpath.dirname(name)
        return sorted(path for path, (owner, _) in self._members.items() if owner == wheel)

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[Span]:
        """A member's contents."""
        if path not in self._members:
            raise Damaged("not a file in the wheel")
        wheel, info = self._members[path]
        check_size(info.file_size, info.compress_size, MAX_FILE_BYTES)
        if info.flag_bits & 1 or info.compress_type not in (_STORED, _DEFLATED):
            raise Damaged("encrypted or packed in an unusual way; unzip the wheel and audit that")
        with self._disk.open(wheel) as span:
            name_and_extra = sum(span.unpack("<26xHH", info.header_offset))
            packed = span.part(info.header_offset + 30 + name_and_extra, info.compress_size)
            stored = info.compress_type == _STORED
            size = info.file_size
            yield packed if stored else Span(_Deflated(packed, size).fetch, 0, size)

    def listing(self, folder: str) -> list[str]:
        """What a folder holds. One that its own wheel lacks is looked for in the others."""
        own = next((w for w in self._folders if f"{folder}/".startswith(f"{w}/")), None)
        if own is None:
            return []
        name = folder[len(own) :] or "/"
        wheels = [own] if name in self._folders[own] else list(self._folders)
        return sorted(w + member for w in wheels for member in self._folders[w].get(name, ()))

    def resolve(self, path: str) -> str:
        """A wheel holds no links."""
        return posixpath.normpath(path)

    def exists(self, path: str) -> bool:
        """Whether the path is a member or a folder."""
        return path in self._members or bool(self.listing(path))
