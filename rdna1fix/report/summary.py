"""Describe a diagnosis in plain sentences and in JSON."""

from typing import Any

from rdna1fix import codec
from rdna1fix.diagnosis import advice, questions
from rdna1fix.diagnosis.advice import PLATFORM_NAMES
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.faults.clues import UNRECOGNISED
from rdna1fix.identity import VERSION
from rdna1fix.probes.machine import Machine
from rdna1fix.report.gpus import card_json
from rdna1fix.report.layout import with_and

EXAMPLE = "rx5600xt"
_COMPLAINT_WORDS = {
    "no-avx": "a CPU without AVX",
    "out-of-memory": "memory that runs out",
    "wrong-output": "wrong output",
}
_GAP_WORDS = {"absent": "absent", "not-permitted": "not permitted", "unparsable": "unparsable"}


def counted(diagnosis: Diagnosis, severity: str) -> str:
    """Count the findings of one severity, as in `2 warnings`. Return "" if there are none."""
    number = sum(finding.severity == severity for finding in diagnosis.findings)
    if number == 0:
        return ""
    if number == 1:
        return f"1 {severity}"
    return f"{number} {severity}s"


def _looked_at(machine: Machine) -> str:
    if machine.report:
        return "what the text says"
    things = ["the driver", "the variables"]
    if machine.stack.torch:
        things.append(f"PyTorch {machine.stack.torch.version}")
    if machine.logs == 1:
        things.append("the log")
    elif machine.logs > 1:
        things.append("the logs")
    return with_and(things)


def not_understood(diagnosis: Diagnosis) -> Finding | None:
    """Return the finding that a log was not understood, if there is one."""
    return next((one for one in diagnosis.findings if one.id == UNRECOGNISED), None)


def verdict(diagnosis: Diagnosis) -> str:
    """Sum up the diagnosis. Without an error, say what was examined and what was not."""
    situation, machine = diagnosis.situation, diagnosis.situation.machine
    if diagnosis.fixed or not diagnosis.ok:
        return diagnosis.findings[0].summary
    if unknown := not_understood(diagnosis):
        return f"{unknown.summary} This is no all-clear."
    if machine.report and machine.report.complaint:
        trouble = _COMPLAINT_WORDS[machine.report.complaint]
        return f"The text has no error message that rdna1fix knows, but it speaks of {trouble}."
    if not situation.cards:
        if machine.report:
            return "The text names no AMD GPU and no error that rdna1fix knows."
        return "No AMD GPU here, so there is nothing to fix."
    if warnings := counted(diagnosis, "warning"):
        found = f"No error, but {warnings}, in {_looked_at(machine)}."
    else:
        found = f"No error in {_looked_at(machine)}."
    if machine.report:
        return f"{found} That does not show that the card works."
    if machine.stack.torch is None and situation.repair in (None, "pytorch"):
        found += " No PyTorch was examined: name yours with --python."
    if situation.rdna1:
        return f"{found} Only a test on the card can show that it computes right."
    return f"No RDNA1 card here. {found}"


def open_question(diagnosis: Diagnosis) -> tuple[str, str] | None:
    """Return what a pasted text leaves open, and the command whose output would tell.

    Return None if no answer would change the advice.
    """
    unknown = questions.worth_asking(diagnosis)
    if not unknown:
        return None
    what = with_and([one.subject for one in unknown])
    return f"The text does not tell {what}. The output of this would say more:", unknown[0].command


def program_line(situation: Situation) -> str:
    """Name the program and its platform, as in `ollama, on Windows`.

    Return "" if there is no program and the platform is Linux or unknown.
    """
    name = ""
    if situation.program:
        name = situation.program.name
    is_plain = situation.platform == "linux" and not (name and situation.machine.report)
    if situation.platform is None or is_plain:
        return name
    return f"{name or 'not named'}, on {PLATFORM_NAMES[situation.platform]}"


