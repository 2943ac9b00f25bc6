"""Prove that an object that we compiled is identical to a part of a module.

`ld -r` keeps each input section in one piece. So the object's global symbols tell where some of its
sections are in the module. The relocations of those sections tell where the others are. Then every
byte and every relocation is compared. The proof does not rely on local names.
"""

import posixpath
from collections import deque

from rdna1fix import elf
from rdna1fix.builder.module import R_NONE, Module, Relocation
from rdna1fix.elf import Section, Symbol
from rdna1fix.frozen import frozen

#: Tables that objtool derives from the code, and may order anew for the whole module.
DERIVED = frozenset(
    {".orc_unwind", ".orc_unwind_ip", ".call_sites", ".return_sites", ".retpoline_sites"}
    | {"__mcount_loc", ".ibt_endbr_seal", ".static_call_sites"}
)
#: Tables of patch sites that the compiler writes. Nothing points at them; they point at code.
SITES = frozenset(
    {"__bug_table", "__jump_table", "__ex_table", ".altinstructions", ".parainstructions"}
    | {".smp_locks", "__patchable_function_entries"}
)


class Differs(Exception):
    """The object is not part of the module; the message says where they first differ."""


@frozen
class Placement:
    """The place of one of the object's sections inside `section` of the module."""

    section: Section
    start: int
    size: int


@frozen
class Proof:
    """What was compared and found equal: these places, and this number of relocations."""

    spans: tuple[Placement, ...]
    relocations: int


def is_content(section: Section) -> bool:
    """Return whether a section is loaded code or data, and not a note about the module."""
    return section.loaded and not section.name.startswith((".note", ".discard", ".modinfo"))


def prove(part: Module, module: Module) -> Proof:
    """Compare all of `part`'s code, data and relocations with `module`'s, or raise `Differs`."""
    return _Comparison(part, module).run()


class _Comparison:
    def __init__(self, part: Module, module: Module) -> None:
        self._part, self._module = part, module
        self._spans: dict[int, Placement] = {}
        self._unread: deque[Section] = deque()
        self._relocations = 0

    def run(self) -> Proof:
        for name, ours in self._part.defined.items():
            theirs = self._module.defined.get(name)
            if theirs is None:
                raise Differs(f"the module has no {name}")
            if (ours.kind, ours.size) != (theirs.kind, theirs.size):
                raise Differs(f"{name} has {ours.size} bytes here and {theirs.size} there")
        for name, ours in self._part.defined.items():
            theirs = self._module.defined[name]
            self._place(ours.section, theirs.section, theirs.value - ours.value, name)
        self._compare_unread_sections()
        content = [s for s in self._part.sections if is_content(s) and s.name not in DERIVED]
        for table in content:
            if table.name in (*SITES, "__param"):
                self._place_table(table)
                self._compare_unread_sections()
        for section in content:
            if section.index not in self._spans and not section.is_strings:
                raise Differs(f"its {section.name} cannot be found in the module")
        return Proof(tuple(self._spans.values()), self._relocations)

    def _place(self, ours: int, theirs: int, start: int, near: str) -> None:
        """Record that our section `ours` begins at `start` in the module's section `theirs`."""
        if ours >= len(self._part.sections) or not 0 < theirs < len(self._module.sections):
            raise Differs(f"{near} refers to something that is in no section")
        section = self._part.sections[ours]
        span = Placement(self._module.sections[theirs], start, section.size)
        if ours not in self._spans and 0 <= start <= span.section.size - span.size:
            self._spans[ours] = span
            self._unread.append(section)
        if self._spans.get(ours) != span:
            raise Differs(f"{section.name} is laid out otherwise around {near}")

    def _place_table(self, table: Section) -> None:
        """Find a table by the entry that points at the same code as its first one."""
        theirs = self._module.named(table.name)
        for offset, kind, number, addend in sorted(self._part.relocations(table)):
            symbol = self._part.symbols[number]
            if theirs and (span := self._spans.get(symbol.section)):
                wanted = (kind, span.section.index, span.start + symbol.value + addend)
                for at, their_kind, their_number, their_addend in self._module.relocations(theirs):
                    target = self._module.symbols[their_number]
                    if (their_kind, target.section, target.value + their_addend) == wanted:
                        self._place(table.index, theirs.index, at - offset, table.name)
                        return
                return

    def _compare_unread_sections(self) -> None:
        while self._unread:
            section = self._unread.popleft()
            span = self._spans[section.index]
            self._compare_bytes(section, span)
            end = span.start + span.size
            theirs = sorted(
                r for r in self._module.relocations(span.section) if span.start <= r[0] < end
            )
            ours = sorted(self._part.relocations(section))
            if len(ours) != len(theirs):
                raise Differs(f"{section.name} has other relocations")
            for pair in zip(ours, theirs, strict=True):
                self._compare_relocation(section, span, *pair)
            self._relocations += len(ours)

    def _compare_bytes(self, section: Section, span: Placement) -> None:
        ours = self._part.body(section)
        theirs = self._module.body(span.section, span.start, span.size)
        if ours != theirs:
            at = len(posixpath.commonprefix([ours, theirs]))
            raise Differs(f"{self._near(section, at)} has other bytes")

    def _compare_relocation(
        self, section: Section, span: Placement, ours: Relocation, theirs: Relocation
    ) -> None:
        if not self._is_same_relocation(section, span, ours, theirs):
            our_offset = ours[0]
            raise Differs(f"{self._near(section, our_offset)} refers to something else")

    def _is_same_relocation(
        self, section: Section, span: Placement, ours: Relocation, theirs: Relocation
    ) -> bool:
        """Compare two relocations. The first one that leads into a section also places it."""
        our_offset, our_kind, our_number, our_addend = ours
        their_offset, their_kind, their_number, their_addend = theirs
        our_symbol = self._part.symbols[our_number]
        their_symbol = self._module.symbols[their_number]
        if our_offset + span.start != their_offset or our_kind != their_kind:
            return False
        if our_kind == R_NONE:
            return True
        if our_symbol.binding != elf.LOCAL:
            return our_symbol.name == their_symbol.name and our_addend == their_addend
        if self._part.sections[our_symbol.section].is_strings:
            our_text = _text(self._part, our_symbol, our_addend)
            return our_text == _text(self._module, their_symbol, their_addend)
        start = (their_symbol.value + their_addend) - (our_symbol.value + our_addend)
        known = self._spans.get(our_symbol.section)
        if known is None:
            self._place(our_symbol.section, their_symbol.section, start, section.name)
            return True
        return known.section.index == their_symbol.section and known.start == start

    def _near(self, section: Section, at: int) -> str:
        """Return the name of the symbol at this offset, or else the section's name."""
        inside = (s for s in self._part.symbols if s.section == section.index)
        return next((s.name for s in inside if s.value <= at < s.value + s.size), section.name)


def _text(file: Module, symbol: Symbol, addend: int) -> tuple[str, int] | None:
    """Return the string that a relocation points at, and the offset into that string.

    Strings are compared by their text, because a linker may move them. For a source file's path
    only the last part is returned, because the rest depends on where it was built.
    """
    if not 0 < symbol.section < len(file.sections):
        return None
    if symbol.kind == elf.SECTION:
        start, offset = addend, 0
    else:
        start, offset = symbol.value, addend
    text = file.string(file.sections[symbol.section].offset + start)
    if text.endswith((".c", ".h")) and " " not in text:
        text = posixpath.basename(text)
    return text, offset
