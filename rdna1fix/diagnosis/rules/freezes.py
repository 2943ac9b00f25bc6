"""Check whether the machine froze or crashed during a smoke test."""

from collections.abc import Iterator

from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.logs.past_tests import Freeze


def _evidence(freeze: Freeze) -> Evidence:
    mark = freeze.mark
    settings = [f"{n}={v}" for n, v in mark.variables.items() if not n.endswith(("_PATH", "_DIR"))]
    under = " ".join(settings) or "no ROCm variables"
    if mark.setup:
        under = f"the profile {mark.setup}"
    return Evidence(freeze.path, f"{mark.case} began at {mark.started}, with {under}")


def smoke_froze(situation: Situation) -> Iterator[Finding]:
    """Warn of smoke cases that began in another boot and never ended."""
    if freezes := situation.machine.freezes:
        what = "The machine went down"
        if not freezes[0].certain:
            what += ", or rdna1fix was killed,"
        yield Finding(
            "smoke-froze",
            f"{what} during the smoke test, in the case {freezes[0].mark.case}.",
            tuple(map(_evidence, freezes)),
            "That combination is not run again without --retry. Look for one that works.",
            ("rdna1fix fallback",),
            severity="warning",
        )
