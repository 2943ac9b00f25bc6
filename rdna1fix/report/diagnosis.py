"""Show a diagnosis in full on a terminal."""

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
    styled,
    words,
)
from rdna1fix.report.next_step import next_view
from rdna1fix.report.summary import (
    counted,
    evidence_text,
    gap_lines,
    software_rows,
    system_line,
    verdict,
)

STYLES = {"error": BAD, "warning": WARN, "info": QUIET}


def finding_view(finding: Finding) -> Block:
    """Show one finding, with its evidence, advice and commands."""
    heading = words(f"{finding.severity} ", STYLES[finding.severity]) + words(finding.id, STRONG)
    heading += words(f" ({BASIS_WORDS[finding.basis]})", QUIET)
    block: Block = [Paragraph(heading), Paragraph(finding.summary, 2)]
    for evidence in finding.evidence:
        block.append(Paragraph(words(evidence_text(evidence), QUIET), 2, words("- ", QUIET)))
    if finding.advice:
        block.append(Paragraph(finding.advice, 2))
    return block + commands(finding.commands)


def verdict_view(diagnosis: Diagnosis, most_lines: int | None = None) -> Block:
    """Show the verdict in its colour."""
    if not diagnosis.ok:
        style = BAD
    elif diagnosis.situation.machine.report:  # a pasted text cannot show that all is well
        style = ""
    elif counted(diagnosis, "warning"):
        style = WARN
    else:
        style = GOOD
    return [Paragraph(words(verdict(diagnosis), f"{STRONG} {style}"), most_lines=most_lines)]


def _facts(diagnosis: Diagnosis) -> Block:
    machine = diagnosis.situation.machine
    rows = []
    if machine.made_up:
        rows.append(("Machine", "made up, as an example"))
    rows += [("GPU", card_line(card, bool(machine.report))) for card in diagnosis.situation.cards]
    pid = machine.environment.of_process
    if pid:
        rows.append(("Process", f"{pid}, with its variables and libraries"))
    rows += [*software_rows(diagnosis.situation), ("System", system_line(machine))]
    rows += [("Unread", line) for line in gap_lines(machine)]
    return [Paragraph(value, label=words(name.ljust(8), QUIET)) for name, value in rows]


def record_view(route: Route) -> Block:
    """Show what a route costs, and the evidence for it."""
    return [
        Paragraph(route.cost, 3, words("Cost: ", QUIET)),
        Paragraph(route.evidence, 3, words("Evidence: ", QUIET)),
    ]


def _route_view(route: Route, number: int) -> Block:
    name = words(f"{route.id}: ", STRONG) + words(route.title)
    block = [Paragraph(name, label=words(f"{number}. ")), *record_view(route)]
    block += commands(route.commands, 5, is_recipe=True)
    for variant in route.variants:
        block += [Paragraph(f"{variant.title}. {variant.evidence}", 3, words("Or: ", QUIET))]
        block += commands(variant.commands, 5, is_recipe=True)
    return block


def verbose_view(diagnosis: Diagnosis) -> Block:
    """Show the verdict, the machine, every finding and every route."""
    block = [*verdict_view(diagnosis), "", *_facts(diagnosis)]
    for finding in diagnosis.findings:
        block += ["", *finding_view(finding)]
    if diagnosis.routes:
        block += ["", styled("The routes by hand, best first")]
    for number, route in enumerate(diagnosis.routes, 1):
        block += ["", *_route_view(route, number)]
    return [*block, "", *next_view(diagnosis)]
