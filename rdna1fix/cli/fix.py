"""`rdna1fix fix`."""

import os
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from rdna1fix import runner
from rdna1fix.cli import debug_log, output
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
from rdna1fix.diagnosis.snapshot import shareable, shareable_lines
from rdna1fix.errors import Refused
from rdna1fix.fix.attempts import Walk
from rdna1fix.fix.compose import ComposeMove, has_pytorch_of_its_own, plan_move
from rdna1fix.fix.moving import profile_to_upgrade
from rdna1fix.fix.plan import make_plan, plan_upgrade
from rdna1fix.fix.vulkan import is_for_vulkan, plan_vulkan, take_vulkan
from rdna1fix.fix.workflow import FixOptions, run_fix, save_bug_report, with_its_app
from rdna1fix.probes.machine import Machine
from rdna1fix.profiles.goal import read_goal
from rdna1fix.report import compose as compose_views
from rdna1fix.report import fix as views
from rdna1fix.report import vulkan as vulkan_views
from rdna1fix.report.layout import Block
from rdna1fix.smoke.plan import SmokeOptions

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


def _ending(
    as_json: bool, result: Walk, view: Block, report: Path | None = None, **more: object
) -> int:
    document = {"dry_run": False, **views.walk_json(result, report), **more}
    output.report(as_json, document, ["", *view])
    code = _EXIT_CODES[result.ending]
    has_changed_something = result.edited or result.installed
    return 1 if has_changed_something and code == Refused.exit_code else code


def _print_override(move: ComposeMove, as_json: bool, dry_run: bool) -> int:
    """Print the override file. Standard output gets nothing else, so that it can be saved."""
    if move.obstacle and not dry_run:
        raise move.obstacle
    if as_json and dry_run:
        return _dry_run(as_json, compose_views.plan_json(move), [], move.obstacle)
    if as_json:
        output.show_json({"dry_run": False, **compose_views.ending_json(move)})
        return 0
    output.show(compose_views.opening_view(move), stderr=True)
    output.show(compose_views.file_view(move))
    output.show(compose_views.closing_view(move), stderr=True)
    if move.obstacle:
        raise move.obstacle
    return 0


def _bug_report(machine: Machine, result: Walk) -> Path:
    tried = shareable_lines(map(views.attempt_line, result.attempts))
    log = shareable_lines(debug_log.last_lines())
    return save_bug_report(views.bug_report(diagnose(shareable(machine)), tried, log), os.environ)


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
@click.option(
    "--link/--no-link",
    default=None,
    help="Add one file to your environment, so that your usual start line works (default: ask).",
)
@click.option("--upgrade", is_flag=True, help="Move to the newest PyTorch, if that passes.")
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
    link: bool | None,
    upgrade: bool,
    restart: bool,
    example: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Try the ways out, best first, until your program runs.

    It asks before each step. A route has passed when the smoke test and then COMMAND have run.
    With a link you then start your program as you always did, and without one by `rdna1fix run`.
    --yes alone adds no link. After a reboot or a freeze, run it again: it goes on from there. Run
    it as yourself; only a kernel patch or ollama's service calls sudo.

    If the folder of --app has a compose service that runs ollama or llama.cpp, this prints the
    override file that moves it to Vulkan.

    \b
    Examples:
      rdna1fix fix -- python train.py            until this program runs
      rdna1fix fix --app ~/ComfyUI               or this app
      rdna1fix fix --upgrade -- python train.py  move to the newest PyTorch
      rdna1fix fix --route vulkan                for ollama and llama.cpp
      rdna1fix fix -- ollama run llama3.2        with this model as the judge
      rdna1fix fix --dry-run                     show the whole plan
      rdna1fix fix --dry-run --example rx5600xt  the same for a made-up machine
      rdna1fix fix --need inference              if you do not train
    """
    if example and not dry_run:
        raise click.UsageError("--example needs --dry-run: a made-up machine cannot be fixed.")
    if example and (app is not None or project is not None):
        raise click.UsageError("A made-up machine has no folders; drop --app and --project.")
    if VULKAN in routes and set(routes) != {VULKAN}:
        raise click.UsageError("--route vulkan does nothing for PyTorch, so give it alone.")
    if DETOUR in routes and not command:
        raise click.UsageError("--route detour needs your program: add -- python train.py")
    if app is not None and project is not None:
        raise click.UsageError("Give only one of --app and --project.")
    if upgrade and (routes or example):
        raise click.UsageError("--upgrade has one route; drop --route and --example.")
    env, folder = dict(os.environ), project if app is None else app
    saved = profile_to_upgrade(folder, env) if upgrade else None
    if saved:
        folder, python = saved.project or None, saved.setup.python
        is_given = (
            click.get_current_context().get_parameter_source("need") != ParameterSource.DEFAULT
        )
        need = need if is_given else saved.need
    goal = read_goal(folder, command, seconds, env)
    machine = read_machine(
        None, example=example, python=python, project=None if example else goal.project
    )
    diagnosis = diagnose(machine)
    # A case that is not needed could freeze the machine, and so bar a route that works.
    options = SmokeOptions(need, timeout=timeout, verdict_only=True)
    is_free = not (routes or python)
    wants_move = VULKAN in routes or (is_free and not has_pytorch_of_its_own(diagnosis))
    if wants_move and (move := plan_move(diagnosis, goal, env)):
        return _print_override(move, as_json, dry_run)
    if VULKAN in routes or (is_free and is_for_vulkan(diagnosis, goal)):
        vulkan = plan_vulkan(diagnosis, goal, env)
        shown = vulkan_views.plan_view(vulkan, has_command=bool(command))
        if dry_run:
            return _dry_run(as_json, vulkan_views.plan_json(vulkan), shown, vulkan.obstacle)
        if vulkan.obstacle:
            raise vulkan.obstacle
        output.show(shown, stderr=True)
        taken = take_vulkan(vulkan, goal, env, output.Terminal(yes), timeout)
        view = vulkan_views.ending_view(taken, vulkan)
        return _ending(as_json, taken.walk, view, None, **vulkan_views.ending_json(taken))

    env |= goal.project.variables if goal.project else {}
    choices = FixOptions(options, restart, link, seconds)
    if not (dry_run or upgrade):
        goal = with_its_app(goal, choices, output.Terminal(yes))
    has_program = goal.program is not None
    if saved:
        with output.progress() as update:
            plan = plan_upgrade(diagnosis, saved, env, index_url, has_program, update)
        if not plan.steps:
            said = "The index has no newer PyTorch than the one in use. Nothing was changed."
            return _ending(as_json, Walk("fixed", (), saved, start=saved.start), [said])
    else:
        may_link = not yes if link is None else link
        plan = make_plan(diagnosis, env, routes, index_url, has_program, may_link)
    if dry_run and plan.steps:
        shown = [*views.opening_view(diagnosis, plan), *views.plan_view(plan, goal)]
        return _dry_run(as_json, views.plan_json(plan), shown, plan.obstacle)
    if plan.obstacle:
        raise plan.obstacle
    result = run_fix(diagnosis, plan, goal, env, choices, TerminalGuide(yes, plan.steps))
    report = _bug_report(machine, result) if result.ending == "nothing-works" else None
    again = runner.pasteable(["rdna1fix", *(word for word in sys.argv[1:] if word != "--restart")])
    view = views.ending_view(result, diagnosis, report, again, upgrade)
    return _ending(as_json, result, view, report)
