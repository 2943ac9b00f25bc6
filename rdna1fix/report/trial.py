"""Show the results of `verify`, and the state of the kernel patch."""

import shlex

from rdna1fix import codec
from rdna1fix.diagnosis.patch_status import outlook
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    STRONG,
    WARN,
    Block,
    Paragraph,
    checks_view,
    offer,
    styled,
)
from rdna1fix.trial.verify import TrialStatus, TrialVerdict, Verification

_PHASE_STYLES = {"kept": GOOD, "interrupted": BAD, "not-installed": STRONG, "rolled-back": STRONG}
_STAYS = "It stays, and loads at each boot that follows a clean shutdown."
_QUEUE_PATCH_UNTESTED = (
    "This does not show that the queue patch helps, because the stock driver may accept the queues "
    "of this ROCm too."
)
_VERDICTS: dict[TrialVerdict, tuple[str, str]] = {
    "fixed": (
        "Passed: the test that failed on the stock driver is right with the patch.",
        f"{_STAYS} One pass does not prove that the patch is the cause, so try your own work.",
    ),
    "harmless": (
        "Passed: the patch is harmless here.",
        f"The test passed on the stock driver too, so this shows no benefit. {_STAYS}",
    ),
    "passed": (
        "Passed, with the patch loaded.",
        f"This test never ran on the stock driver, so the patch may have changed nothing. {_STAYS}",
    ),
    "failed": (
        "Failed, so the patch was rolled back.",
        "Reboot for the stock driver. Then try the MIOpen-only fallback, which needs no kernel "
        "change, as your own user:",
    ),
    "untested": (
        "The harmless checks pass. This was a dry run, so there is no verdict.",
        "Without --dry-run the Conv2d test runs; a pass keeps the patch, a failure rolls it back.",
    ),
}


def verdict_words(result: Verification) -> tuple[str, str]:
    """Return the headline of a verification, and a sentence on what follows from it."""
    if result.dry_run and result.verdict == "failed":
        return "A check fails. This was a dry run.", "Without --dry-run the patch is rolled back."
    headline, consequence = _VERDICTS[result.verdict]
    if result.verdict == "passed" and result.baseline and result.tester.rocm:
        consequence = _STAYS  # the stock driver was tested, but its failure proves nothing
    if not result.tests_queue_patch:
        consequence = f"{_QUEUE_PATCH_UNTESTED} {consequence}"
    return headline, consequence


def offers_fallback(result: Verification) -> bool:
    """Return whether the patch was rolled back, so that `fallback` is the next step."""
    return result.verdict == "failed" and not result.dry_run


def verify_json(result: Verification) -> dict[str, object]:
    """Return the JSON of `verify`."""
    return {
        "passed": result.passed,
        "verdict": result.verdict,
        "summary": verdict_words(result)[0],
        "checks": codec.to_json(result.checks),
        "user": result.tester.user,
        "python": result.tester.python,
        "rocm": result.tester.rocm or None,
        "baseline": result.baseline.result if result.baseline else None,
        "rolled_back": offers_fallback(result),
    }


def status_json(now: TrialStatus, recovered: bool, command: str | None) -> dict[str, object]:
    """Return the keys of `status` that describe the kernel patch."""
    return {
        "state": now.patch.phase,
        "summary": now.patch.headline,
        "reason": now.patch.reason,
        "command": command,
        "kernel": now.kernel,
        "patched": now.ours_running,
        "kernels": codec.to_json(now.install.kernels),
        "recovered": recovered,
    }


def verify_view(result: Verification) -> Block:
    """Show the verdict, the checks and the next step."""
    headline, consequence = verdict_words(result)
    if result.passed:
        style = GOOD
    elif result.verdict == "failed":
        style = BAD
    else:
        style = STRONG
    fallback = []
    if offers_fallback(result):
        rocm = []
        if result.tester.rocm:
            rocm = ["--rocm", result.tester.rocm]
        fallback.append(shlex.join(["rdna1fix", "fallback", *rocm]))
    return [
        styled(headline, style),
        "",
        *checks_view(result.checks),
        "",
        *offer(consequence, *fallback),
    ]


def status_view(now: TrialStatus, command: str | None) -> Block:
    """Show the state of the kernel patch. `command` is the next one to run, if any."""
    patch, trial = now.patch, now.install.of(now.kernel)
    block: Block = [styled(patch.headline, _PHASE_STYLES.get(patch.phase, WARN))]
    if patch.reason:
        block.append(patch.reason)
    if trial and trial.checks and now.ours_running:
        block += ["", *checks_view(trial.checks)]
    if others := [Paragraph(f"{other.release}: {outlook(other)}", 2) for other in now.others]:
        block += ["", styled("Other kernels"), *others]
    if patch.advice:
        block += ["", *offer(patch.advice, *filter(None, [command]))]
    return block
