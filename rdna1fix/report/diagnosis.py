"""The terminal and JSON views of a diagnosis."""

from rdna1fix import codec
from rdna1fix.diagnosis.engine import BLOCKERS, Diagnosis
from rdna1fix.diagnosis.finding import BASIS_WORDS, Evidence, Finding
from rdna1fix.diagnosis.routes import VULKAN
from rdna1fix.identity import VERSION
from rdna1fix.probes.machine import Machine
from rdna1fix.report.gpus import card_json, card_line
from rdna1fix.report.layout import BAD, GOOD, QUIET, STRONG, WARN, Block, Paragraph, commands, words
from rdna1fix.report.routes import routes_view

_STYLES = {"error": BAD, "warning": WARN, "info": QUIET}
_GAP_WORDS = {"absent": "absent", "not-permitted": "not permitted", "unparsable": "unparsable"}
_FIX = "rdna1fix fix"
_BRIEF = 3  # pieces of evidence, and gaps, in the short view


def _count(diagnosis: Diagnosis, severity: str) -> str:
    number = sum(finding.severity == severity for finding in diagnosis.findings)
    return f"{number} {severity}{'s' * (number > 1)}" if number else ""


def verdict(diagnosis: Diagnosis) -> str:
    """The whole diagnosis in a sentence or two."""
    situation = diagnosis.situation
    if not diagnosis.ok:
        return diagnosis.findings[0].summary
    warnings = _count(diagnosis, "warning")
    found = f"No errors, {warnings}." if warnings else "No fault found."
    if situation.rdna1:
        return f"{found} Only a test on the card can show that it computes right."
    if situation.cards:
        return f"No RDNA1 card here. {found}"
    return "No AMD GPU here, so there is nothing to fix."


def next_step(diagnosis: Diagnosis) -> tuple[str, str]:
    """The one command to run next, and what it does. The command is empty if there is none."""
    first, situation = next(iter(diagnosis.findings), None), diagnosis.situation
    mendable = situation.rdna1 and diagnosis.routes[0].id != VULKAN
    if first and not diagnosis.ok:
        if mendable and first.id not in BLOCKERS:
            return _FIX, "tries the ways out below, and asks before each"
        return "", f"Mend {first.id} as shown below, then diagnose again."
    if situation.rdna1:
        return "rdna1fix smoke", "checks Conv2d on the card against the CPU"
    return "rdna1fix diagnose --example rx5600xt", "shows a made-up RX 5600 XT"


def stack_line(machine: Machine) -> str:
    """The software in one line."""
    stack = machine.stack
    torch = f"torch {stack.torch.version}" if stack.torch else "no PyTorch found"
    runtime = f"ROCm runtime {stack.runtime_version or 'unknown, judged as the newest'}"
    python = [f"Python {stack.python_version}"] if stack.python_version else []
    return ", ".join([torch, *python, runtime])


def system_line(machine: Machine) -> str:
    """The system in one line."""
    system, driver = machine.system, machine.driver
    parts = (
        system.distro_name and f"{system.distro_name}",
        system.kernel and f"Linux {system.kernel}",
        f"{driver.flavour} driver" if driver.loaded else "amdgpu not loaded",
        system.container and f"in {system.container}",
        system.wsl and "under WSL",
    )
    return ", ".join(part for part in parts if part)


def evidence_text(evidence: Evidence) -> str:
    """A variable as `NAME=value`, quoted where its ends would not show; a file as `path: value`."""
    if not evidence.source.isidentifier() or not evidence.source.isupper():
        return f"{evidence.source}: {evidence.value}"
    clear = evidence.value and evidence.value == evidence.value.strip()
    return f"{evidence.source}={evidence.value if clear else repr(evidence.value)}"


def gap_lines(machine: Machine) -> list[str]:
    """What could not be read."""
    return [
        f"{gap.path}: {_GAP_WORDS[gap.kind]}" + (f" ({gap.detail})" if gap.detail else "")
        for gap in machine.gaps
    ]


