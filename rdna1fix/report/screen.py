"""Show a diagnosis on one screen: the card, the cause, other findings, and one next command."""

from collections.abc import Sequence
from dataclasses import replace

from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.explanations import title
from rdna1fix.diagnosis.finding import Finding
from rdna1fix.report.diagnosis import STYLES, verdict_view
from rdna1fix.report.gpus import card_line
from rdna1fix.report.layout import QUIET, STRONG, Block, Paragraph, Table, words
from rdna1fix.report.next_step import next_view
from rdna1fix.report.summary import (
    evidence_text,
    gap_lines,
    software_rows,
    verdict,
)
from rdna1fix.report.terminal import render

COLUMNS, ROWS = 80, 23  # the prompt takes the last row
_MOST_CARDS = 3
_LONGEST_SOURCE = COLUMNS // 2


def _facts(diagnosis: Diagnosis) -> Block:
    machine = diagnosis.situation.machine
    cards = sorted(diagnosis.situation.cards, key=lambda card: not card.is_rdna1)
    lines = [card_line(card, bool(machine.report)) for card in cards]
    if len(lines) > _MOST_CARDS:
        lines[_MOST_CARDS - 1 :] = [f"and {len(lines) - _MOST_CARDS + 1} more"]
    rows = []
    if machine.made_up:
        rows.append(("Machine", "made up, as an example"))
    rows += [*(("GPU", line) for line in lines), *software_rows(diagnosis.situation)]
    gaps = gap_lines(machine)
    if len(gaps) == 1:
        rows.append(("Unread", gaps[0]))
    elif gaps:
        rows.append(("Unread", f"{len(gaps)} things, as {gaps[0]}"))
    return [Paragraph(value, 0, words(name.ljust(8), QUIET), 1) for name, value in rows]


def _finding_line(finding: Finding) -> Paragraph:
    label = words(finding.severity.ljust(8), STYLES[finding.severity])
    return Paragraph(words(finding.id, STRONG) + words(f": {title(finding.id)}"), 0, label, 1)


def _where(cause: Finding) -> Block:
    """Show one piece of evidence. Prefer a line in a file, since that is where to look."""
    if not cause.evidence:
        return []
    in_files = (one for one in cause.evidence if one.source.rpartition(":")[2].isdecimal())
    seen = next(in_files, cause.evidence[0])
    if len(seen.source) > _LONGEST_SOURCE:
        kept = _LONGEST_SOURCE - len("...")
        seen = replace(seen, source=f"...{seen.source[-kept:]}")
    return [Paragraph(words(evidence_text(seen), QUIET), 8, (), 2)]


def _others(findings: Sequence[Finding], room: int) -> Block:
    if len(findings) > room:
        shown = findings[: max(room - 1, 0)]
        return [*map(_finding_line, shown), f"and {len(findings) - len(shown)} more findings"]
    return list(map(_finding_line, findings))


def screen_view(diagnosis: Diagnosis) -> Block:
    """Show the diagnosis, with as many findings as fit on one screen."""
    situation, said = diagnosis.situation, verdict(diagnosis)
    cause = next((one for one in diagnosis.findings if one.summary in said), None)
    others = [one for one in diagnosis.findings if one is not cause]
    if not (situation.cards or situation.machine.report or cause) and len(others) == 1:
        return [*verdict_view(diagnosis), *next_view(diagnosis)]
    top = [*_facts(diagnosis), "", *verdict_view(diagnosis, most_lines=4)]
    if cause:
        top += ["", _finding_line(cause), *_where(cause)]
    elif others:
        top.append("")
    more = "For more, add --verbose"
    if named := cause or next(iter(others), None):
        more += f", or run `rdna1fix explain {named.id}`"
    bottom = [Paragraph(words(f"{more}.", QUIET)), "", *next_view(diagnosis)]
    parts = (part for part in (*top, *bottom) if not isinstance(part, Table))
    used = sum(len(render(part, COLUMNS)) for part in parts)
    return [*top, *_others(others, ROWS - used), *bottom]
