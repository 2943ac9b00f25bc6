"""Define the command `rdna1fix install`."""

import contextlib
import sys
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

from rdna1fix.cli import output
from rdna1fix.cli.options import dry_run_option, json_option, python_option, yes_option
from rdna1fix.cli.request import make_request, request_options
from rdna1fix.cli.smoke_options import (
    env_option,
    need_option,
    rocm_option,
    timeout_option,
    variables,
)
from rdna1fix.cli.sudo import as_root
from rdna1fix.errors import Refused
from rdna1fix.install import workflow
from rdna1fix.install.plan import InstallOptions, plan_install
from rdna1fix.kernel.request import Request
from rdna1fix.report import install as views


def run_install(
    request: Request, options: InstallOptions, dry_run: bool, yes: bool, as_json: bool
) -> int:
    """Plan the install, show the plan, and carry it out with consent. Return the exit code."""
    with contextlib.ExitStack() as stack:
        with output.progress() as update:
            planning = plan_install(
                request, options, as_root=as_root(*sys.argv[1:]), dry_run=dry_run, progress=update
            )
            plan = stack.enter_context(planning)
        if plan.recovered:
            output.note("An earlier change had been cut short, and is now undone.")
        ending, before = workflow.stops_at(plan, dry_run), plan.baseline
        if ending is None:
            output.show([*views.plan_view(plan), ""], stderr=as_json)
            ending, before = workflow.carry_out(plan, options.baseline, output.Terminal(yes))
        elif ending != "already-installed" and not as_json:
            output.show(views.plan_view(plan))
    view = views.ending_view(ending, request.kernel, as_root("verify"))
    output.report(as_json, views.install_json(plan, ending, before), view)
    if ending in ("refused", "declined"):
        return Refused.exit_code
    return 0


@click.command()
@request_options
@python_option
@rocm_option
@click.option("--user", metavar="NAME", help="Who runs the test (default: whoever ran sudo).")
@env_option
@need_option
@timeout_option
@click.option(
    "--baseline/--no-baseline",
    default=None,
    help="Whether to run the test on the stock driver first (default: ask; --yes runs it).",
)
@dry_run_option
@yes_option
@json_option
def install(
    python: str | None,
    rocm: str,
    user: str | None,
    settings: tuple[str, ...],
    need: str,
    timeout: float,
    baseline: bool | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **build: Any,
) -> int:
    """Install the kernel patches for one trial boot.

    The stock driver stays in place, and one power cycle always brings it back. This never
    reboots, and never unloads the running driver. After the reboot, run `verify`. An existing
    installation keeps each choice that you do not give again.

    \b
    Examples:
      rdna1fix install --dry-run
      sudo "$(command -v rdna1fix)" install --python ~/venv/bin/python
      sudo "$(command -v rdna1fix)" install --rocm /opt/rocm
    """
    given = click.get_current_context().get_parameter_source
    options = InstallOptions(python, user, variables(settings), baseline=baseline, rocm=rocm)
    if given("need") != ParameterSource.DEFAULT:
        options = replace(options, need=need)
    if given("timeout") != ParameterSource.DEFAULT:
        options = replace(options, timeout=timeout)
    return run_install(make_request(**build), options, dry_run, yes, as_json)
