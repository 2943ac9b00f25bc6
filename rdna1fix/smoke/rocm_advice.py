"""Explain a failure of `smoke --rocm`, and give the next step. These rules are pure."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from rdna1fix.checks import Remedy
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.engine import diagnose
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.meanings import SYMPTOMS
from rdna1fix.faults import LogEvent
from rdna1fix.faults.catalogue import lines_showing
from rdna1fix.identity import QUEUE_SIZES
from rdna1fix.probes.machine import Machine
from rdna1fix.smoke.refusals import DIAGNOSE
from rdna1fix.smoke.results import CaseResult, Report
from rdna1fix.smoke.rocm_workloads import MIOPEN, ROCBLAS

SOURCE = "the smoke test"
BATCHNORM_HAS_NO_CURE = (
    "MIOpen cannot compile its kernel for BatchNorm in training on this card. No MIOpen setting "
    "fixes that, because the settings only choose among the kernels for convolutions."
)


def findings(machine: Machine, report: Report, events: Iterable[LogEvent]) -> tuple[Finding, ...]:
    """Return the known faults that the worker's messages show, each with advice for this test."""
    found = []
    for finding in diagnose(replace(machine, log_events=tuple(events), logs=1)).findings:
        quoted = [one.value for one in finding.evidence if one.source.startswith(SOURCE)]
        if quoted and finding.severity == "error" and finding.id not in SYMPTOMS:
            remedy = _remedy(finding, report)
            found.append(
                replace(
                    finding,
                    summary=finding.summary.replace("The log shows", "The test shows"),
                    evidence=tuple(Evidence(SOURCE, text) for text in quoted),
                    advice=remedy.text,
                    commands=remedy.commands,
                )
            )
    return tuple(found)


def _remedy(finding: Finding, report: Report) -> Remedy:
    """Return the remedy for a finding. `diagnose` would offer another PyTorch, which is no help."""
    if finding.id == queues.FINDING:
        install = f'sudo "$(command -v rdna1fix)" install --only {QUEUE_SIZES}'
        return Remedy(
            "ROCm 7.13 and older do not have this fault, nor do kernels before 6.12. "
            "The queue patch fixes it:",
            (f"{install} --rocm {shlex.quote(report.rocm)}",),
        )
    needs_a_program = any(line.startswith("rdna1fix f") for line in finding.commands)
    if needs_a_program:
        return next_step(report)
    return Remedy(finding.advice, finding.commands)


def is_incurable_batchnorm(case: CaseResult) -> bool:
    """Return whether BatchNorm's training kernel failed to compile because of its assembly code."""
    said = (case.detail, *case.last_words)
    return (
        case.name == "batchnorm-training"
        and bool(lines_showing(said, "miopen-compile-failed"))
        and any("inline asm" in line for line in said)
    )


def fallback_command(rocm: str, need: str) -> str:
    """Return the command that searches for MIOpen settings for this ROCm installation."""
    return shlex.join(["rdna1fix", "fallback", "--rocm", rocm, "--need", need])


def next_step(report: Report) -> Remedy:
    """Return the next step for the lowest layer that fails."""
    if report.failed_layer == ROCBLAS:
        audit = shlex.join(["rdna1fix", "audit", report.rocm])
        return Remedy("See whether these libraries have code for your card:", (audit,))
    if report.failed_layer != MIOPEN:
        return DIAGNOSE
    failures = [case for case in report.cases if case.failed and case.needed]
    if not any(map(is_incurable_batchnorm, failures)):
        search = fallback_command(report.rocm, report.need)
        return Remedy("Look for MIOpen settings that pass:", (search,))
    if any(case.capability == "inference" for case in failures):
        search = fallback_command(report.rocm, "inference")
        return Remedy(f"{BATCHNORM_HAS_NO_CURE} Look for settings that fix the rest:", (search,))
    return Remedy(f"{BATCHNORM_HAS_NO_CURE} Programs that do not train are not affected.")
