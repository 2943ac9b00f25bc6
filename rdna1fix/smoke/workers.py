"""Describe the two workers, for PyTorch and for ROCm's own libraries, and how to start each."""

import os
from pathlib import Path

from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.probes.software import rocm_libraries
from rdna1fix.profiles.setups import Setup
from rdna1fix.smoke import rocm_workloads, workloads
from rdna1fix.smoke.plan import SmokePlan
from rdna1fix.smoke.results import CaseResult

#: The names that the ROCm worker has for the libraries.
LIBRARY_NAMES = {
    rocm_libraries.HIP: "HIP",
    rocm_libraries.ROCBLAS: rocm_workloads.ROCBLAS,
    rocm_libraries.MIOPEN: rocm_workloads.MIOPEN,
}


@frozen
class Worker:
    """A worker's files and cases."""

    files: tuple[Path, ...]
    """The script, then the files that it imports."""
    cases: tuple[CaseResult, ...]
    """Its cases, not yet run. Those that never decide the verdict are not `needed`."""
    probe: str
    """The case by which a fresh worker shows that the card answers again."""
    first_steps: tuple[str, ...]
    """If one of these cases fails, no other can run."""


def _files(*names: str) -> tuple[Path, ...]:
    return tuple(Path(__file__).with_name(f"{name}.py") for name in names)


PYTORCH = Worker(
    files=_files("worker", "workloads"),
    cases=(
        CaseResult(workloads.STARTUP, "start-up", "inference", "skipped"),
        *(CaseResult(c.name, c.title, c.capability, "skipped", c.decides) for c in workloads.CASES),
    ),
    probe="elementwise",
    first_steps=(workloads.STARTUP,),
)
ROCM = Worker(
    files=_files("rocm_worker", "rocm_workloads", "rocm_calls", "rocm_reference") + PYTORCH.files,
    cases=(
        CaseResult(
            workloads.STARTUP, "start-up", "inference", "skipped", layer=rocm_workloads.RUNTIME
        ),
        *(
            CaseResult(c.name, c.title, c.capability, "skipped", layer=c.layer)
            for c in rocm_workloads.CASES
        ),
    ),
    probe="fill",
    first_steps=(workloads.STARTUP, "queue"),
)


def worker_for(setup: Setup) -> Worker:
    """Return the worker that tests this set-up."""
    return ROCM if setup.rocm else PYTORCH


def missing_libraries(installation: str) -> list[str]:
    """Return the libraries that a whole test needs and this ROCm installation does not have."""
    found = rocm_libraries.libraries_of(installation)
    return [name for file, name in LIBRARY_NAMES.items() if file not in found]


def arguments(plan: SmokePlan) -> list[str]:
    """Return the arguments that tell a worker which GPU and which libraries to use."""
    words = _library_arguments(plan.setup.rocm) if plan.setup.rocm else []
    if plan.options.device is not None:
        return [*words, "--device", str(plan.options.device)]
    if plan.expected:
        words += ["--expect", *map(str, plan.expected)]
    if plan.slot:
        words += ["--slot", plan.slot]
    return words


def _library_arguments(installation: str) -> list[str]:
    found = rocm_libraries.libraries_of(installation)
    if rocm_libraries.HIP not in found:
        raise Refused(f"ROCm is no longer in {installation}.", "Name its new place with --rocm.")
    words = []
    for file, name in LIBRARY_NAMES.items():
        if file in found:
            words += ["--library", name, found[file]]
    return words


def environment(plan: SmokePlan) -> dict[str, str]:
    """Return a worker's variables. The libraries under test must not load another ROCm's."""
    env = plan.setup.environment(plan.env)
    if plan.setup.rocm:
        folders = [*rocm_libraries.folders_of(plan.setup.rocm), env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return env