def _some(lines: list[str], verbose: bool) -> list[str]:
    more = len(lines) - _BRIEF
    return lines if verbose or more <= 1 else [*lines[:_BRIEF], f"and {more} more (--verbose)"]


def finding_view(finding: Finding, verbose: bool = False, summary: bool = True) -> Block:
    """One finding, with its evidence, its standing and its remedy."""
    heading = words(f"{finding.severity} ", _STYLES[finding.severity]) + words(finding.id, STRONG)
    block: Block = [Paragraph(heading + words(f" ({BASIS_WORDS[finding.basis]})", QUIET))]
    block += [Paragraph(finding.summary, 2)] if summary else []
    seen = _some([evidence_text(evidence) for evidence in finding.evidence], verbose)
    block += [Paragraph(words(line, QUIET), 2, words("- ", QUIET)) for line in seen]
    block += [Paragraph(finding.advice, 2)] if finding.advice else []
    return block + commands(finding.commands)


def verdict_view(diagnosis: Diagnosis) -> Block:
    """The verdict alone."""
    style = BAD if not diagnosis.ok else WARN if _count(diagnosis, "warning") else GOOD
    return [Paragraph(words(verdict(diagnosis), f"{STRONG} {style}"))]


def _facts(diagnosis: Diagnosis, verbose: bool) -> Block:
    machine = diagnosis.situation.machine
    rows = [("Machine", "made up, as an example")] if machine.made_up else []
    rows += [("GPU", card_line(card)) for card in diagnosis.situation.cards]
    rows += [("Stack", stack_line(machine))]
    rows += [("System", system_line(machine))] if verbose else []
    rows += [("Unread", line) for line in _some(gap_lines(machine), verbose)]
    return [Paragraph(value, label=words(name.ljust(8), QUIET)) for name, value in rows]


def diagnosis_view(diagnosis: Diagnosis, verbose: bool = False) -> Block:
    """The verdict and the next step; then the GPUs, the findings and the routes."""
    command, purpose = next_step(diagnosis)
    step = words(command, "bold cyan") + words(f"  ({purpose})" if command else purpose)
    block = [*verdict_view(diagnosis), Paragraph(step, label=words("Next: "))]
    if not diagnosis.situation.cards and len(diagnosis.findings) == 1 and not verbose:
        wsl = diagnosis.situation.machine.system.wsl
        return [*block, Paragraph(diagnosis.findings[0].summary)] if wsl else block
    block += ["", *_facts(diagnosis, verbose)]
    for finding in diagnosis.findings:
        block += ["", *finding_view(finding, verbose, finding.summary != verdict(diagnosis))]
    if diagnosis.routes:
        block += ["", *routes_view(diagnosis.routes, verbose, needed=command == _FIX)]
    if not verbose:
        more = "--verbose spells out every route. " * bool(diagnosis.routes)
        block += ["", Paragraph(words(f"{more}`rdna1fix explain ID` explains a finding.", QUIET))]
    return block


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, object]:
    """The report for scripts."""
    machine = diagnosis.situation.machine
    return {
        "version": VERSION,
        "ok": diagnosis.ok,
        "verdict": verdict(diagnosis),
        "made_up": machine.made_up,
        "gpus": [card_json(card) for card in diagnosis.situation.cards],
        "findings": codec.to_json(diagnosis.findings),
        "routes": codec.to_json(diagnosis.routes),
        "system": codec.to_json(machine.system),
        "driver": codec.to_json(machine.driver),
        "stack": {
            "python": machine.stack.python,
            "python_version": machine.stack.python_version,
            "torch": machine.stack.torch.version if machine.stack.torch else None,
            "built_with_rocm": machine.stack.built_with,
            "runtime_version": machine.stack.runtime_version,
            "runtime_path": machine.stack.runtime_path,
        },
        "gaps": codec.to_json(machine.gaps),
    }