def stack_line(machine: Machine) -> str:
    """Name the versions of PyTorch, Python and the ROCm runtime."""
    stack = machine.stack
    if stack.torch:
        parts = [f"torch {stack.torch.version}"]
    elif machine.report:
        parts = ["PyTorch unknown"]
    else:
        parts = ["no PyTorch"]
    if stack.python_version:
        parts.append(f"Python {stack.python_version}")
    parts.append(f"ROCm runtime {stack.runtime_version or 'unknown, judged as the newest'}")
    return ", ".join(parts)


def software_rows(situation: Situation) -> list[tuple[str, str]]:
    """Return labelled rows for the program, and for PyTorch if it matters here."""
    rows = []
    if program_line(situation):
        rows.append(("Program", program_line(situation)))
    is_elsewhere = situation.platform not in ("linux", None) and situation.machine.report
    if situation.repair in (None, "pytorch") and not is_elsewhere:
        rows.append(("Stack", stack_line(situation.machine)))
    return rows


def system_line(machine: Machine) -> str:
    """Name the distribution, the kernel and the driver, as far as they are known."""
    system, driver = machine.system, machine.driver
    parts = []
    if system.distro_name:
        parts.append(system.distro_name)
    if system.kernel:
        parts.append(f"Linux {system.kernel}")
    if not machine.report:
        parts.append(f"{driver.flavour} driver" if driver.loaded else "amdgpu not loaded")
    if system.container:
        parts.append(f"in {system.container}")
    if system.wsl:
        parts.append("under WSL")
    return ", ".join(parts) or "unknown"


def evidence_text(evidence: Evidence) -> str:
    """Write a variable as `NAME=value`, and other evidence as `source: value`."""
    if not evidence.source.isidentifier() or not evidence.source.isupper():
        return f"{evidence.source}: {evidence.value}"
    if not evidence.value or evidence.value != evidence.value.strip():
        return f"{evidence.source}={evidence.value!r}"  # the quotes show where it ends
    return f"{evidence.source}={evidence.value}"


def gap_lines(machine: Machine) -> list[str]:
    """Return a line for each thing that could not be read."""
    lines = []
    for gap in machine.gaps:
        line = f"{gap.path}: {_GAP_WORDS[gap.kind]}"
        if gap.detail:
            line += f" ({gap.detail})"
        lines.append(line)
    return lines


def _as_pasted(diagnosis: Diagnosis, document: dict[str, Any]) -> dict[str, object]:
    """Set to null what the pasted text did not say, and add what to ask for."""
    for gpu in document["gpus"]:
        gpu.update(node_id=None, hip_index=None)
    report = diagnosis.situation.machine.report
    if report and not any(gpu.units for gpu in report.gpus):
        for gpu in document["gpus"]:
            gpu.update(compute_units=None)
    unknown = list(questions.unknowns(diagnosis.situation))
    return document | {
        "system": document["system"] | dict(wsl=None, immutable=None),
        "driver": dict.fromkeys(document["driver"]),
        "unknown": [one.subject for one in unknown],
        "ask": unknown[0].command,
    }


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, object]:
    """Return the JSON of `diagnose`."""
    situation, machine = diagnosis.situation, diagnosis.situation.machine
    has_text = bool(machine.report or situation.program)
    document = {
        "version": VERSION,
        "ok": diagnosis.ok,
        "verdict": verdict(diagnosis),
        "fixed": diagnosis.fixed is not None,
        "made_up": machine.made_up,
        "gpus": [card_json(card) for card in diagnosis.situation.cards],
        "findings": codec.to_json(diagnosis.findings),
        "routes": codec.to_json(diagnosis.routes),
        "program": situation.program.id if situation.program else None,
        "platform": situation.platform,
        "cannot_repair": advice.limit(situation) or None,
        "answers": [answer.text for answer in advice.answers(diagnosis)] if has_text else [],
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
    if machine.report:
        return _as_pasted(diagnosis, document)
    return document
