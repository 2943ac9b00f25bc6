"""What the test found, and what that means."""

from typing import Literal

from rdna1fix.diagnosis.finding import Finding
from rdna1fix.frozen import frozen
from rdna1fix.smoke import rocm_workloads, workloads

Status = Literal["pass", "wrong", "error", "crash", "hang", "skipped"]

_CAPABILITIES = {"inference": "fp32 inference", "training": "training", "fp16": "fp16"}
_FAILURES = {"wrong": "is wrong", "error": "fails", "crash": "crashes", "hang": "hangs"}
MIOPEN_CASES = frozenset(case.name for case in workloads.CASES if case.uses_miopen)
_EXTRA_CASES = frozenset(case.name for case in workloads.CASES if not case.decides)


@frozen
class Timing:
    """The first call, which may compile; then later calls, whose spread is their deviation."""

    first_ms: float
    mean_ms: float
    spread_ms: float
    median_ms: float


@frozen
class Device:
    """What was tested, as its worker sees it. The CPU has no `index`, and `--rocm` no `torch`."""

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
    name: str
    title: str
    capability: str
    status: Status
    needed: bool = True
    optional: bool = False
    """It was skipped for want of a package that nobody has to install."""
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
        return self.status in _FAILURES

    @property
    def uses_miopen(self) -> bool:
        return self.name in MIOPEN_CASES

    @property
    def outcome(self) -> str:
        """A failure in a few words, such as `hangs in Conv2d at 44 pixels`."""
        return f"{_FAILURES[self.status]} in {self.title}"


@frozen
class Capability:
    """Whether one kind of work can be done. `works` is None where it was not fully tested."""

    name: str
    works: bool | None
    text: str
    needed: bool
    partly: bool = False
    """It `works` by the cases that decide, and another of its cases failed."""


@frozen
class Report:
    """A whole run. `device` is None if the worker never got as far as naming it."""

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
        """Whether the card computed anything, right or wrong. A copy can do without a kernel."""
        answered = (case.name for case in self.cases if case.status in ("pass", "wrong"))
        return any(not name.startswith((workloads.STARTUP, "queue", "copy-")) for name in answered)

    @property
    def passed(self) -> bool:
        return all(one.works for one in self.capabilities if one.needed)

    @property
    def failure(self) -> CaseResult | None:
        return next((case for case in self.cases if case.needed and case.failed), None)

    @property
    def failed_layer(self) -> str | None:
        """The lowest layer of ROCm in which a needed case failed."""
        failed = {case.layer for case in self.cases if case.needed and case.failed}
        return next((layer for layer in rocm_workloads.LAYERS if layer in failed), None)

    @property
    def lacks_a_library(self) -> bool:
        """Whether there is no verdict: no needed case failed, but one had no library to run on."""
        return bool(self.rocm) and not (self.passed or self.failure or self.card_lost)

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        return tuple(map(self._capability, workloads.NEEDS))

    @property
    def summary(self) -> str:
        """Such as `fp32 inference works; training fails in BatchNorm; fp16 was not tested`."""
        found = "; ".join(one.text for one in self.capabilities)
        if self.rocm:
            return f"{found} (only the ROCm libraries in {self.rocm} were tested)"
        return found

    @property
    def miopen_ms(self) -> float:
        """The summed median time of the needed cases that MIOpen takes part in."""
        timings = (case.timing for case in self.cases if case.needed and case.uses_miopen)
        return sum(timing.median_ms for timing in timings if timing)

    def _capability(self, name: str) -> Capability:
        subject = _CAPABILITIES[name]
        own = [case for case in self.cases if case.capability == name and not case.optional]
        cases = [case for case in own if case.name not in _EXTRA_CASES]
        passes = sum(case.status == "pass" for case in cases)
        works: bool | None = None
        if failure := next((case for case in cases if case.failed), None):
            works, verdict = False, failure.outcome
        elif cases and passes == len(cases):
            works, verdict = True, "works"
        else:
            verdict = "was tested only in part" if passes else "was not tested"
        flaws = [f"{c.title} {_FAILURES[c.status]}" for c in own if c.failed and works is not False]
        if flaws:
            subject = subject.split()[0]
            verdict = " and ".join(flaws) + (" (its other cases pass)" if works else "")
        text, needed = f"{subject} {verdict}", workloads.is_needed(name, self.need)
        return Capability(name, works, text, needed, bool(works and flaws))
