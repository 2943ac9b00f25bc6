"""`rdna1fix smoke`, and the options and steps that other commands share with it."""

import math
import os
from typing import TYPE_CHECKING, Literal

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option, python_option, yes_option
from rdna1fix.errors import Refused
from rdna1fix.smoke.worker import DEFAULT_TIMEOUT, NEEDS

if TYPE_CHECKING:
    from rdna1fix.smoke.plan import Plan
    from rdna1fix.smoke.results import Report


def _seconds(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not 0 < value < math.inf:
        raise click.BadParameter("give a number of seconds above 0.")
    return value


def _device(
    context: click.Context, parameter: click.Parameter, word: str | None
) -> int | str | None:
    if word is None or word == "cpu":
        return word
    if not word.isdecimal() or len(word) > 4:
        raise click.BadParameter("give cpu, or a GPU's number in PyTorch, such as 0.")
    return int(word)


need_option = click.option(
    "--need",
    type=click.Choice(NEEDS),
    default="training",
    show_default=True,
    help="What must be right for a pass. Each includes those before it.",
)
timeout_option = click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    callback=_seconds,
    help="How long each case may take, MIOpen's first compile included.",
)
retry_option = click.option(
    "--retry", is_flag=True, help="Run again what took the machine down before."
)


def users_python(explicit: str | None) -> str:
    """The interpreter to test with."""
    from rdna1fix.probes.interpreter import find_python
    from rdna1fix.smoke.refusals import no_python

    python = find_python(explicit, os.environ)
    if python is None:
        raise no_python()
    return python


def consents(plan: "Plan", yes: bool) -> bool:
    """Ask first where the diagnosis expects a freeze."""
    from rdna1fix.report.smoke import risks_view

    if not plan.risks:
        return True
    output.show(risks_view(plan), stderr=True)
    return output.ask("This test may freeze the machine. Save your work first. Run it?", yes)


def run_with_consent(plan: "Plan", yes: bool) -> "Report | None":
    """Run a test with live progress. None if the user would rather not."""
    from rdna1fix.smoke.supervisor import run_smoke

    barred = plan.freeze and not plan.options.retry  # it will be refused, so don't ask
    if not barred and not consents(plan, yes):
        return None
    with output.progress() as update:
        return run_smoke(plan, update)


@click.command()
@python_option
@click.option(
    "--device",
    metavar="cpu|N",
    callback=_device,
    help="PyTorch's GPU number N in place of the RDNA1 card, or the CPU as a self-test.",
)
@need_option
@timeout_option
@retry_option
@yes_option
@json_option
def smoke(
    python: str | None,
    device: int | Literal["cpu"] | None,
    need: str,
    timeout: float,
    retry: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Prove Conv2d right on your card, or find where it is not.

    Climbs from copies to Conv2d, training and fp16 with your PyTorch and your variables, and
    compares every element with the CPU. A hang, a crash or a freeze names its case.

    \b
    Examples:
      rdna1fix smoke                         is fp32 training right?
      rdna1fix smoke --need fp16             and fp16 too?
      rdna1fix smoke --python .venv/bin/python
      rdna1fix smoke --device cpu            a self-test, without the card
    """
    from rdna1fix.probes.freezes import probe_freezes
    from rdna1fix.probes.tree import Tree
    from rdna1fix.report.smoke import smoke_json, smoke_view
    from rdna1fix.smoke.plan import Options, prepare
    from rdna1fix.smoke.profiles import renew
    from rdna1fix.smoke.setups import as_it_is

    env = dict(os.environ)
    setup = as_it_is(users_python(python), env)
    plan = prepare(setup, env, Options(need, device, timeout, retry=retry))
    for freeze in probe_freezes(Tree(), env):
        if freeze != plan.freeze:
            mark = freeze.mark
            output.warn(f"The machine went down in {mark.case} of another set-up ({mark.started}).")
    report = run_with_consent(plan, yes)
    if report is None:
        raise Refused("The test was not run.", "`rdna1fix fallback` tests without any override.")
    if renew(plan, report, env):
        output.note("The saved profile is proven again.")
    if as_json:
        output.show_json(smoke_json(report))
    else:
        output.show(smoke_view(report))
    return 0 if report.passed else 1
