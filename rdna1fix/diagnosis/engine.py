"""Apply every rule, and put the findings in order."""

import importlib
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import get_args

from rdna1fix.diagnosis import pasted, rules
from rdna1fix.diagnosis.finding import Finding, Severity
from rdna1fix.diagnosis.meanings import SYMPTOMS
from rdna1fix.diagnosis.routes import Route, rank_routes
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.diagnosis.tailoring import tailored
from rdna1fix.frozen import frozen
from rdna1fix.probes.machine import Machine

Rule = Callable[[Situation], Iterable[Finding]]

FIXED = "fixed"
#: These keep ROCm from reaching the card with any PyTorch. The lowest layer comes first.
BLOCKERS = (
    "driver-blacklisted",
    "module-key-rejected",
    "driver-not-loaded",
    "pcie-atomics",
    "kfd-rejected-gpu",
    "kfd-missing",
    "kfd-permission",
)
# Within a severity, causes come before symptoms. Other ids follow, by name.
_ORDER = (
    *BLOCKERS,
    "override-invalid",
    "override-unknown-target",
    "gpu-hidden",
    "isa-mismatch",
    "override-wrong-gpu",
    "queue-size-mismatch",
    "memory-model-mismatch",
    "torch-not-rocm",
    "exec-stack",
    "numpy-abi",
    "needs-nvidia",
    "igpu-visible",
    "kernels-missing",
    "tensile-missing",
    "out-of-memory",
)


@frozen
class Diagnosis:
    """What is wrong, most important first, and the routes, best first."""

    situation: Situation
    findings: tuple[Finding, ...]
    routes: tuple[Route, ...]

    @property
    def fixed(self) -> Finding | None:
        """The finding that says that the program is already fixed, if it comes first."""
        if self.findings and self.findings[0].id == FIXED:
            return self.findings[0]
        return None

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)


def _all_rules() -> list[Rule]:
    """Return the public functions of all the modules in rules/.

    The rules about logs come last, because among equally severe findings of one id, the first
    gives the words and the commands.
    """
    files = sorted(os.listdir(rules.__path__[0]), key=lambda name: (name == "logs.py", name))
    found = []
    for file in files:
        if file.startswith("_") or not file.endswith(".py"):
            continue
        module = importlib.import_module(f"{rules.__name__}.{file.removesuffix('.py')}")
        for name, value in vars(module).items():
            is_defined_there = getattr(value, "__module__", "") == module.__name__
            if is_defined_there and not name.startswith("_"):
                found.append(value)
    return found


def _importance(finding: Finding) -> tuple[int, int, str]:
    place = _ORDER.index(finding.id) if finding.id in _ORDER else len(_ORDER)
    if finding.id in SYMPTOMS:
        place += 1
    return get_args(Severity).index(finding.severity), place, finding.id


def _merged(findings: list[Finding]) -> list[Finding]:
    """Return one finding for each id: the most severe one, with the evidence of all."""
    by_id: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=_importance):
        by_id.setdefault(finding.id, []).append(finding)
    return [
        replace(same[0], evidence=tuple(dict.fromkeys(e for one in same for e in one.evidence)))
        for same in by_id.values()
    ]


def _judged(situation: Situation) -> Diagnosis:
    findings = _merged(
        [tailored(one, situation) for rule in _all_rules() for one in rule(situation)]
    )
    return Diagnosis(situation, tuple(findings), rank_routes(situation))


def diagnose(machine: Machine) -> Diagnosis:
    """Judge the facts. This reads nothing more of the machine and changes nothing."""
    if not machine.report:
        return _judged(assess(machine))
    found = _judged(pasted.assess_report(machine))
    quoted = (pasted.quoting(found.situation.machine, finding) for finding in found.findings)
    return replace(found, findings=tuple(quoted))
