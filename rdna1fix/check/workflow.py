"""Run `rdna1fix check`, from the owner's command to the result and the saved detours."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner
from rdna1fix.check.checking import ProgramUnderTest, check_once
from rdna1fix.check.repair import Repair, detours_of, repair
from rdna1fix.check.reproduce import write_bugs, write_scripts
from rdna1fix.check.result import CheckResult
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.settings.variables import find_python, relevant
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.current import as_it_is
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.making import make_profile
from rdna1fix.profiles.program import REALLY_RUNS
from rdna1fix.profiles.saved import Profile, drift, serves
from rdna1fix.profiles.store import load_pytorch_profile, store
from rdna1fix.progress import WatchingUser
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import accepts_risk, ask_about_freezes, prepare
from rdna1fix.smoke.refusals import users_python


@frozen
class CheckReport:
    """Everything that `rdna1fix check` reports.

    `detours` are those of the last run. `saved` says that they are now in the profile.
    """

    checked: CheckResult
    torch: str
    scripts: Mapping[str, Path]
    detours: Mapping[str, str]
    repair: Repair | None = None
    saved: bool = False
    bug_file: Path | None = None


def _profile(goal: Goal, python: str | None, env: Mapping[str, str], user: WatchingUser) -> Profile:
    """Return the profile that `run` would use, if it is for this program.

    Otherwise return one made from the caller's own set-up.
    """
    assert goal.project is not None
    named = find_python(python, env) if python else None
    own = named or goal.project.python or users_python(None)
    saved = load_pytorch_profile(env)
    if saved and _is_for_this_program(saved, named, own):
        user.note("Your program runs under the saved profile.", "rdna1fix: ")
        for sentence in drift(saved, env):
            user.warn(sentence)
        return saved
    setup = as_it_is(own, env)
    variables = relevant(setup.environment(env)) | dict(setup.variables)
    link = read_interpreter(Tree(), own, env).link_in_effect
    return Profile(replace(setup, variables=variables), "detour", link=link.folder if link else "")


def _is_for_this_program(saved: Profile, named_python: str | None, own_python: str) -> bool:
    if named_python:
        return saved.setup.python == named_python
    return bool(saved.project) or serves(saved, own_python)


def _save(tested: ProgramUnderTest, done: Repair, goal: Goal) -> None:
    """Save the detours in the project's profile.

    Detours for the CPU come from a self-test, so they do not mark the profile as proven.
    """
    assert goal.project is not None
    old = done.profile
    machine = tested.plan.diagnosis.situation.machine
    summary = old.summary or "your program's operators are right, with detours"
    new = make_profile(old.setup, machine, old.route, old.need, summary)
    profile = replace(
        old,
        setup=new.setup,
        summary=summary,
        ground=new.ground,
        proven=new.proven if tested.kind == "cuda" else "",
        project=old.project or goal.project.folder,
        start=old.start or goal.start_line(fp32=False),
    )
    store(profile, tested.plan.env)


def run_check(
    goal: Goal, python: str | None, options: SmokeOptions, with_repair: bool, user: WatchingUser
) -> CheckReport:
    """Check the program. With `with_repair`, also search for detours and save them."""
    assert goal.program is not None
    env = dict(os.environ)
    if options.device != "cpu" and not options.retry:
        ask_about_freezes(env, user)
    profile = _profile(goal, python, env, user)
    plan = prepare(replace(profile.setup, unset=changes(profile, env).unset), env, options)
    kind = "cpu" if options.device == "cpu" else "cuda"
    tested = ProgramUnderTest(goal.program, profile, plan, kind)
    user.note(REALLY_RUNS, "rdna1fix: ")
    if with_repair:
        user.note(f"This starts `{runner.pasteable(goal.program.argv)}` again for each detour.")
    if not accepts_risk(plan, user) or (with_repair and not user.ask("Go on?")):
        raise Refused("Your program was not started.", "`rdna1fix diagnose` shows the routes.")
    if not with_repair:
        checked = check_once(tested, user)
        scripts = write_scripts(checked, tested.kind, tested.torch, env)
        bug_file = write_bugs(checked, tested.torch, env)
        return CheckReport(checked, tested.torch, scripts, detours_of(profile), bug_file=bug_file)
    done = repair(tested, user)
    detours = detours_of(done.profile)
    saved = done.last.passed and bool(detours or detours_of(profile))
    if saved:
        _save(tested, done, goal)
    scripts = write_scripts(done.first, tested.kind, tested.torch, env)
    bug_file = write_bugs(done.last, tested.torch, env)
    return CheckReport(done.last, tested.torch, scripts, detours, done, saved, bug_file)
