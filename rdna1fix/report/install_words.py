"""What `verify` and `status` say, as plain text and JSON: the post-reboot script has no rich."""

from rdna1fix import codec
from rdna1fix.diagnosis.standing import outlook
from rdna1fix.kernel.install.verify import Status, Verdict, Verification

FALLBACK_COMMAND = "rdna1fix fallback"
FREEZE_QUESTION = "This test froze the machine on the stock driver. Is your work saved?"

_STAYS = "It stays, and loads at each boot that follows a clean shutdown."
_VERDICTS: dict[Verdict, tuple[str, str]] = {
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
    """The headline, and what follows from it."""
    if result.dry_run and result.verdict == "failed":
        return "A check fails. This was a dry run.", "Without --dry-run the patch is rolled back."
    return _VERDICTS[result.verdict]


def offers_fallback(result: Verification) -> bool:
    """Whether the fallback's command follows the words."""
    return result.verdict == "failed" and not result.dry_run


def other_kernels(now: Status) -> list[str]:
    """A line for each installed kernel but the running one that we have dealt with."""
    return [
        f"{trial.release}: {outlook(trial)}"
        for trial in now.state.install.kernels
        if trial.release != now.kernel and now.state.kernel(trial.release)
    ]


def verify_json(result: Verification) -> dict[str, object]:
    """The object of `verify --json`."""
    return {
        "passed": result.passed,
        "verdict": result.verdict,
        "summary": verdict_words(result)[0],
        "checks": codec.to_json(result.checks),
        "user": result.tester.user,
        "python": result.tester.python,
        "baseline": result.baseline.result if result.baseline else None,
        "rolled_back": offers_fallback(result),
    }


def status_json(now: Status, recovered: bool, command: str | None) -> dict[str, object]:
    """The object of `status --json`."""
    return {
        "state": now.standing.phase,
        "summary": now.standing.headline,
        "reason": now.standing.reason,
        "command": command,
        "kernel": now.kernel,
        "patched": now.state.ours_running,
        "kernels": codec.to_json(now.state.install.kernels),
        "recovered": recovered,
    }
