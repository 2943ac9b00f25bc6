"""Define the results of the smoke test, and sum them up."""

from typing import Literal

from rdna1fix.diagnosis.finding import Finding
from rdna1fix.frozen import frozen
from rdna1fix.smoke import rocm_workloads, workloads

CaseStatus = Literal["pass", "wrong", "error", "crash", "hang", "skipped"]

_CAPABILITIES = {"inference": "fp32 inference", "training": "training", "fp16": "fp16"}
_FAILURES = {"wrong": "is wrong", "error": "fails", "crash": "crashes", "hang": "hangs"}
MIOPEN_CASES = frozenset(case.name for case in workloads.CASES if case.uses_miopen)
_EXTRA_CASES = frozenset(case.name for case in workloads.CASES if not case.decides)


@frozen
class Timing:
    """The times of a case. The first call may compile, so the rest cover only later calls.

    `spread_ms` is their standard deviation.
    """

    first_ms: float
    mean_ms: float
    spread_ms: float
    median_ms: float


@frozen
class Device:
    """The device as the worker sees it. The CPU has no `index`, and `--rocm` has no `torch`."""

    name: str
    torch: str
    hip: str | None = None
    miopen: bool = True
    index: int | None = None
    gfx: str | None = None
    pci_slot: str | None = None
    free_memory: int | None = None
    kind: str = "cuda"
    """The type of device that its tensors say they are on."""


@frozen
class CaseResult:
    """The result of one case. A case that has not run yet is "skipped"."""

    name: str
    title: str
    capability: str
    status: CaseStatus
    needed: bool = True
    optional: bool = False
    """It was skipped because an optional package is missing."""
    detail: str = ""
    timing: Timing | None = None
    cpu_timing: Timing | None = None
    tolerance_used: float | None = None
    """The worst element's error, as a share of that allowed."""
    last_words: tuple[str, ...] = ()
    kernel_messages: tuple[str, ...] = ()
    layer: str = ""
    """The layer of ROCm that it tests. PyTorch's cases have none."""

    @property
    def failed(self) -> bool:
        """Return whether the case was wrong, raised an error, crashed or hung."""
        return self.status in _FAILURES

    @property
    def uses_miopen(self) -> bool:
        """Return whether MIOpen takes part in the case."""
        return self.name in MIOPEN_CASES

    @property
    def outcome(self) -> str:
        """Describe a failure in a few words, such as `hangs in Conv2d at 44 pixels`."""
        return f"{_FAILURES[self.status]} in {self.title}"


@frozen
class Capability:
    """The result for one kind of work. `works` is None if it was not fully tested."""

    name: str
    works: bool | None
    text: str
    needed: bool
    partly: bool = False
    """The cases that decide the verdict passed, but an extra case failed."""


@frozen
class Report:
    """The result of a whole test. `device` is None if the worker never named it."""

    need: str
    cases: tuple[CaseResult, ...]
    python: str = ""
    device: Device | None = None
    self_test: bool = False
    """It ran on the CPU, and so says nothing of any card."""
    card_lost: str = ""
    """Why no more work may be given to the card in this boot, if that is so."""
    findings: tuple[Finding, ...] = ()
    """The known faults that the failure shows."""
    rocm: str = ""
    """The folder of the ROCm libraries that were tested in place of PyTorch."""

    @property
    def ran_a_kernel(self) -> bool:
        """Return whether the card computed anything, right or wrong.

        A copy can do without a kernel.
        """
        answered = (case.name for case in self.cases if case.status in ("pass", "wrong"))
        return any(not name.startswith((workloads.STARTUP, "queue", "copy-")) for name in answered)

    @property
    def passed(self) -> bool:
        """Return whether every kind of work that is needed works."""
        return all(one.works for one in self.capabilities if one.needed)

    @property
    def failure(self) -> CaseResult | None:
        """Return the first needed case that failed, or None."""
        return next((case for case in self.cases if case.needed and case.failed), None)

    @property
    def failed_layer(self) -> str | None:
        """Return the lowest layer of ROCm in which a needed case failed."""
        failed = {case.layer for case in self.cases if case.needed and case.failed}
        return next((layer for layer in rocm_workloads.LAYERS if layer in failed), None)

    @property
    def lacks_a_library(self) -> bool:
        """Return whether a missing library left the test without a verdict."""
        return bool(self.rocm) and not (self.passed or self.failure or self.card_lost)

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        """Return the result for each kind of work: inference, training and fp16."""
        return tuple(map(self._capability, workloads.NEEDS))

    @property
    def summary(self) -> str:
        """Sum up the test, as in `fp32 inference works; training hangs in Conv2d; fp16 works`."""
        found = "; ".join(one.text for one in self.capabilities)
        if self.rocm:
            return f"{found} (only the ROCm libraries in {self.rocm} were tested)"
        return found

    @property
    def miopen_ms(self) -> float:
        """Return the summed median time of the needed cases that MIOpen takes part in."""
        timings = (case.timing for case in self.cases if case.needed and case.uses_miopen)
        return sum(timing.median_ms for timing in timings if timing)

    def _capability(self, name: str) -> Capability:
        label = _CAPABILITIES[name]
        needed = workloads.is_needed(name, self.need)
        cases = [case for case in self.cases if case.capability == name and not case.optional]
        deciding = [case for case in cases if case.name not in _EXTRA_CASES]
        for case in deciding:
            if case.failed:
                return Capability(name, False, f"{label} {case.outcome}", needed)

        passed = [case for case in deciding if case.status == "pass"]
        all_passed = bool(deciding) and len(passed) == len(deciding)
        extra_failures = [f"{case.title} {_FAILURES[case.status]}" for case in cases if case.failed]
        if extra_failures:
            text = f"{label.split()[0]} {' and '.join(extra_failures)}"
            if all_passed:
                return Capability(name, True, f"{text} (its other cases pass)", needed, partly=True)
            return Capability(name, None, text, needed)
        if all_passed:
            return Capability(name, True, f"{label} works", needed)
        if passed:
            return Capability(name, None, f"{label} was tested only in part", needed)
        return Capability(name, None, f"{label} was not tested", needed)
