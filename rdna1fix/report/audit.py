"""Show which GPU code each library carries."""

import re
from collections.abc import Iterator, Sequence
from os.path import basename, commonpath, dirname, relpath

from rdna1fix import codec
from rdna1fix.diagnosis.audit import Audit, Coverage, Row
from rdna1fix.probes.gpucode.facts import Hazards
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    Table,
    Words,
    styled,
    with_and,
    words,
)

NOT_PROOF = (
    "None found is not proof of safety: gfx1030 code differs from RDNA1's in other ways too."
)
_FEW = 3
_LONGEST_KERNEL = 110
_HARMLESS = {
    "hipblaslt": "A missing hipBLASLt is harmless: PyTorch uses rocBLAS instead.",
    "kdb": "A missing .kdb is harmless: MIOpen compiles each kernel when it is first used.",
}


def audit_view(audit: Audit) -> Block:
    """Show the verdict, a table for each place, the notes and the next step."""
    block: Block = [styled(_verdict(audit), BAD if audit.exit_code else STRONG)]
    for place, rows in _by_place(audit.rows).items():
        lines = [_line(name, row) for name, row in _folded(place, rows)]
        block += ["", styled(place)]
        block += [Table(("Library", *audit.targets, "Code for (gfx...)"), lines)]
    if notes := list(dict.fromkeys(_notes(audit))):
        block += ["", *(Paragraph(note, label=words("- ")) for note in notes)]
    if any(row.hazards for row in audit.rows):
        block += _deep_view(audit.rows)
    return [*block, "", Paragraph(_next_step(audit))]


def _name(row: Row) -> str:
    if row.library.role == "tensile" and row.library.is_folder:
        return "rocBLAS's data"
    if row.library.role == "torchvision":
        return f"torchvision's {basename(row.library.path)}"
    return basename(row.library.path)


def _listed(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(map(_name, rows)))
    if len(names) > _FEW + 1:
        names = [*names[:_FEW], f"{len(names) - _FEW} more"]
    return with_and(names)


def _verdict(audit: Audit) -> str:
    sentences = []
    for number, target in enumerate(audit.targets):
        for state, opening in (("missing", "No code"), ("partial", "Only part of the code")):
            rows = [r for r in audit.rows if r.verdicts[number].fails]
            if short := [r for r in rows if r.verdicts[number].state == state]:
                sentences.append(f"{opening} for {target} in {_listed(short)}.")
    if unread := [row for row in audit.rows if row.unreadable]:
        sentences.append(f"Could not read {_listed(unread)}.")
    if sentences:
        return " ".join(sentences)
    if not audit.rows:
        return "No GPU code was found."
    if not audit.targets:
        return "No AMD GPU was found, so there is no target to compare with."
    if not any(row.needed for row in audit.rows):
        return "None of these libraries is essential to PyTorch or ollama."
    return f"Every needed library has code for {' and '.join(audit.targets)}."


