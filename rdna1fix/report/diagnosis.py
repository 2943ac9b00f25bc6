"""The terminal view of a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace

from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.finding import BASIS_WORDS, Finding
from rdna1fix.diagnosis.routes import Route
from rdna1fix.report.gpus import card_line
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    commands,
    offer,
    styled,
    words,
)
from rdna1fix.report.summary import (
    counted,
    evidence_text,
    gap_lines,
    next_step,
    open_question,
    stack_line,
    system_line,
    verdict,
)

_STYLES = {"error": BAD, "warning": WARN, "info": QUIET}
_BRIEF = 3  # pieces of evidence, and gaps, in the short view


def _some(lines: list[str], verbose: bool) -> list[str]:
    more = len(lines) - _BRIEF
    return lines if verbose or more <= 1 else [*lines[:_BRIEF], f"and {more} more (--verbose)"]


def finding_view(finding: Finding, verbose: bool = False, summary: bool = True) -> Block:
    heading = words(f"{finding.severity} ", _STYLES[finding.severity]) + words(finding.id, STRONG)
    block: Block = [Paragraph(heading + words(f" ({BASIS_WORDS[finding.basis]})", QUIET))]
    block += [Paragraph(finding.summary, 2)] if summary else []
    seen = _some([evidence_text(evidence) for evidence in finding.evidence], verbose)
    block += [Paragraph(words(line, QUIET), 2, words("- ", QUIET)) for line in seen]
    block += [Paragraph(finding.advice, 2)] if finding.advice else []
    return block + commands(finding.commands)


def verdict_view(diagnosis: Diagnosis) -> Block:
    style = BAD if not diagnosis.ok else WARN if counted(diagnosis, "warning") else GOOD
    style = "" if diagnosis.ok and diagnosis.situation.machine.report else style
    return [styled(verdict(diagnosis), f"{STRONG} {style}".strip())]


def _facts(diagnosis: Diagnosis, verbose: bool) -> Block:
    machine = diagnosis.situation.machine
    rows = [("Machine", "made up, as an example")] if machine.made_up else []
    rows += [("GPU", card_line(card, bool(machine.report))) for card in diagnosis.situation.cards]
    pid = machine.environment.of_process
    rows += [("Process", f"{pid}, with its variables and libraries")] if pid else []
    rows += [("Stack", stack_line(machine))]
    rows += [("System", system_line(machine))] if verbose else []
    rows += [("Unread", line) for line in _some(gap_lines(machine), verbose)]
    return [Paragraph(value, label=words(name.ljust(8), QUIET)) for name, value in rows]


def _details(diagnosis: Diagnosis, verbose: bool) -> Block:
    block: Block = ["", *_facts(diagnosis, verbose)]
    for finding in diagnosis.findings:
        block += ["", *finding_view(finding, verbose, finding.summary not in verdict(diagnosis))]
    return block


def _pasted_view(diagnosis: Diagnosis, verbose: bool) -> Block:
    block = [*verdict_view(diagnosis), *_details(diagnosis, verbose)]
    if diagnosis.routes and (verbose or not diagnosis.ok):
        block += ["", *routes_view(diagnosis.routes, verbose, needed=False)]
    return [*block, "", *offer(*open_question(diagnosis))]


def diagnosis_view(diagnosis: Diagnosis, verbose: bool = False) -> Block:
    if diagnosis.situation.machine.report:
        return _pasted_view(diagnosis, verbose)
    command, purpose = next_step(diagnosis)
    step = words(command, "bold cyan") + words(f"  ({purpose})" if command else purpose)
    block = [*verdict_view(diagnosis), Paragraph(step, label=words("Next: "))]
    if not diagnosis.situation.cards and len(diagnosis.findings) == 1 and not verbose:
        wsl = diagnosis.situation.machine.system.wsl
        return [*block, Paragraph(diagnosis.findings[0].summary)] if wsl else block
    block += _details(diagnosis, verbose)
    if diagnosis.fixed and not verbose:
        return block
    if diagnosis.routes:
        needed = command.startswith("rdna1fix fix")
        block += ["", *routes_view(diagnosis.routes, verbose, needed)]
    if not verbose:
        more = "--verbose spells out every route. " * bool(diagnosis.routes)
        block += ["", styled(f"{more}`rdna1fix explain ID` explains a finding.", QUIET)]
    return block


def record_view(route: Route) -> Block:
    return [
        Paragraph(route.cost, 3, words("Cost: ", QUIET)),
        Paragraph(route.evidence, 3, words("Evidence: ", QUIET)),
    ]


def _in_full(route: Route) -> Block:
    block = [*record_view(route), *commands(route.commands, 5)]
    for variant in route.variants:
        block += [Paragraph(f"{variant.title}. {variant.evidence}", 3, words("Or: ", QUIET))]
        block += commands(variant.commands, 5)
    return block


def routes_view(routes: Sequence[Route], verbose: bool, needed: bool) -> Block:
    """A line for each route. The best is spelt out if one is `needed`, and all with `verbose`."""
    block: Block = [styled("Ways out, best record first")]
    for number, route in enumerate(routes, 1):
        name = words(f"{route.id}: ", STRONG) + words(route.title)
        heading = Paragraph(name, label=words(f"{number}. "))
        block += ["", heading, *_in_full(route)] if verbose else [heading]
        if needed and number == 1 and not verbose:
            block += _in_full(replace(route, variants=()))
    return block
