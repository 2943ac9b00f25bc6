"""After the smoke test has passed: make the project's profile, and let its program judge it."""

import shlex
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.check.checking import Subject, check_once
from rdna1fix.check.repair import WAYS, detours_of, repair
from rdna1fix.check.reproduce import write_bugs
from rdna1fix.check.result import Checked, brief, is_miopens
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import NoVerdict
from rdna1fix.fix.steps import Step
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import NEW_PYTHON, NO_OVERRIDE, OLD_PREFIX, OVERRIDE
from rdna1fix.probes.scripts import prefix_of
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.commands import command_under
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.judge import how_the_route_failed
from rdna1fix.profiles.program import REALLY_RUNS, SOURCE, run_program
from rdna1fix.profiles.saved import Profile
from rdna1fix.progress import Audience
from rdna1fix.smoke.marks import marking
from rdna1fix.smoke.planning import DiagnosedPlan, apart
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.testing import profile_of, run_and_explain

_AGAIN = "Run this again, and let the program do some work on the card: it goes on from here."


@frozen
class Judged:
    """Without a profile, `detail` says why."""

    profile: Profile | None
    detail: str = ""
    froze: bool = False
    card_lost: bool = False
    compared: str = ""
    """How much of the program's work was compared."""


def _is_redirectable(prefix: Path) -> bool:
    """Not the system's Python or conda's base, on which other tools run."""
    is_conda = (prefix / "conda-meta").exists() and not (prefix / "condabin").exists()
    return is_conda or (prefix / "pyvenv.cfg").exists()


def _for_project(profile: Profile, goal: Goal) -> Profile:
    """Whatever its launcher does, a program gets this Python and no override."""
    assert goal.project is not None
    setup, old = profile.setup, prefix_of(profile.replaces or profile.setup.python)
    added = {} if OVERRIDE in setup.variables else {NO_OVERRIDE: "1"}
    if old != prefix_of(setup.python) and _is_redirectable(Path(old)):
        added |= {OLD_PREFIX: old, NEW_PYTHON: setup.python}
    added |= {"UV_NO_SYNC": "1"} if goal.project.uses_uv else {}
    unset = tuple(name for name in setup.unset if name not in added)
    if (app := goal.project.app) and app.settings:
        torch = shlex.join(profile.torch_from or ("torch", "torchvision"))
        added["TORCH_COMMAND"] = app.torch_command + torch
        if (venv := Path(setup.python).parents[1]).joinpath("pyvenv.cfg").exists():
            added["venv_dir"] = str(venv)  # with a venv active, it would take any Python on PATH
            unset = tuple(sorted({*unset, "VIRTUAL_ENV"}))
    setup = replace(setup, variables={**setup.variables, **added}, unset=unset)
    return replace(profile, setup=setup, project=goal.project.folder)


def _whole_ladder(plan: DiagnosedPlan, user: Audience) -> Report | None:
    """For an app, which needs to know of fp16. What harmed the card once is not run again."""
    whole = replace(apart(plan, "whole"), options=replace(plan.options, verdict_only=False))
    note = storage.state_dir(plan.env) / f"fix/harmed-by-{whole.combination}"
    if OVERRIDE in plan.variables or whole.freeze or note.exists():
        return None
    with user.progress() as update:
        report = run_and_explain(whole, update)
    if report.card_lost:
        storage.write_synced(note, "")
    return report


def _unwatched(subject: Subject, user: Audience) -> Checked:
    """For a PyTorch that is too old for `check`."""
    program, profile = subject.program, subject.profile
    plan = apart(subject.plan, runner.pasteable([program.cwd, *program.argv]))
    if plan.freeze:
        return Checked((), None)
    profile.setup.write_hook(plan.env)
    env = changes(profile, plan.env).apply(plan.env)
    argv = command_under(profile.setup.python, program.argv, env, program.cwd)
    with marking(plan) as marks:
        marks.begin(SOURCE)
        return Checked((), run_program(replace(program, argv=tuple(argv)), env, user))


def _run(subject: Subject, with_detours: bool, user: Audience) -> Judged:
    user.note(f"{REALLY_RUNS} If it never ends, press Ctrl-C once it has done some work.")
    profile = subject.profile
    if with_detours:
        done = repair(subject, user)
        checked, profile = done.last, done.profile
    elif subject.is_too_old:
        checked = _unwatched(subject, user)
    else:
        checked = check_once(subject, user, until_bad=True)
    faults = " ".join(f"{brief(calls[0])}." for calls in checked.bad.values())
    if checked.run is None:
        return Judged(None, f"The machine went down in your program. {faults}", froze=True)
    if not faults and checked.bugs:
        path = write_bugs(checked, subject.torch, subject.plan.env)
        raise NoVerdict(
            "rdna1fix has a bug, so it could not check your program.",
            f"Please send us this file:\n    {path}",
        )
    if not faults and checked.doubts:
        raise NoVerdict(f"{' '.join(checked.doubts)} So your program has not passed.", _AGAIN)
    if how := faults or how_the_route_failed(checked.run, user):
        return Judged(None, how, card_lost=bool(checked.card_lost))
    if not (checked.calls or subject.is_too_old):
        raise NoVerdict(
            "Your program never used the card, so it has not passed.",
            "Have it use the GPU, give a server some work before you stop it, and run this again.",
        )
    if not (checked.passed or subject.is_too_old):
        raise NoVerdict(
            "None of your program's calls could be compared, so it has not passed.", _AGAIN
        )
    said = [f"Your program ran {'until it was stopped' if checked.run.stopped else 'to its end'}."]
    said += [checked.coverage or "This PyTorch is too old for its operators to be compared."]
    said += [f"fp16 itself overflows in {name}." for name in checked.overflowing("inside")]
    said += [f"{name} goes by {WAYS.get(by, by)}." for name, by in detours_of(profile).items()]
    said += [f"{name} was not always compared." for name in checked.unchecked if is_miopens(name)]
    return Judged(profile, " ".join(said), compared=said[1])


def prove(goal: Goal, step: Step, plan: DiagnosedPlan, report: Report, user: Audience) -> Judged:
    """Nothing is saved."""
    torch_from = step.venv.torch_from if step.venv else ()
    profile = profile_of(plan, report, step.route.id)
    profile = replace(
        profile,
        replaces=goal.python,
        detours_for=step.detours_for,
        torch_from=tuple(map(without_secrets, torch_from)),
    )
    if goal.project is None:
        return Judged(profile)
    profile = _for_project(profile, goal)
    if goal.project.app:
        whole = _whole_ladder(plan, user) if report.passed else None
        if whole and whole.card_lost:
            detail = f"In the cases beyond those needed, {whole.card_lost}."
            return Judged(None, detail, card_lost=True)
        half = whole.capabilities[-1] if whole else None
        fp32 = not (half and half.works and not half.partly)
        profile = replace(profile, fp32=fp32, summary=(whole or report).summary)
    profile = replace(profile, start=without_secrets(goal.start_line(profile.fp32)))
    if goal.program is None:
        return Judged(profile)
    program = replace(goal.program, argv=goal.arguments(profile.fp32))
    subject = Subject(program, profile, plan, report.device.kind if report.device else "cuda")
    judged = _run(subject, step.method == "repair", user)
    if judged.profile and not report.passed:
        summary = "your program's operators are right with detours, though the smoke test fails"
        return replace(judged, profile=replace(judged.profile, summary=summary))
    return judged
