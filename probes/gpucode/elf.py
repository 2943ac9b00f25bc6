"""The little of ELF64 that we need.

pyelftools takes longer to import than this takes to read a whole PyTorch (docs/benchmarks.md).
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from rdna1fix.probes.gpucode.binary import Damaged, Span
from rdna1fix.probes.gpucode.targets import MACHINES

MAGIC = b"\x7fELF"

_HEADER = "<4xBB2xB7xHH12xQQI2xHHHHH"
_SECTION = struct.Struct("<II16xQQ24x")
_SEGMENT = struct.Struct("<II48x")
_SYMBOL = struct.Struct("<4xB3xQ8x")
_AMDGPU, _SHARED_OBJECT = 224, 3
_SYMBOL_TABLES, _NO_BITS, _FUNCTION = (2, 11), 8, 2
_GNU_STACK, _EXECUTABLE = 0x6474E551, 1
_CODE_OBJECT_V4 = 2
_MAX_TABLE_BYTES = 32 << 20


class _Section(NamedTuple):
    name: int
    type: int
    offset: int
    size: int


class Elf:
    """An ELF file. One that is not 64-bit little-endian has nothing for us, and reads as empty."""

    def __init__(self, span: Span) -> None:
        self._span = span
        fields = span.unpack(_HEADER, 0)
        if fields[0] not in (1, 2) or fields[1] not in (1, 2):
            raise Damaged("corrupt ELF header")
        if fields[:2] != (2, 1):
            fields = (0,) * len(fields)
        self._abi, self._type, self._machine = fields[2:5]
        self._segments_at, self._sections_at, self._flags = fields[5:8]
        self._segment_count, self._section_count, self._names_index = fields[9], *fields[11:]

    def gpu_target(self) -> str | None:
        """The target of a bare code object; None for a file of the host's."""
        if self._machine != _AMDGPU:
            return None
        number = self._flags & 0xFF
        if number not in MACHINES:
            raise Damaged(f"a code object for an unknown processor (number {number:#x})")
        self._sections()  # they come last, so this finds a file that is cut
        if self._abi < _CODE_OBJECT_V4:
            return MACHINES[number] + (":xnack+" if self._flags & 0x100 else "")
        states = {2: "-", 3: "+"}
        features = (("sramecc", self._flags >> 10 & 3), ("xnack", self._flags >> 8 & 3))
        return MACHINES[number] + "".join(f":{n}{states[s]}" for n, s in features if s in states)

    def wants_executable_stack(self) -> bool:
        """Whether the loader has to make the stack executable for it."""
        table = self._table(self._segments_at, self._segment_count * _SEGMENT.size)
        segments = _SEGMENT.iter_unpack(table)
        return any(kind == _GNU_STACK and flags & _EXECUTABLE for kind, flags in segments)

    def section(self, name: bytes) -> Span | None:
        """The contents of the section of this name."""
        sections = self._sections()
        if not sections:
            return None
        index = self._names_index
        if index == 0xFFFF:  # too large for the header, so it is kept in the first section
            (index,) = self._span.unpack("<I", self._sections_at + 40)
        if index >= len(sections):
            raise Damaged("corrupt: its sections have no names")
        names = self._table(sections[index].offset, sections[index].size)
        for section in sections:
            if section.type != _NO_BITS and names.startswith(name + b"\0", section.name):
                return self._span.part(section.offset, section.size)
        return None

    def function_addresses(self) -> Iterator[int]:
        """Where the functions of a linked file begin."""
        for section in self._sections() if self._type == _SHARED_OBJECT else ():
            if section.type in _SYMBOL_TABLES:
                table = self._span.part(section.offset, section.size - section.size % _SYMBOL.size)
                for chunk in table.chunks(_SYMBOL.size << 12):
                    symbols = _SYMBOL.iter_unpack(chunk)
                    yield from (address for info, address in symbols if info & 15 == _FUNCTION)

    def _sections(self) -> list[_Section]:
        if not self._sections_at:
            return []
        count = self._section_count or self._span.unpack("<Q", self._sections_at + 32)[0]
        table = self._table(self._sections_at, count * _SECTION.size)
        return list(map(_Section._make, _SECTION.iter_unpack(table)))

    def _table(self, offset: int, size: int) -> bytes:
        if size > _MAX_TABLE_BYTES:
            raise Damaged("corrupt or too large: an ELF table of over 32 MiB")
        return self._span.read(offset, size)