def _by_place(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Group the rows by wheel, by site-packages, or by folder. Subfolders go with their folder."""
    places: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: dirname(row.library.path).count("/")):
        path = row.library.path
        within = re.match(r".*?(?:\.whl|/(?:site|dist)-packages)(?=/)", path)
        if within:
            place = within[0]
        else:
            above = (one for one in places if one != "/" and commonpath([one, path]) == one)
            place = next(above, dirname(path))
        places.setdefault(place, []).append(row)
    return places


def _folded(place: str, rows: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """Yield each row with its name, the needed libraries first.

    Many code objects that share a folder and their targets take one row together.
    """
    alike: dict[object, list[Row]] = {}
    for row in sorted(rows, key=lambda row: (not row.needed, row.library.path)):
        library = row.library
        loose = library.path.endswith((".co", ".hsaco")) and not (row.needed or library.problem)
        key = (dirname(library.path), library.bundles) if loose else len(alike)
        alike.setdefault(key, []).append(row)
    for group in alike.values():
        if len(group) > _FEW:
            yield (
                f"{relpath(dirname(group[0].library.path), place)}/ ({len(group)} files)",
                group[0],
            )
        else:
            yield from ((relpath(r.library.path, place) + _suffix(r), r) for r in group)


def _suffix(row: Row) -> str:
    if not row.library.is_folder:
        return ""
    if row.library.role == "kdb":
        return "/*.kdb"
    return "/"


def _cell(row: Row, verdict: Coverage) -> Words:
    if verdict.state == "present":
        return words("yes", GOOD)
    style = BAD if verdict.fails else WARN
    if verdict.state == "unreadable":
        return words("unreadable", style)
    if verdict.state == "partial":
        return words(f"{verdict.bundles_with} of {verdict.bundles}", style)
    if verdict.fails:
        return words("MISSING", BAD)
    return words("no, harmless" if row.library.role in _HARMLESS else "no, optional", QUIET)


def _line(name: str, row: Row) -> list[str | Words]:
    def by_number(target: str) -> tuple[int, str]:
        return len(target), target

    targets = (t.removeprefix("gfx") for t in sorted(row.library.targets, key=by_number))
    cells = (_cell(row, verdict) for verdict in row.verdicts)
    listed = " ".join(targets)
    if not listed:
        listed = "?" if row.library.problem else "none"
    return [name, *cells, listed]


def _notes(audit: Audit) -> Iterator[str]:
    for row in audit.rows:
        library = row.library
        for problem in filter(None, (library.problem, row.hazards and row.hazards.problem)):
            yield f"{library.path}: {problem}."
        if library.note:
            yield f"{_name(row)}: {library.note}."
        for verdict in row.verdicts:
            if verdict.state == "partial":
                yield (
                    f"{_name(row)} has {verdict.target} in only {verdict.bundles_with} of its "
                    f"{verdict.bundles} bundles; {verdict.reason or 'the rest will not start'}."
                )
            elif verdict.reason and row.needed:
                yield f"{_name(row)}, {verdict.target}: {verdict.reason}."
            elif verdict.state == "missing" and library.role in _HARMLESS and not verdict.fails:
                yield _HARMLESS[library.role]
    for target in audit.presented_as:
        yield f"An override makes ROCm load the {target} code. This audit is for the real target."


def _deep_view(rows: Sequence[Row]) -> Block:
    counted = [(row, row.hazards) for row in rows if row.hazards and row.hazards.code_objects]
    block: Block = ["", styled("Hazards in the gfx1030 code")]
    if not counted:
        return [*block, f"There is no gfx1030 code here to examine. {NOT_PROOF}"]
    lines = [(_name(row), f"{h.dot_product:,}", f"{h.flat_offset:,}") for row, h in counted]
    block += [Table(("Library", "Dot products", "Flat offsets"), lines)]
    for row, hazards in counted:
        block += _worst_kernels(row, hazards)
    meaning = (
        "gfx1010 has no dot-product instructions, and RDNA1 ignores the offset of a flat access to "
        "global memory. So under the override a kernel with either should trap, or use a wrong "
        "address. "
    )
    if any(hazards.worst for _, hazards in counted):
        return [*block, "", Paragraph(meaning + NOT_PROOF)]
    return [*block, "", Paragraph(NOT_PROOF)]


def _worst_kernels(row: Row, hazards: Hazards) -> Block:
    def shortened(name: str) -> str:
        if len(name) <= _LONGEST_KERNEL:
            return name
        return name[: _LONGEST_KERNEL - 3] + "..."

    lines = [(f"{k.dot_product:,}", f"{k.flat_offset:,}", shortened(k.name)) for k in hazards.worst]
    if not lines:
        return []
    return ["", Table(("Dots", "Flat", f"Worst kernels in {_name(row)}"), lines)]


def _next_step(audit: Audit) -> str:
    if any(row.lacks for row in audit.rows):
        return "Next: `rdna1fix diagnose` lists the builds that have code for your card."
    if audit.exit_code:
        return "Next: download or install what could not be read again."
    if not audit.rows:
        return "Next: name your program's Python environment, or a library or wheel built for ROCm."
    if not audit.targets:
        return "Next: name the target to look for, such as --target gfx1010."
    return "Code for a card is not proof that it runs right. Next: `rdna1fix smoke` tests that."


def _library(row: Row) -> dict[str, object]:
    library = row.library
    entry: dict[str, object] = {
        "path": library.path,
        "targets": list(library.targets),
        "role": library.role,
        "needed": row.needed,
        "bundles": codec.to_json(library.bundles),
        "verdicts": codec.to_json(row.verdicts),
        "error": library.problem,
        "note": library.note,
    }
    if row.hazards:
        entry["hazards"] = codec.to_json(row.hazards)
    return entry


def audit_json(audit: Audit) -> dict[str, object]:
    """Return the JSON of `audit`."""
    return {
        "ok": audit.exit_code == 0,
        "targets": list(audit.targets),
        "libraries": [_library(row) for row in audit.rows],
        "notes": [NOT_PROOF] if any(row.hazards for row in audit.rows) else [],
    }
