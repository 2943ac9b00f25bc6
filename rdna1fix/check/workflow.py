"""`rdna1fix check`, from a command to its verdict and the saved detours."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner
from rdna1fix.check.checking import Subject, check_once
from rdna1fix.check.repair import Repair, detours_of, repair
from rdna1fix.check.reproduce import write_bugs, write_scripts
from rdna1fix.check.result import Checked
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import find_python, relevant
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.current import as_it_is
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.making import make_profile
from rdna1fix.profiles.program import REALLY_RUNS
from rdna1fix.profiles.saved import Profile, drift, serves
from rdna1fix.profiles.store import load_pytorch_profile, store
from rdna1fix.progress import Audience
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.planning import accepts_risk, ask_about_freezes, prepare
from rdna1fix.smoke.refusals import users_python


@frozen
class Outcome:
    """`detours` are those that the last run had, and `saved` says that they are in the profile."""

    checked: Checked
    torch: str
    scripts: Mapping[str, Path]
    detours: Mapping[str, str]
    repair: Repair | None = None
    saved: bool = False
    bug_file: Path | None = None


def _profile(goal: Goal, python: str | None, env: Mapping[str, str], user: Audience) -> Profile:
    """The one that `run` would take, if it is for this program. Else the caller's own set-up."""
    assert goal.project is not None
    named = find_python(python, env) if python else None
    own = named or goal.project.python or users_python(None)
    saved = load_pytorch_profile(env)
    if saved and (saved.setup.python == named if named else saved.project or serves(saved, own)):
        user.note("running it under the saved profile, as `rdna1fix run` would", "rdna1fix: ")
        for sentence in drift(saved, env):
            user.warn(sentence)
        return saved
    setup = as_it_is(own, env)
    variables = relevant(setup.environment(env)) | dict(setup.variables)
    link = read_interpreter(Tree(), own, env).link_in_effect
    return Profile(replace(setup, variables=variables), "detour", link=link.folder if link else "")


def _save(subject: Subject, done: Repair, goal: Goal) -> None:
    """Detours for the CPU are a self-test's, and prove nothing of a card."""
    assert goal.project is not None
    old, machine = done.profile, subject.plan.diagnosis.situation.machine
    summary = old.summary or "your program's operators are right, with detours"
    new = make_profile(old.setup, machine, old.route, old.need, summary)
    profile = replace(
        old,
        setup=new.setup,
        summary=summary,
        ground=new.ground,
        proven=new.proven if subject.kind == "cuda" else "",
        project=old.project or goal.project.folder,
        start=old.start or goal.start_line(fp32=False),
    )
    store(profile, subject.plan.env)


def run_check(
    goal: Goal, python: str | None, options: SmokeOptions, mend: bool, user: Audience
) -> Outcome:
    assert goal.program is not None
    env = dict(os.environ)
    if options.device != "cpu" and not options.retry:
        ask_about_freezes(env, user)
    profile = _profile(goal, python, env, user)
    plan = prepare(replace(profile.setup, unset=changes(profile, env).unset), env, options)
    subject = Subject(goal.program, profile, plan, "cpu" if options.device == "cpu" else "cuda")
    user.note(REALLY_RUNS, "rdna1fix: ")
    if mend:
        user.note(f"This starts `{runner.pasteable(goal.program.argv)}` again for each detour.")
    if not accepts_risk(plan, user) or (mend and not user.ask("Go on?")):
        raise Refused("Your program was not started.", "`rdna1fix diagnose` shows the routes.")
    if not mend:
        checked = check_once(subject, user)
        scripts = write_scripts(checked, subject.kind, subject.torch, env)
        bug_file = write_bugs(checked, subject.torch, env)
        return Outcome(checked, subject.torch, scripts, detours_of(profile), bug_file=bug_file)
    done = repair(subject, user)
    detours = detours_of(done.profile)
    if saved := done.last.passed and bool(detours or detours_of(profile)):
        _save(subject, done, goal)
    scripts = write_scripts(done.first, subject.kind, subject.torch, env)
    bug_file = write_bugs(done.last, subject.torch, env)
    return Outcome(done.last, subject.torch, scripts, detours, done, saved, bug_file)
