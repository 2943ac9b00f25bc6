"""Choose what `fix` does next, from what it has tried. This is pure: it reads nothing."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from rdna1fix.fix.attempts import TESTED, Attempt, FixEnding
from rdna1fix.fix.steps import Step
from rdna1fix.frozen import frozen
from rdna1fix.identity import QUEUE_SIZES


@frozen
class Choice:
    """The next step, or None if no step is left.

    `skipped` has the steps that were passed over before it, each with the reason.
    """

    step: Step | None
    is_on_trial: bool = False
    skipped: tuple[tuple[Step, str], ...] = ()


def _steps_left(steps: Sequence[Step], earlier: Sequence[Attempt]) -> list[Step]:
    """Return the steps that an earlier run has not taken.

    After a reboot the patch comes first, with the set-up that it was installed for.
    """
    waiting = {one.step: one.setup for one in earlier if one.outcome == "waiting" and one.setup}
    on_trial = [replace(step, setup=waiting[step.id]) for step in steps if step.id in waiting]

    def was_taken(step: Step) -> bool:
        same = [one for one in earlier if one.step == step.id]
        if same and waiting:
            return True
        return any(_tests_the_same(one, step) for one in same)

    return [*on_trial, *(step for step in steps if not was_taken(step))]


def _tests_the_same(attempt: Attempt, step: Step) -> bool:
    return attempt.setup is not None and attempt.setup.pytorch == step.setup.pytorch


def _why_skip(step: Step, attempts: Sequence[Attempt], is_installed: bool) -> str:
    """Return the reason to skip this step, or "" to take it.

    The result of a test on the card counts for more than a prediction.
    """
    if not (is_installed or step.installs):
        return "its PyTorch was not installed"
    if step.if_refused and not any(attempt.queue_refused for attempt in attempts):
        return "no test has shown that the kernel refuses the queue"
    if step.method != "patch":
        return ""
    refused = {one.queue_refused for one in attempts if _tests_the_same(one, step)}
    if step.patch == QUEUE_SIZES:
        if False in refused:
            return "the kernel accepts this PyTorch's queue"
        return ""
    if True in refused:
        return "the kernel refuses this PyTorch's queue, which this patch does not change"
    if any(attempt.program_failed for attempt in attempts):
        return "the card passed the smoke test without it"
    return ""


def choose(
    steps: Sequence[Step],
    earlier: Sequence[Attempt],
    now: Sequence[Attempt],
    installed: Collection[str],
) -> Choice:
    """Choose the next step.

    `earlier` are the attempts of an unfinished run, and `now` are those of this run. `installed`
    are the ids of the steps whose PyTorch is installed.
    """
    left = _steps_left(steps, earlier)
    if now:
        last_taken = [step.id for step in left].index(now[-1].step)
        left = left[last_taken + 1 :]
    on_trial = {one.step for one in earlier if one.outcome == "waiting"}
    attempts = [*(one for one in earlier if one.outcome != "waiting"), *now]
    skipped: list[tuple[Step, str]] = []
    for step in left:
        if step.id in on_trial:
            return Choice(step, is_on_trial=True, skipped=tuple(skipped))
        reason = _why_skip(step, attempts, step.id in installed)
        if not reason:
            return Choice(step, skipped=tuple(skipped))
        skipped.append((step, reason))
    return Choice(None, skipped=tuple(skipped))


def ending_after(attempt: Attempt) -> FixEnding | None:
    """Return how the run ends after an attempt that did not pass, or None if it goes on."""
    if attempt.card_lost:
        return "card-lost"
    if attempt.outcome == "waiting":
        return "reboot"
    return None


def ending_with_no_step_left(attempts: Sequence[Attempt]) -> FixEnding:
    """Return how the run ends when no step has passed."""
    outcomes = {attempt.outcome for attempt in attempts}
    was_tested = not outcomes.isdisjoint(TESTED)
    if "declined" in outcomes and not was_tested:
        return "declined"
    return "nothing-works"
