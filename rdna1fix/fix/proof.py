"""After the smoke test has passed, let the owner's program judge the profile."""

from dataclasses import replace

from rdna1fix import runner
from rdna1fix.check.checking import ProgramUnderTest, check_once
from rdna1fix.check.repair import DETOUR_WORDS, detours_of, repair
from rdna1fix.check.reproduce import write_bugs
from rdna1fix.check.result import CheckResult, describe_fault, is_miopens
from rdna1fix.errors import NoVerdict
from rdna1fix.fix.linking import Linker
from rdna1fix.frozen import frozen
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.commands import command_under
from rdna1fix.profiles.cut_off import CUT_OFF, needs_pythonpath
from rdna1fix.profiles.judge import how_the_route_failed
from rdna1fix.profiles.program import REALLY_RUNS, SOURCE, run_program
from rdna1fix.profiles.saved import Profile
from rdna1fix.progress import WatchingUser
from rdna1fix.smoke.marks import marking
from rdna1fix.smoke.preparation import plan_for_other_work

_AGAIN = "Run this again to retry the step, and let the program do some work on the card."


@frozen
class RouteJudgement:
    """The profile of a route that has passed. If it has not, `detail` says why."""

    profile: Profile | None
    detail: str = ""
    froze: bool = False
    card_lost: bool = False


def _unwatched(tested: ProgramUnderTest, user: WatchingUser) -> CheckResult:
    """Run the program without comparing its operators. `check` needs a newer PyTorch."""
    program, profile = tested.program, tested.profile
    plan = plan_for_other_work(tested.plan, runner.pasteable([program.cwd, *program.argv]))
    if plan.freeze:
        return CheckResult((), None)
    profile.setup.write_hook(plan.env)
    env = changes(profile, plan.env).apply(plan.env)
    argv = command_under(profile.setup.python, program.argv, env, program.cwd)
    is_fragile = needs_pythonpath(profile.setup.python, argv, env)
    program = replace(program, argv=tuple(argv), needs_pythonpath=is_fragile)
    with marking(plan) as marks:
        marks.begin(SOURCE)
        return CheckResult((), run_program(program, env, user))


def _run(
    tested: ProgramUnderTest, with_detours: bool, user: WatchingUser
) -> tuple[CheckResult, Profile]:
    if with_detours:
        done = repair(tested, user)
        return done.last, done.profile
    if tested.is_too_old:
        return _unwatched(tested, user), tested.profile
    return check_once(tested, user, until_bad=True), tested.profile


def _refuse_without_a_verdict(checked: CheckResult, tested: ProgramUnderTest) -> None:
    if checked.bugs:
        path = write_bugs(checked, tested.torch, tested.plan.env)
        raise NoVerdict(
            "rdna1fix has a bug, so it could not check your program.",
            f"Please send us this file:\n    {path}",
        )
    if checked.doubts:
        raise NoVerdict(f"{' '.join(checked.doubts)} So your program has not passed.", _AGAIN)


def _passed(checked: CheckResult, profile: Profile) -> RouteJudgement:
    assert checked.run is not None
    compared = checked.coverage or "Your program ran, but this PyTorch is too old for `check`."
    if checked.run.stopped:
        said = ["Your program ran until it was stopped.", compared]
    else:
        said = ["Your program ran to its end.", compared]
    said += [f"fp16 itself overflows in {name}." for name in checked.overflowing("inside")]
    said += [
        f"{name} goes by {DETOUR_WORDS.get(by, by)}." for name, by in detours_of(profile).items()
    ]
    said += [f"{name} was not always compared." for name in checked.unchecked if is_miopens(name)]
    return RouteJudgement(replace(profile, compared=compared), " ".join(said))


def judge_by_program(
    tested: ProgramUnderTest, with_detours: bool, linker: Linker, user: WatchingUser
) -> RouteJudgement:
    """Run the owner's program under the profile, and decide whether the route passes.

    Nothing is saved. Raise NoVerdict if the run shows neither a pass nor a failure.
    """
    if linker.wish:
        linker.add(tested.profile)
    user.note(f"{REALLY_RUNS} If it never ends, press Ctrl-C once it has done some work.")
    checked, profile = _run(tested, with_detours, user)
    if checked.run and checked.run.is_cut_off:
        user.warn(CUT_OFF)
        if not linker.add(tested.profile):
            raise NoVerdict(
                f"{CUT_OFF} So this route has not been tested yet.",
                "Add --link, which needs no PYTHONPATH. Or make the launcher keep the old value:\n"
                "    PYTHONPATH=.:$PYTHONPATH",
            )
        checked, profile = _run(tested, with_detours, user)
    faults = " ".join(f"{describe_fault(calls[0])}." for calls in checked.bad.values())
    if checked.run is None:
        return RouteJudgement(None, f"The machine went down in your program. {faults}", froze=True)
    if not faults:
        _refuse_without_a_verdict(checked, tested)
    failure = faults or how_the_route_failed(checked.run, user)
    if failure:
        return RouteJudgement(None, failure, card_lost=bool(checked.card_lost))
    if not (checked.passed or tested.is_too_old):
        cause = "None of its calls could be compared" if checked.calls else "It never used the card"
        raise NoVerdict(f"Your program has not passed. {cause}.", _AGAIN)
    return _passed(checked, profile)
