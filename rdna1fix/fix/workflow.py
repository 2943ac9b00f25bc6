"""Run `rdna1fix fix` for PyTorch, from its plan to its result."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.errors import NoVerdict, Unanswered
from rdna1fix.fix import projects
from rdna1fix.fix.attempts import FixResult, remembered
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.journal import one_at_a_time
from rdna1fix.fix.linking import Linker
from rdna1fix.fix.moving import MOVE_TO_LINK
from rdna1fix.fix.notes import notes_on
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.steps import Step
from rdna1fix.fix.trying import Trier
from rdna1fix.fix.walk import walk
from rdna1fix.frozen import frozen
from rdna1fix.probes.python.links import LINK_FILE
from rdna1fix.probes.settings.variables import SITE
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.program import Program
from rdna1fix.progress import User
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import ask_about_freezes


@frozen
class FixOptions:
    """The owner's choices for one run of `fix`."""

    test: SmokeOptions
    restart: bool = False
    link: bool | None = None
    """Whether to add a link. None means that the owner is asked."""
    seconds: float | None = None
    """How long the program or the app may run."""
    routes: tuple[str, ...] = ()
    """The routes to try. With none, all are tried."""
    index_url: str | None = None
    upgrade: bool = False
    dry_run: bool = False


def with_its_app(goal: Goal, options: FixOptions, user: User) -> Goal:
    """Return the goal with its app as the program to run, if the app is to be started.

    A server never ends by itself. So it is started only with --for, or if the owner agrees and is
    there to stop it. A dry run and an upgrade start only a command that was given.
    """
    project = goal.project
    if goal.program or options.dry_run or options.upgrade:
        return goal
    if project is None or project.app is None or not project.app.is_server:
        return goal
    is_wanted = options.seconds is not None
    if not is_wanted and not user.yes:
        question = f"Start {project.app.name} to check each route? You give it some work."
        with debug.ignoring(Unanswered):
            is_wanted = user.ask(question)
    if not is_wanted:
        return goal
    return replace(goal, program=Program(project.app.start, project.folder, options.seconds))


def _is_wanted(step: Step, linker: Linker) -> bool:
    """Return whether to take the step. The move to a link needs consent to the link."""
    if step.id != MOVE_TO_LINK:
        return True
    return linker.has_consent(Path(step.setup.variables[SITE], LINK_FILE))


def _finish(result: FixResult, plan: FixPlan, trier: Trier) -> FixResult:
    """After a pass, add the notes, edit the app's launcher, and report missing requirements."""
    project, profile = trier.goal.project, result.profile
    if profile is None:
        return result
    result = replace(result, notes=tuple(notes_on(profile, plan, trier.env)))
    if not (project and project.app):
        return result
    if project.app.settings:
        edit = projects.launchers_edit(project.app, profile, trier.env)
        if trier.offer(edit):
            result = replace(result, start=trier.goal.launcher_line() or result.start)
    if trier.missing:
        install = projects.install_line(project, profile)
        stop = NoVerdict(
            f"PyTorch passes the smoke test on your card, but {project.app.name} cannot start. "
            f"It lacks {', '.join(trier.missing)}.",
            f"Install what it lacks, and run this again:\n    {install}",
        )
        return replace(result, ending="stopped", stop=stop)
    return result


def run_fix(
    diagnosis: Diagnosis,
    plan: FixPlan,
    goal: Goal,
    env: Mapping[str, str],
    options: FixOptions,
    guide: Guide,
) -> FixResult:
    """Show the plan, offer its edits, and take its steps until one passes."""
    with one_at_a_time(storage.state_dir(env)):
        earlier = () if options.restart else remembered(env, options.test.need, goal)
        guide.show_plan(diagnosis, plan)
        ask_about_freezes(env, guide)
        goal, linker = replace(goal, python=plan.python), Linker(env, guide, options.link)
        trier = Trier(env, options.test, guide, goal, linker, plan.saved)
        for edit in plan.edits:
            trier.offer(edit)
        new = [step.build_to_make for step in plan.steps if step.build_to_make]
        steps = [step for step in plan.steps if _is_wanted(step, linker)]
        result = _finish(walk(steps, earlier, trier), plan, trier)
        if plan.is_upgrade and result.ending == "nothing-works":
            for build in new:  # nothing will ever use an upgrade that failed
                shutil.rmtree(build.folder, ignore_errors=True)
        installed = any(build.finished for build in new)
        return replace(result, edited=tuple(trier.edited), installed=installed)


def save_bug_report(text: str, env: Mapping[str, str]) -> Path:
    """Write the bug report to the user's state folder, and return its path."""
    path = storage.state_dir(env) / "bug-report.md"
    storage.write_synced(path, text)
    return path
