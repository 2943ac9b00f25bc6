"""Read the relocatable x86-64 ELF files that modules are."""

import functools
import mmap
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rdna1fix import runner
from rdna1fix.dkms_templates.builder import archive

_IDENT = b"\x7fELF\x02\x01"
_RELOCATABLE, _X86_64 = 1, 62
_SYMTAB, _RELA, _NOBITS = 2, 4, 8
_ALLOCATED, _EXECUTABLE, _STRINGS = 0x2, 0x4, 0x20
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")

LOCAL, GLOBAL, WEAK = 0, 1, 2
FUNCTION, SECTION = 2, 3
R_NONE, R_PC32, R_PLT32 = 0, 2, 4

#: Offset in its section, type, symbol number, addend. A plain tuple: a module has 400,000.
Relocation = tuple[int, int, int, int]


class Malformed(ValueError):
    """The bytes are not an object that we can read."""


@dataclass(frozen=True)
class Section:
    """A section's header."""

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
        return bool(self.flags & _ALLOCATED and self.size)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTABLE)

    @property
    def is_strings(self) -> bool:
        return bool(self.flags & _STRINGS)


class Symbol(NamedTuple):
    """A symbol. Its `section` is 0 if it is imported."""

    name: str
    binding: int
    kind: int
    section: int
    value: int
    size: int


class Elf:
    """One object."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        if data[:6] != _IDENT or data[16:20] != struct.pack("<HH", _RELOCATABLE, _X86_64):
            raise Malformed("it is not a relocatable x86-64 ELF file")
        try:
            self.sections = self._read_sections()
            (self._symtab,) = (section for section in self.sections if section.kind == _SYMTAB)
            self.symbols = self._read_symbols()
        except (struct.error, IndexError, ValueError, OverflowError) as error:
            raise Malformed("it is damaged or cut short") from error
        self._tables = {s.info: s for s in self.sections if s.kind == _RELA}

    @classmethod
    def map(cls, path: Path) -> "Elf":
        """A file of our own, without copying it. Writing to `data` changes the file."""
        with path.open("r+b") as file:
            return cls(mmap.mmap(file.fileno(), 0) if path.stat().st_size else b"")

    @classmethod
    def unpack(cls, module: Path, copy: Path) -> "Elf":
        """A module's file, compressed or not, as a mapped `copy`."""
        with copy.open("wb") as file:
            process = runner.start(archive.decompressor(module), stdout=file)
        try:
            _, said = process.communicate()
        finally:
            runner.stop(process)
        if process.returncode:
            raise Malformed(said.decode(errors="replace").strip() or "it cannot be decompressed")
        return cls.map(copy)

    def _read_sections(self) -> list[Section]:
        (table,) = struct.unpack_from("<Q", self.data, 0x28)
        count, names = struct.unpack_from("<HH", self.data, 0x3C)
        rows = [_SECTION.unpack_from(self.data, table + n * _SECTION.size) for n in range(count)]
        sections = [
            Section(index, self.string(rows[names][4] + row[0]), *row[1:3], *row[4:8])
            for index, row in enumerate(rows)
        ]
        for section in sections:
            outside = section.kind != _NOBITS and section.offset + section.size > len(self.data)
            if outside or (section.kind == _RELA and section.size % _RELOCATION.size):
                raise ValueError(section.name)
        return sections

    def _read_symbols(self) -> list[Symbol]:
        names = self.body(self.sections[self._symtab.link]).decode("latin-1")
        return [
            Symbol(names[at : names.index("\0", at)], info >> 4, info & 15, section, value, size)
            for at, info, _, section, value, size in _SYMBOL.iter_unpack(self.body(self._symtab))
        ]

    def string(self, at: int) -> str:
        """The C string at an offset of the file."""
        return self.data[at : self.data.find(b"\0", at)].decode("latin-1")

    def overwrite(self, at: int, content: bytes) -> None:
        """Change bytes of a mapped file. What was read of it before stays as it was."""
        assert isinstance(self.data, mmap.mmap)
        self.data[at : at + len(content)] = content

    def body(self, section: Section | None, start: int = 0, size: int | None = None) -> bytes:
        """A section's bytes, or some of them. One that is absent or only reserved has none."""
        if section is None or section.kind == _NOBITS:
            return b""
        end = section.size if size is None else min(start + size, section.size)
        return self.data[section.offset + start : section.offset + end]

    def named(self, name: str) -> Section | None:
        """The first section of that name."""
        return next((section for section in self.sections if section.name == name), None)

    def relocations(self, section: Section) -> Iterator[Relocation]:
        """What the loader fills into a section."""
        return _RELOCATION.iter_unpack(self.body(self._tables.get(section.index)))

    def symbols_used(self, section: Section) -> memoryview:
        """The symbol number of each of a section's relocations."""
        return memoryview(self.body(self._tables.get(section.index))).cast("I")[3::6]

    @functools.cached_property
    def defined(self) -> Mapping[str, Symbol]:
        """The symbols that other files can use."""
        return {s.name: s for s in self.symbols if s.binding != LOCAL and s.section}

    @functools.cached_property
    def imported(self) -> Mapping[str, Symbol]:
        """The symbols that something else must define."""
        return {s.name: s for s in self.symbols if s.binding != LOCAL and not s.section}

    def binding_offsets(self, names: frozenset[str]) -> Iterator[int]:
        """Where in the file each of these defined globals has its binding and type."""
        for number, symbol in enumerate(self.symbols):
            if symbol.binding != LOCAL and symbol.name in names:
                yield self._symtab.offset + number * _SYMBOL.size + 4

    @functools.cached_property
    def modinfo(self) -> list[str]:
        """The `key=value` entries, in order."""
        entries = self.body(self.named(".modinfo")).split(b"\0")
        return [entry.decode("latin-1") for entry in entries if entry]

    def info(self, key: str) -> list[str]:
        """The values of one key. The kernel reads the first."""
        return [entry.partition("=")[2] for entry in self.modinfo if entry.startswith(f"{key}=")]
