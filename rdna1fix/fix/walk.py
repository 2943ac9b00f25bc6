"""Take the steps of `fix` until one passes."""

from collections.abc import Sequence
from dataclasses import replace

from rdna1fix import debug
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.routes import QUEUE_PATCH
from rdna1fix.errors import NoVerdict, Rdna1fixError, Unanswered
from rdna1fix.fix.attempts import Attempt, FixResult, forget, remember
from rdna1fix.fix.builds import NotOffered
from rdna1fix.fix.kernel_trial import follow_trial, install_patch, must_reboot
from rdna1fix.fix.next_step import choose, ending_after, ending_with_no_step_left
from rdna1fix.fix.steps import Step
from rdna1fix.fix.trying import REPAIR_THAT, Trier


def _take(trier: Trier, step: Step, is_on_trial: bool) -> Attempt:
    """Take one step, and return its attempt.

    If the step cannot be taken here, the attempt says so and the run goes on. An unanswered
    question or a NoVerdict ends the run.
    """
    attempt = Attempt(step.id, step.route.id, step.title, "declined", setup=step.setup)
    try:
        if step.method == "patch" and is_on_trial:
            return follow_trial(trier, step, attempt)
        if step.method == "patch":
            return install_patch(trier, step, attempt)
        if step.method == "search":
            return trier.search(step, attempt)
        return trier.test(step, attempt)
    except (Unanswered, NoVerdict):
        raise
    except Rdna1fixError as error:
        trier.lacks_wheels = trier.lacks_wheels or isinstance(error, NotOffered)
        return replace(attempt, outcome="unavailable", detail=without_secrets(error.message))


def walk(steps: Sequence[Step], earlier: Sequence[Attempt], trier: Trier) -> FixResult:
    """Take the steps until one passes, and save that one as the profile.

    `earlier` are the attempts of an unfinished run. The caller holds the lock.
    """
    env, guide = trier.env, trier.guide
    settled = tuple(attempt for attempt in earlier if attempt.outcome != "waiting")
    now: list[Attempt] = []
    for attempt in settled:
        guide.tell(attempt)
    while True:
        choice = choose(steps, earlier, now, {step.id for step in steps if step.is_installed})
        for skipped, reason in choice.skipped:
            debug.log.debug("skipping the step %s: %s", skipped.id, reason)
        if choice.step is None:
            break
        if not choice.is_on_trial and choice.step.id != QUEUE_PATCH and must_reboot():
            return FixResult("reboot", (*settled, *now))
        try:
            attempt = _take(trier, choice.step, choice.is_on_trial)
        except NoVerdict as error:
            return FixResult("stopped", (*settled, *now), stop=error)
        now.append(attempt)
        debug.log.debug("the step %s: %s. %s", attempt.step, attempt.outcome, attempt.detail)
        if profile := trier.profile:
            # The ending says what was compared, so it is not said here too.
            detail = attempt.detail.replace(profile.compared, "")
            guide.tell(replace(attempt, detail=" ".join(detail.split())))
            forget(env)
            return FixResult("fixed", (*settled, *now), profile, start=profile.start)
        guide.tell(attempt)
        remember(env, trier.options.need, trier.goal, (*settled, *now))
        if ending := ending_after(attempt):
            return FixResult(ending, (*settled, *now))
    forget(env)
    attempts = (*settled, *now)
    if trier.lacks_wheels and all(one.outcome == "unavailable" for one in attempts):
        stop = NoVerdict("No route could be installed, so none was tested.", REPAIR_THAT)
        return FixResult("stopped", attempts, stop=stop)
    return FixResult(ending_with_no_step_left(attempts), attempts)
