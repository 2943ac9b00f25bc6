"""Check that a relink is safe. Each check raises `Declined` with a reason if there is doubt."""

import os
import re
from collections.abc import Mapping, Sequence

from rdna1fix import elf
from rdna1fix.builder import proof
from rdna1fix.builder.module import R_NONE, R_PC32, R_PLT32, Module
from rdna1fix.builder.proof import Placement
from rdna1fix.builder.series import Files
from rdna1fix.builder.source import Source, files_below
from rdna1fix.builder.target import Kernel

#: Options under which a file's code depends on more than the file, its headers and its flags.
_OPTIONS = {
    "CONFIG_LTO": "link-time optimisation",
    "CONFIG_CFI_CLANG": "control-flow integrity (CFI)",
    "CONFIG_CFI": "control-flow integrity (CFI)",
    "CONFIG_RANDSTRUCT": "randomised structures (randstruct)",
    "CONFIG_GCC_PLUGIN_RANDSTRUCT": "randomised structures (randstruct)",
}
#: Sections that do nothing unless the code uses them. Any other is acted on when a module loads.
_PASSIVE = re.compile(
    r"\.text(\.unlikely|\.hot)?|\.rodata(\.(str|cst)[\d.]+)?|\.bss|\.altinstr_(aux|replacement)"
    r"|\.data(\.\.?(once|read_mostly|ro_after_init|unlikely))?|__dyndbg|__verbose"
)
_REGISTERS = {
    "param": "module parameters",
    "trace": "tracepoints",
    "export": "exports",
    "ksymtab": "exports",
    "init": "init code",
    "exit": "exit code",
}
_TABLES = proof.DERIVED | proof.SITES


class Declined(Exception):
    """The relink cannot be shown to be safe. The message completes "because ..."."""


def check_setting(kernel: Kernel, source: Source, files: Files) -> None:
    """Check the kernel's options and the kinds of changed files, before anything is compiled."""
    if source.kind != "kernel":
        raise Declined("AMD's amdgpu-dkms tree configures and rewrites itself as it builds")
    for option, what in _OPTIONS.items():
        if option in kernel.config:
            raise Declined(f"the kernel is built with {what}")
    for name, text in files.items():
        if name.endswith(".h"):
            raise Declined(f"the header {name} changes, which can affect any file")
        if not name.endswith(".c"):
            raise Declined(f"the build file {name} changes, which can affect any file")
        if text is None:
            raise Declined(f"{name} is deleted")
        if source.read(name) is None:
            raise Declined(f"{name} is a new file")
    if including := _including(source, files):
        raise Declined(f"{including} includes a changed C file")


def _including(source: Source, files: Files) -> str | None:
    """Return a file of the driver that includes one of the changed C files, or None."""
    names = "|".join(re.escape(os.path.basename(name)) for name in files)
    include = re.compile(rf'include\s*"(?:[^"\n]*/)?(?:{names})"'.encode())
    for name in files_below(source.driver):
        if name.endswith((".c", ".h")) and "asic_reg/" not in name:
            with open(f"{source.driver}/{name}", "rb") as file:
                data = file.read()
            if b'.c"' in data and include.search(data):  # The first test is much quicker.
                return name
    return None


def check_objects(old: Mapping[str, Module], new: Module, stock: Module) -> None:
    """Check that the object `new` can replace the `old` object of each file.

    The old objects stay in the module, but nothing will use them.
    """
    for file, part in old.items():
        _check_sections(f"the old copy of {file} would keep its", part, ())
    name = " or ".join(old)
    _check_sections(f"the patched {name} gains", new, ("__param",))
    before = [(file, symbol) for file, part in old.items() for symbol in part.defined.values()]
    if gained := sorted(new.defined.keys() - {symbol.name for _, symbol in before}):
        raise Declined(f"{name} gains the new global {', '.join(gained)}")
    for file, symbol in before:
        successor = new.defined.get(symbol.name)
        if successor is None or successor.kind != symbol.kind:
            raise Declined(f"{file} loses the global {symbol.name}")
        if elf.WEAK in (symbol.binding, successor.binding):
            raise Declined(f"{file} defines the weak symbol {symbol.name}")
    if needed := sorted(new.imported.keys() - stock.imported.keys() - stock.defined.keys()):
        raise Declined(f"{name} needs the new import {', '.join(needed)}")
    if twice := sorted(new.parameters & stock.parameters):
        raise Declined(f"the driver has a parameter {twice[0]} already")
    if sealed := sorted(_address_taken(new) & _sealed(stock)):
        raise Declined(f"{name} takes the address of {sealed[0]}, which is sealed under IBT")


