"""A diagnosis in plain sentences and in JSON."""

from collections.abc import Sequence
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

EXAMPLE = "rx5600xt"
_COMPLAINT_WORDS = {
    "no-avx": "a CPU without AVX",
    "out-of-memory": "memory that runs out",
    "wrong-output": "wrong output",
}
_GAP_WORDS = {"absent": "absent", "not-permitted": "not permitted", "unparsable": "unparsable"}


def counted(diagnosis: Diagnosis, severity: str) -> str:
    """Such as `2 warnings`; empty for none."""
    number = sum(finding.severity == severity for finding in diagnosis.findings)
    return f"{number} {severity}{'s' * (number > 1)}" if number else ""


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def _looked_at(machine: Machine) -> str:
    if machine.report:
        return "what the text says"
    torch = [f"PyTorch {machine.stack.torch.version}"] if machine.stack.torch else []
    logs = ["the log" + "s" * (machine.logs > 1)] if machine.logs else []
    return _listed(["the driver", "the variables", *torch, *logs])


def not_understood(diagnosis: Diagnosis) -> Finding | None:
    return next((one for one in diagnosis.findings if one.id == UNRECOGNISED), None)


def verdict(diagnosis: Diagnosis) -> str:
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
    warnings = counted(diagnosis, "warning")
    found = f"No error{f', but {warnings},' if warnings else ''} in {_looked_at(machine)}."
    if machine.report:
        return f"{found} That does not show that the card works."
    if machine.stack.torch is None and situation.repair in (None, "pytorch"):
        found += " No PyTorch was examined: name yours with --python."
    if situation.rdna1:
        return f"{found} Only a test on the card can show that it computes right."
    return f"No RDNA1 card here. {found}"


def open_question(diagnosis: Diagnosis) -> tuple[str, str] | None:
    """What a pasted text leaves open, and the command to ask for. None if nothing would help."""
    if not (unknown := questions.worth_asking(diagnosis)):
        return None
    what = _listed([one.subject for one in unknown])
    return f"The text does not tell {what}. The output of this would say more:", unknown[0].command


def program_line(situation: Situation) -> str:
    """Such as `ollama, on Windows`. It is empty where neither is known, or it is just Linux."""
    name = situation.program.name if situation.program else ""
    is_plain = situation.platform == "linux" and not (name and situation.machine.report)
    if situation.platform is None or is_plain:
        return name
    return f"{name or 'not named'}, on {PLATFORM_NAMES[situation.platform]}"


def stack_line(machine: Machine) -> str:
    stack = machine.stack
    missing = "PyTorch unknown" if machine.report else "no PyTorch found"
    torch = f"torch {stack.torch.version}" if stack.torch else missing
    runtime = f"ROCm runtime {stack.runtime_version or 'unknown, judged as the newest'}"
    python = [f"Python {stack.python_version}"] if stack.python_version else []
    return ", ".join([torch, *python, runtime])


def software_rows(situation: Situation) -> list[tuple[str, str]]:
    """The program, and the PyTorch stack unless it has no part in the case. Each has a label."""
    rows = [("Program", program_line(situation))] if program_line(situation) else []
    is_elsewhere = situation.platform not in ("linux", None) and situation.machine.report
    if situation.repair in (None, "pytorch") and not is_elsewhere:
        rows.append(("Stack", stack_line(situation.machine)))
    return rows


def system_line(machine: Machine) -> str:
    system, driver = machine.system, machine.driver
    parts = (
        system.distro_name and f"{system.distro_name}",
        system.kernel and f"Linux {system.kernel}",
        not machine.report
        and (f"{driver.flavour} driver" if driver.loaded else "amdgpu not loaded"),
        system.container and f"in {system.container}",
        system.wsl and "under WSL",
    )
    return ", ".join(part for part in parts if part) or "unknown"


def evidence_text(evidence: Evidence) -> str:
    """A variable as `NAME=value`, quoted where its ends would not show; a file as `path: value`."""
    if not evidence.source.isidentifier() or not evidence.source.isupper():
        return f"{evidence.source}: {evidence.value}"
    clear = evidence.value and evidence.value == evidence.value.strip()
    return f"{evidence.source}={evidence.value if clear else repr(evidence.value)}"


def gap_lines(machine: Machine) -> list[str]:
    return [
        f"{gap.path}: {_GAP_WORDS[gap.kind]}" + (f" ({gap.detail})" if gap.detail else "")
        for gap in machine.gaps
    ]


def _as_pasted(diagnosis: Diagnosis, document: dict[str, Any]) -> dict[str, object]:
    """With null for all that was only taken for granted, and with what to ask for."""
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
    return _as_pasted(diagnosis, document) if machine.report else document
