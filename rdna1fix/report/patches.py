"""Show the patch series, and how it fits each kernel source."""

from collections.abc import Sequence

from rdna1fix.builder.series import Fit
from rdna1fix.kernel.fitting import Column
from rdna1fix.kernel.series import ManifestEntry
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    WARN,
    Block,
    Paragraph,
    Table,
    Words,
    commands,
    styled,
    words,
)

#: Each state's name in JSON, its words in the table, and its colour.
_STATES = {
    "applies": ("applies", "applies", GOOD),
    "present": ("already-there", "already there", WARN),
    "not-needed": ("not-needed", "not needed", QUIET),
    "conflicts": ("conflicts", "conflicts", BAD),
    "undefined": ("undefined-names", "undefined names", BAD),
}


def manifest_view(entries: Sequence[ManifestEntry]) -> Block:
    """Show the purpose, files, needs and evidence of each patch."""
    block: Block = []
    for number, entry in enumerate(entries, 1):
        block.append(styled(f"{number}. {entry.name}"))
        facts = {
            "Purpose": entry.purpose,
            "Files": ", ".join(entry.files),
            "Needs": ", ".join(entry.needs) or "nothing",
            "Benefit": f"{entry.benefit.capitalize()}. {entry.evidence}",
        }
        block += [Paragraph(text, 3, words(f"{name:9}", QUIET)) for name, text in facts.items()]
        block.append("")
    return [
        *block,
        "`patches check` fits them to other kernels' sources. For this machine's:",
        *commands(["rdna1fix build-module --dry-run"]),
    ]


def manifest_json(entries: Sequence[ManifestEntry]) -> dict[str, object]:
    """Return the JSON of `patches list`."""
    keys = ("name", "order", "title", "purpose", "files", "needs", "benefit", "evidence")
    return {"patches": [{key: getattr(entry, key) for key in keys} for entry in entries]}


def fitting_view(columns: Sequence[Column]) -> Block:
    """Show a table of the patches against the sources, and the cause of each misfit."""
    misfits = sum(not column.ok for column in columns)
    if misfits:
        verdict = words(f"The series does not fit {misfits} of {len(columns)} sources.", BAD)
    else:
        verdict = words("The series fits every source.", GOOD)
    heads = [f"[{n}] {column.version or 'unknown'}" for n, column in enumerate(columns, 1)]
    rows = []
    for fits in zip(*(column.fits for column in columns), strict=True):  # one patch in each source
        row: list[str | Words] = [fits[0].name]
        for fit in fits:
            _, text, style = _STATES[fit.state]
            row.append(words(text, style))
        rows.append(row)
    block: Block = [Paragraph(verdict), "", Table(("Patch", *heads), rows), ""]
    for number, column in enumerate(columns, 1):
        block.append(Paragraph(str(column.origin), label=words(f"[{number}] ")))
        block += [Paragraph(_trouble(fit), 4) for fit in column.fits if fit.detail]
    if misfits:
        return [*block, "", "Next: repair or leave out the patches that do not fit."]
    return [*block, "", "Next, see it compile:", *commands(["rdna1fix build-module --dry-run"])]


def _trouble(fit: Fit) -> str:
    if fit.undefined:
        return f"{fit.name} uses names that this kernel does not define: {fit.detail}."
    if fit.state == "not-needed":
        return f"This source does not need {fit.name}: {fit.detail}."
    return f"{fit.name} conflicts: {fit.detail}."


def fit_json(fit: Fit) -> dict[str, object]:
    """Return how one patch fits one source, for the JSON."""
    status = _STATES[fit.state][0]
    return {"name": fit.name, "status": status, "detail": fit.detail, "undefined": fit.undefined}


def fitting_json(columns: Sequence[Column]) -> dict[str, object]:
    """Return the JSON of `patches check`."""
    sources = [
        {
            "path": str(column.origin),
            "version": column.version,
            "ok": column.ok,
            "patches": [fit_json(fit) for fit in column.fits],
        }
        for column in columns
    ]
    return {"ok": all(column.ok for column in columns), "sources": sources}
