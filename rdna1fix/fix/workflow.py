"""`rdna1fix fix` for PyTorch, from its plan to its ending."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.errors import NoVerdict, Unanswered
from rdna1fix.fix import projects
from rdna1fix.fix.attempts import Walk, remembered
from rdna1fix.fix.builds import Build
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
from rdna1fix.probes.environment import SITE
from rdna1fix.probes.links import LINK_FILE
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.program import Program
from rdna1fix.progress import User
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import ask_about_freezes


@frozen
class FixOptions:
    """`link` is None if the owner is to be asked. `seconds` is how long an app may run."""

    test: SmokeOptions
    restart: bool = False
    link: bool | None = None
    seconds: float | None = None


def with_its_app(goal: Goal, options: FixOptions, user: User) -> Goal:
    """An app never ends by itself. So it is started only with a time, or if someone can stop it."""
    app = goal.project.app if goal.project else None
    if goal.program or not (goal.project and app and app.is_server):
        return goal
    is_wanted = options.seconds is not None
    if not (is_wanted or user.yes):
        with debug.ignoring(Unanswered):
            is_wanted = user.ask(f"Start {app.name} to check each route? You give it some work.")
    program = Program(app.start, goal.project.folder, options.seconds)
    return replace(goal, program=program) if is_wanted else goal


def _is_wanted(step: Step, linker: Linker) -> bool:
    """Moving to a link has no point without the link."""
    if step.id != MOVE_TO_LINK:
        return True
    return linker.has_consent(Path(step.setup.variables[SITE], LINK_FILE))


def _finish(result: Walk, plan: FixPlan, trier: Trier) -> Walk:
    """After a route has passed: the app's launcher, its requirements, and what else to know."""
    project, profile = trier.goal.project, result.profile
    if profile is None:
        return result
    result = replace(result, notes=tuple(notes_on(profile, plan, trier.env)))
    if not (project and project.app):
        return result
    edit = (
        projects.launchers_edit(project.app, profile, trier.env) if project.app.settings else None
    )
    if edit and trier.offer(edit):
        result = replace(result, start=trier.goal.launcher_line() or result.start)
    if trier.missing:
        stop = NoVerdict(
            f"PyTorch passes the smoke test on your card, but {project.app.name} cannot start. "
            f"It lacks {', '.join(trier.missing)}.",
            f"Install them, and run this again:\n    {projects.install_line(project, profile)}",
        )
        return replace(result, ending="stopped", stop=stop)
    return result


def _delete_if_failed(builds: list[Build], result: Walk) -> None:
    """Nothing will ever use an upgrade that failed."""
    for build in builds if result.ending == "nothing-works" else ():
        shutil.rmtree(build.folder, ignore_errors=True)


def run_fix(
    diagnosis: Diagnosis,
    plan: FixPlan,
    goal: Goal,
    env: Mapping[str, str],
    options: FixOptions,
    guide: Guide,
) -> Walk:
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
        _delete_if_failed(new if plan.is_upgrade else [], result)
        installed = any(build.finished for build in new)
        return replace(result, edited=tuple(trier.edited), installed=installed)


def save_bug_report(text: str, env: Mapping[str, str]) -> Path:
    path = storage.state_dir(env) / "bug-report.md"
    storage.write_synced(path, text)
    return path
