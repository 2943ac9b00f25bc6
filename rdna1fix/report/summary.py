"""A diagnosis in plain sentences and in JSON."""

from collections.abc import Sequence
from typing import Any

from rdna1fix import codec
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.engine import BLOCKERS, Diagnosis
from rdna1fix.diagnosis.evidence import fix_command
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.meanings import FIX_OLLAMA, NOT_FOR_FIX, is_of_ollama
from rdna1fix.diagnosis.routes import VULKAN
from rdna1fix.faults.clues import UNRECOGNISED
from rdna1fix.identity import VERSION
from rdna1fix.probes.machine import Machine
from rdna1fix.report.gpus import card_json

EXAMPLE = "rx5600xt"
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
    if not situation.cards:
        if machine.report:
            return "The text names no AMD GPU and no error that rdna1fix knows, so it says nothing."
        return "No AMD GPU here, so there is nothing to fix."
    warnings = counted(diagnosis, "warning")
    found = f"No error{f', but {warnings},' if warnings else ''} in {_looked_at(machine)}."
    if machine.report:
        return f"{found} That does not show that the card works."
    if machine.stack.torch is None:
        found += " No PyTorch was examined: name yours with --python."
    if situation.rdna1:
        return f"{found} Only a test on the card can show that it computes right."
    return f"No RDNA1 card here. {found}"


def _unknowns(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    from rdna1fix.diagnosis.pasted import unknowns

    return list(unknowns(diagnosis.situation))


def open_question(diagnosis: Diagnosis) -> tuple[str, str]:
    """What a pasted text leaves open, and the one command to ask for."""
    unknown = _unknowns(diagnosis)
    what = _listed([subject for subject, _ in unknown[:-1] or unknown])
    return f"The text does not tell {what}. The output of this would say more:", unknown[0][1]


def is_for_fix(diagnosis: Diagnosis) -> bool:
    """Whether one of the routes is what it takes."""
    situation, ids = diagnosis.situation, [finding.id for finding in diagnosis.findings]
    if diagnosis.fixed or not situation.rdna1:
        return False
    if not diagnosis.ok:
        return ids[0] not in (*BLOCKERS, *NOT_FOR_FIX)
    return queues.FINDING in ids and diagnosis.routes[0].id != VULKAN and UNRECOGNISED not in ids


def next_step(diagnosis: Diagnosis) -> tuple[str, str]:
    """What to do next, and the one command that does it or begins it."""
    situation = diagnosis.situation
    if diagnosis.fixed:
        return diagnosis.fixed.advice, diagnosis.fixed.commands[0]
    if is_for_fix(diagnosis):
        if diagnosis.routes[0].id == VULKAN or is_of_ollama(diagnosis.findings[0]):
            return "Have ollama or llama.cpp take the card by Vulkan.", FIX_OLLAMA
        if situation.machine.made_up:
            return "See what would be tried.", f"rdna1fix fix --dry-run --example {EXAMPLE}"
        said = "Try the ways out, best first. It asks before each step."
        if not situation.machine.project:
            said += " Add `-- python train.py`, or whatever you start, to go on until that runs."
        return said, fix_command(situation)
    if cause := not_understood(diagnosis) if diagnosis.ok else diagnosis.findings[0]:
        first, *others = cause.commands or (f"rdna1fix explain {cause.id}",)
        return cause.advice + f" (1 of {len(others) + 1} commands)" * bool(others), first
    if situation.rdna1:
        return "Test the card against the CPU.", "rdna1fix smoke"
    return "See a made-up RX 5600 XT.", f"rdna1fix diagnose --example {EXAMPLE}"


def stack_line(machine: Machine) -> str:
    stack = machine.stack
    missing = "PyTorch unknown" if machine.report else "no PyTorch found"
    torch = f"torch {stack.torch.version}" if stack.torch else missing
    runtime = f"ROCm runtime {stack.runtime_version or 'unknown, judged as the newest'}"
    python = [f"Python {stack.python_version}"] if stack.python_version else []
    return ", ".join([torch, *python, runtime])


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
    unknown = _unknowns(diagnosis)
    return document | {
        "system": document["system"] | dict(wsl=None, immutable=None),
        "driver": dict.fromkeys(document["driver"]),
        "unknown": [subject for subject, _ in unknown],
        "ask": unknown[0][1],
    }


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, object]:
    machine = diagnosis.situation.machine
    document = {
        "version": VERSION,
        "ok": diagnosis.ok,
        "verdict": verdict(diagnosis),
        "fixed": diagnosis.fixed is not None,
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
    return _as_pasted(diagnosis, document) if machine.report else document
