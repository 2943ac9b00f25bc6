"""`rdna1fix fix`."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click

from rdna1fix import runner, storage
from rdna1fix.cli import output
from rdna1fix.cli.guide import TerminalGuide
from rdna1fix.cli.machine import app_option, read_machine
from rdna1fix.cli.options import (
    dry_run_option,
    example_option,
    json_option,
    python_option,
    yes_option,
)
from rdna1fix.cli.smoke_options import for_option, need_option, timeout_option
from rdna1fix.diagnosis.engine import diagnose
from rdna1fix.diagnosis.routes import DETOUR, VULKAN
from rdna1fix.errors import Refused
from rdna1fix.fix.attempts import Walk, remembered
from rdna1fix.fix.edits import FileEdit, with_block
from rdna1fix.fix.journal import one_at_a_time
from rdna1fix.fix.plan import make_plan
from rdna1fix.fix.service import drop_in_path
from rdna1fix.fix.vulkan import is_for_vulkan, plan_vulkan, take_vulkan
from rdna1fix.fix.walk import walk
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.goal import Goal, read_goal
from rdna1fix.report import fix as views
from rdna1fix.report import vulkan as vulkan_views
from rdna1fix.report.diagnosis import verdict_view
from rdna1fix.report.layout import Block
from rdna1fix.report.project import settings_lines
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.planning import ask_about_freezes

_ROUTES = ("native-build", "miopen-only", "queue-patch", "rocm-5.2", "kernel-patch", DETOUR, VULKAN)
_EXIT_CODES = {
    "fixed": 0,
    "reboot": 0,
    "card-lost": 1,
    "nothing-works": 1,
    "declined": 3,
    "stopped": 3,
}


def _dry_run(as_json: bool, plan: dict[str, object], view: Block, obstacle: Refused | None) -> int:
    if as_json:
        output.show_json({"dry_run": True, "refused": obstacle and obstacle.message, **plan})
        return Refused.exit_code if obstacle else 0
    output.show([*view, "", "This was a dry run: nothing was changed or tested."])
    if obstacle:
        raise obstacle
    return 0


def _settings_edit(goal: Goal, result: Walk, env: Mapping[str, str]) -> FileEdit | None:
    app, profile = goal.project and goal.project.app, result.profile
    if not (app and app.settings and profile):
        return None
    profile.setup.write_hook(env)
    lines = settings_lines(app, profile, changes(profile, env))
    return with_block(Path(profile.project, app.settings).resolve(), lines)


def _ending(
    as_json: bool,
    result: Walk,
    edited: list[Path],
    view: Block,
    report: Path | None = None,
    made_a_venv: bool = False,
) -> int:
    document = {"dry_run": False, "edited": list(map(str, edited))}
    output.report(as_json, document | views.walk_json(result, report), ["", *view])
    code = _EXIT_CODES[result.ending]
    return 1 if (edited or made_a_venv) and code == Refused.exit_code else code


@click.command(context_settings={"allow_interspersed_args": False})
@app_option
@click.option(
    "--project", metavar="DIR", help="The folder that the profile is for, if not this one."
)
@for_option
@python_option
@need_option
@timeout_option
@click.option(
    "--route",
    "routes",
    multiple=True,
    type=click.Choice(_ROUTES),
    metavar="ID",
    help=f"Try only this route: {', '.join(_ROUTES)}. Repeatable.",
)
@click.option(
    "--index-url", metavar="URL", help="A mirror to install from, in place of the vendor's."
)
@click.option("--restart", is_flag=True, help="Forget what an unfinished run has tried.")
@example_option
@dry_run_option
@yes_option
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def fix(
    command: tuple[str, ...],
    app: str | None,
    project: str | None,
    seconds: float | None,
    python: str | None,
    need: str,
    timeout: float,
    routes: tuple[str, ...],
    index_url: str | None,
    restart: bool,
    example: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Try the ways out, best first, until your program runs.

    It asks before each step, brings your packages along, never touches a venv of yours, and saves
    what passed for `rdna1fix run`. A route has passed when the smoke test and then COMMAND have
    run. After a reboot or a freeze, run it again: it goes on from there. Run it as yourself; only a
    kernel patch or ollama's service calls sudo.

    \b
    Examples:
      rdna1fix fix -- python train.py            until this program runs
      rdna1fix fix --app ~/ComfyUI               or this app
      rdna1fix fix --route vulkan                for ollama and llama.cpp
      rdna1fix fix --dry-run                     show the whole plan
      rdna1fix fix --dry-run --example rx5600xt  the same for a made-up machine
      rdna1fix fix --need inference              if you do not train
    """
    if example and not dry_run:
        raise click.UsageError("--example needs --dry-run: a made-up machine cannot be fixed.")
    if VULKAN in routes and set(routes) != {VULKAN}:
        raise click.UsageError("--route vulkan does nothing for PyTorch, so give it alone.")
    if DETOUR in routes and not command:
        raise click.UsageError("--route detour needs your program: add -- python train.py")
    if app is not None and project is not None:
        raise click.UsageError("Give only one of --app and --project.")
    env = dict(os.environ)
    goal = read_goal(project if app is None else app, command, seconds, env)
    machine = read_machine(None, example=example, python=python, project=goal.project)
    diagnosis = diagnose(machine)
    # A case that is not needed could freeze the machine, and so bar a route that works.
    options = SmokeOptions(need, timeout=timeout, verdict_only=True)
    if VULKAN in routes or (not (routes or python) and is_for_vulkan(diagnosis, goal)):
        vulkan = plan_vulkan(diagnosis, goal, env)
        shown = vulkan_views.plan_view(vulkan)
        if dry_run:
            return _dry_run(as_json, vulkan_views.plan_json(vulkan), shown, vulkan.obstacle)
        if vulkan.obstacle:
            raise vulkan.obstacle
        output.show(shown, stderr=True)
        result = take_vulkan(vulkan, goal, env, output.Terminal(yes), timeout)
        wrote = vulkan.service if result.ending != "declined" else None
        edited = [drop_in_path(wrote)] if wrote else []
        return _ending(as_json, result, edited, vulkan_views.ending_view(result, vulkan))

    env |= goal.project.variables if goal.project else {}
    plan = make_plan(diagnosis, env, routes, index_url, bool(command))
    opening = [*verdict_view(diagnosis), "", *views.locked_view(plan.locked)]
    opening += views.packages_view(plan.old) if any(step.to_make for step in plan.steps) else []
    if dry_run and plan.steps:
        shown = [*opening, *views.plan_view(plan, goal)]
        return _dry_run(as_json, views.plan_json(plan), shown, plan.obstacle)
    if plan.obstacle:
        raise plan.obstacle
    guide = TerminalGuide(yes, plan.steps)
    with one_at_a_time(storage.state_dir(env)):
        earlier = () if restart else remembered(env, need, goal)
        output.show([*opening, *views.outline_view(plan.steps)], stderr=True)
        ask_about_freezes(env, guide)
        edited = [edit.path for edit in plan.edits if guide.offer_edit(edit, env)]
        missing = [step.to_make for step in plan.steps if step.to_make]
        result = walk(plan.steps, earlier, env, options, guide, replace(goal, python=plan.python))
        if (edit := _settings_edit(goal, result, env)) and (
            edit.after == edit.before or guide.offer_edit(edit, env)
        ):
            if edit.after != edit.before:
                edited.append(edit.path)
            result = replace(result, start=goal.launcher_line() or result.start)
    report = views.save_bug_report(machine, result) if result.ending == "nothing-works" else None
    again = runner.pasteable(["rdna1fix", *(word for word in sys.argv[1:] if word != "--restart")])
    view = views.ending_view(result, diagnosis, report, again)
    return _ending(as_json, result, edited, view, report, any(venv.finished for venv in missing))
