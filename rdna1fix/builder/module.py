"""Read the symbols, relocations and `modinfo` of a kernel module or an object file."""

import functools
import mmap
import shutil
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import elf, runner
from rdna1fix.elf import LOCAL, NOBITS, RELA, SYMBOL, SYMTAB, Damaged, Elf, Section, Symbol

_RELOCATABLE, _X86_64 = 1, 62
_RELOCATION = struct.Struct("<QIIq")

_DECOMPRESSORS = {".xz": "xz", ".zst": "zstd", ".gz": "gzip"}
R_NONE, R_PC32, R_PLT32 = 0, 2, 4

#: Offset in its section, type, symbol number, addend. It is a plain tuple for speed,
#: because a module has about 400,000 of them.
Relocation = tuple[int, int, int, int]


class Module(Elf):
    """A relocatable x86-64 ELF file: a kernel module, or an object that is part of one."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        super().__init__(self._bytes)
        if (data[:4], self.kind, self.machine) != (elf.MAGIC, _RELOCATABLE, _X86_64):
            raise Damaged("it is not a relocatable x86-64 ELF file")
        self._tables = {s.info: s for s in self.sections if s.kind == RELA}
        tables = [section for section in self.sections if section.kind == SYMTAB]
        is_cut = any(s.kind != NOBITS and s.offset + s.size > len(data) for s in self.sections)
        has_partial_entry = any(table.size % _RELOCATION.size for table in self._tables.values())
        if is_cut or has_partial_entry or len(tables) != 1:
            raise Damaged("it is damaged or cut short")
        self._symtab = tables[0]
        self.symbols = self.symbols_in(self._symtab)

    def _bytes(self, offset: int, size: int) -> bytes:
        if offset + size > len(self.data):
            raise Damaged("it is damaged or cut short")
        return self.data[offset : offset + size]

    @classmethod
    def map(cls, path: Path) -> "Module":
        """Map one of our own files into memory. Writing to `data` then changes the file."""
        with path.open("r+b") as file:
            if path.stat().st_size == 0:  # An empty file cannot be mapped.
                return cls(b"")
            return cls(mmap.mmap(file.fileno(), 0))

    @classmethod
    def unpack(cls, module: Path, copy: Path) -> "Module":
        """Copy a module to `copy`, decompress it if needed, and map the copy."""
        if program := _DECOMPRESSORS.get(module.suffix):
            packed = copy.with_name(copy.name + module.suffix)
            shutil.copyfile(module, packed)
            runner.run([program, "-dqf", packed.absolute()])
        else:
            shutil.copyfile(module, copy)
        return cls.map(copy)

    def string(self, at: int) -> str:
        """Return the C string that starts at this offset in the file."""
        return self.data[at : self.data.find(b"\0", at)].decode("latin-1")

    def overwrite(self, at: int, content: bytes) -> None:
        """Change bytes of a mapped file. Values that were read earlier are not updated."""
        assert isinstance(self.data, mmap.mmap)
        self.data[at : at + len(content)] = content

    def body(self, section: Section | None, start: int = 0, size: int | None = None) -> bytes:
        """Return a section's bytes, or `size` of them from `start`.

        The result is empty if the section is absent or only reserves space, as .bss does.
        """
        if section is None or section.kind == NOBITS:
            return b""
        end = section.size if size is None else min(start + size, section.size)
        return self.data[section.offset + start : section.offset + end]

    def relocations(self, section: Section) -> Iterator[Relocation]:
        """Return the relocations of a section: the addresses that the loader fills in."""
        return _RELOCATION.iter_unpack(self.body(self._tables.get(section.index)))

    def symbols_used(self, section: Section) -> memoryview:
        """Return the symbol number of each of a section's relocations."""
        words = memoryview(self.body(self._tables.get(section.index))).cast("I")
        return words[3::6]  # A relocation is six 32-bit words, and the fourth is the symbol.

    @functools.cached_property
    def defined(self) -> Mapping[str, Symbol]:
        """Return the symbols that this file defines for other files, by name."""
        return {s.name: s for s in self.symbols if s.binding != LOCAL and s.section}

    @functools.cached_property
    def imported(self) -> Mapping[str, Symbol]:
        """Return the symbols that another file must define, by name."""
        return {s.name: s for s in self.symbols if s.binding != LOCAL and not s.section}

    def binding_offsets(self, names: frozenset[str]) -> Iterator[int]:
        """Yield the file offset of the binding-and-type byte of each named global symbol."""
        for number, symbol in enumerate(self.symbols):
            if symbol.binding != LOCAL and symbol.name in names:
                yield self._symtab.offset + number * SYMBOL.size + 4

    @functools.cached_property
    def modinfo(self) -> list[str]:
        """Return the `key=value` entries of the .modinfo section, in order."""
        entries = self.body(self.named(".modinfo")).split(b"\0")
        return [entry.decode("latin-1") for entry in entries if entry]

    def info(self, key: str) -> list[str]:
        """Return all values of one `modinfo` key. The kernel reads only the first."""
        return [entry.partition("=")[2] for entry in self.modinfo if entry.startswith(f"{key}=")]

    @property
    def parameters(self) -> set[str]:
        """Return the names of the module parameters."""
        return {entry.partition(":")[0] for entry in self.info("parmtype")}