def _check_sections(subject: str, part: Module, also: Sequence[str]) -> None:
    """Decline a section that has an effect when the module loads, unless it is in `also`."""
    for section in filter(proof.is_content, part.sections):
        if not (_PASSIVE.fullmatch(section.name) or section.name in (*_TABLES, *also)):
            kinds = (what for word, what in _REGISTERS.items() if word in section.name)
            raise Declined(f"{subject} {next(kinds, 'load-time data')} ({section.name})")


def _address_taken(part: Module) -> set[str]:
    """Return the outside symbols that the object uses other than by a direct call or jump."""
    return {
        part.symbols[number].name
        for section in filter(proof.is_content, part.sections)
        for _, kind, number, _ in part.relocations(section)
        if not part.symbols[number].section and not (kind == R_PLT32 and section.is_code)
    }


def _sealed(stock: Module) -> set[str]:
    """Return the functions that IBT closes to indirect calls, because the stock code makes none."""
    table = stock.named(".ibt_endbr_seal")
    if table is None:
        return set()
    places = set()
    for _, _, number, addend in stock.relocations(table):
        symbol = stock.symbols[number]
        places.add((symbol.section, symbol.value + addend))
    return {name for name, s in stock.defined.items() if (s.section, s.value) in places}


def check_dead(result: Module, replaced: frozenset[str], old: Sequence[Placement]) -> None:
    """Check that nothing in the linked module still leads into the old code.

    Only the unwind tables and the tables of patch sites may do so.
    """
    index = {section.name: section.index for section in result.sections}
    dead: dict[int, list[range]] = {}
    for span in old:
        place = range(span.start, span.start + span.size)
        dead.setdefault(index[span.section.name], []).append(place)
    for name in replaced:
        symbol = result.defined[name]
        if any(symbol.value in place for place in dead.get(symbol.section, ())):
            raise Declined(f"{name} still names the old copy")
    dead_code = {
        number: places for number, places in dead.items() if result.sections[number].is_code
    }
    for section in filter(proof.is_content, result.sections):
        if section.name not in _TABLES:
            _check_references(result, section, dead.get(section.index, []), dead_code)


def check_layout(result: Module, stock: Module, new: Module) -> None:
    """Check that the linker did not move the stock code, and left no gap in any table."""
    for section in filter(proof.is_content, stock.sections):
        after = result.named(section.name)
        if after is None:
            raise Declined(f"the linker dropped the stock module's {section.name}")
        if section.is_code and not result.body(after).startswith(stock.body(section)):
            raise Declined(f"the linker moved the stock module's {section.name}")
        if section.name in (*_TABLES, "__param", "__dyndbg") and section.name != ".ibt_endbr_seal":
            added = len(new.body(new.named(section.name)))
            if after.size != section.size + added:
                raise Declined(f"the linker left a gap in the table {section.name}")


def _check_references(
    result: Module, section: elf.Section, own: list[range], dead_code: dict[int, list[range]]
) -> None:
    symbols = result.symbols
    relative = (R_PC32, R_PLT32) if section.is_code else ()
    for offset, kind, number, addend in result.relocations(section):
        symbol = symbols[number]
        if kind != R_NONE and symbol.section in dead_code:
            target = symbol.value + addend
            if kind in relative:  # The CPU counts from the end of the four-byte address.
                target += 4
            for place in dead_code[symbol.section]:
                if target in place and not any(offset in mine for mine in own):
                    raise Declined(f"{section.name}+{offset:#x} still leads into the old code")


def check_tables(stock: Module, replaced: frozenset[str]) -> None:
    """Check that no patch site in the stock module names a function that we replace.

    The linker would move such a site into the new function, where its offset is wrong.
    """
    numbers = {
        number
        for number, symbol in enumerate(stock.symbols)
        if symbol.binding != elf.LOCAL and symbol.kind == elf.FUNCTION and symbol.name in replaced
    }
    for section in stock.sections:
        if section.name in _TABLES and not numbers.isdisjoint(stock.symbols_used(section)):
            raise Declined(f"the stock module's {section.name} names a replaced function")
