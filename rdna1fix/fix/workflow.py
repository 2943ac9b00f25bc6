"""`rdna1fix fix` for PyTorch, from its plan to its ending."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import storage
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.fix.attempts import Walk, remembered
from rdna1fix.fix.edits import FileEdit, with_block
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.journal import apply_edit, one_at_a_time
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.walk import walk
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.shells import env_text
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.planning import ask_about_freezes


def _offer(edit: FileEdit, env: Mapping[str, str], guide: Guide) -> bool:
    if not guide.agrees_to_edit(edit):
        return False
    apply_edit(edit, env)
    guide.note("Added." if edit.adds else "Disabled for new shells.")
    return True


def _put_into_the_apps_settings(
    goal: Goal, result: Walk, env: Mapping[str, str], guide: Guide
) -> Walk:
    app, profile = goal.project and goal.project.app, result.profile
    if not (app and app.settings and profile):
        return result
    profile.setup.write_hook(env)
    lines = [env_text(changes(profile, env), "bash")]
    if profile.fp32:
        lines.append(f'export COMMANDLINE_ARGS="${{COMMANDLINE_ARGS-}} {app.fp32}";')
    edit = with_block(Path(profile.project, app.settings).resolve(), lines)
    if edit.after != edit.before:
        if not _offer(edit, env, guide):
            return result
        result = replace(result, edited=(*result.edited, edit.path))
    return replace(result, start=goal.launcher_line() or result.start)


def run_fix(
    diagnosis: Diagnosis,
    plan: FixPlan,
    goal: Goal,
    env: Mapping[str, str],
    options: SmokeOptions,
    guide: Guide,
    restart: bool,
) -> Walk:
    with one_at_a_time(storage.state_dir(env)):
        earlier = () if restart else remembered(env, options.need, goal)
        guide.show_plan(diagnosis, plan)
        ask_about_freezes(env, guide)
        edited = tuple(edit.path for edit in plan.edits if _offer(edit, env, guide))
        missing = [step.to_make for step in plan.steps if step.to_make]
        result = walk(plan.steps, earlier, env, options, guide, replace(goal, python=plan.python))
        result = replace(result, edited=edited, installed=any(one.finished for one in missing))
        return _put_into_the_apps_settings(goal, result, env, guide)


def save_bug_report(text: str, env: Mapping[str, str]) -> Path:
    path = storage.state_dir(env) / "bug-report.md"
    storage.write_synced(path, text)
    return path
