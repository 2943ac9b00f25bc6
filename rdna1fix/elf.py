"""Read 64-bit little-endian ELF files: libraries, GPU code objects and kernel modules.

We do not use pyelftools, for two reasons. The builder has only the standard library. And importing
pyelftools takes longer than this module takes to read a whole PyTorch.
"""

import functools
import struct
from collections.abc import Callable

from rdna1fix.frozen import frozen

MAGIC = b"\x7fELF"
LOCAL, GLOBAL, WEAK = 0, 1, 2
FUNCTION, SECTION = 2, 3
SYMTAB, RELA, NOBITS, DYNSYM = 2, 4, 8, 11
SYMBOL = struct.Struct("<IBxHQQ")

_HEADER = struct.Struct("<4xBB2xB7xHH12xQQI2xHHHHH")
_SECTION = struct.Struct("<IIQ8xQQII16x")
_SEGMENT = struct.Struct("<II48x")
_64_BIT, _LITTLE_ENDIAN = 2, 1
_INDEX_IS_ELSEWHERE = 0xFFFF
_GNU_STACK = 0x6474E551
_ALLOCATED, _EXECUTABLE, _STRINGS = 0x2, 0x4, 0x20
_MAX_TABLE_BYTES = 256 << 20


class Damaged(Exception):
    """A file is cut, corrupt or over a limit. The message completes "FILE: ..."."""


@frozen
class Section:
    """The header of one section.

    `kind`, `link` and `info` are ELF's sh_type, sh_link and sh_info.
    """

    index: int
    name: str
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def loaded(self) -> bool:
        """Return whether the section takes up memory when the file is loaded."""
        return bool(self.flags & _ALLOCATED and self.size)

    @property
    def is_code(self) -> bool:
        """Return whether the section holds machine code."""
        return bool(self.flags & _EXECUTABLE)

    @property
    def is_strings(self) -> bool:
        """Return whether the section holds C strings, which a linker may merge and move."""
        return bool(self.flags & _STRINGS)


@frozen
class Symbol:
    """A symbol. Its `section` is 0 if it is imported."""

    name: str
    binding: int
    kind: int
    section: int
    value: int
    size: int


class Elf:
    """An ELF file. One that is 32-bit or big-endian is of no use to us, and is read as empty.

    `read(offset, size)` must return exactly those bytes of the file, or raise `Damaged`.
    """

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read = read
        fields = _HEADER.unpack(read(0, _HEADER.size))
        word_size, byte_order = fields[:2]
        if word_size not in (1, 2) or byte_order not in (1, 2):
            raise Damaged("corrupt ELF header")
        if word_size != _64_BIT or byte_order != _LITTLE_ENDIAN:
            fields = (0,) * len(fields)
        self.abi, self.kind, self.machine, self._segments_at, self._sections_at = fields[2:7]
        self.flags, _, self._segment_count, _, self._section_count, self._names_index = fields[7:]

    def executable_stack_flags(self) -> list[int]:
        """Return the offsets of the bytes whose lowest bit asks for an executable stack."""
        table = self._table(self._segments_at, self._segment_count * _SEGMENT.size)
        return [
            self._segments_at + number * _SEGMENT.size + 4
            for number, (kind, flags) in enumerate(_SEGMENT.iter_unpack(table))
            if kind == _GNU_STACK and flags & 1
        ]

    @functools.cached_property
    def sections(self) -> list[Section]:
        """Return the headers of all sections."""
        if not self._sections_at:
            return []
        # A count or an index that is too large for the ELF header is in the first section header.
        *_, large_count, large_index, _ = _SECTION.unpack(
            self._read(self._sections_at, _SECTION.size)
        )
        count = self._section_count or large_count
        rows = list(_SECTION.iter_unpack(self._table(self._sections_at, count * _SECTION.size)))
        names_index = self._names_index
        if names_index == _INDEX_IS_ELSEWHERE:
            names_index = large_index
        if names_index >= len(rows):
            raise Damaged("corrupt: its sections have no names")
        names_offset, names_size = rows[names_index][3:5]
        names = self._table(names_offset, names_size)
        return [
            Section(index, _name(names, name_at), kind, flags, offset, size, link, info)
            for index, (name_at, kind, flags, offset, size, link, info) in enumerate(rows)
        ]

    def named(self, name: str) -> Section | None:
        """Return the first section with this name, or None."""
        return next((section for section in self.sections if section.name == name), None)

    def symbols_in(self, table: Section) -> list[Symbol]:
        """Return the symbols in a symbol table."""
        if table.link >= len(self.sections) or table.size % SYMBOL.size:
            raise Damaged("corrupt symbol table")
        names = self._table(self.sections[table.link].offset, self.sections[table.link].size)
        rows = SYMBOL.iter_unpack(self._table(table.offset, table.size))
        return [
            Symbol(_name(names, name_at), info >> 4, info & 0x0F, section, value, size)
            for name_at, info, section, value, size in rows
        ]

    def _table(self, offset: int, size: int) -> bytes:
        if size > _MAX_TABLE_BYTES:
            raise Damaged("corrupt or too large: an ELF table of over 256 MiB")
        return self._read(offset, size)


def _name(names: bytes, at: int) -> str:
    return names[at : at + 512].partition(b"\0")[0].decode("latin-1")
