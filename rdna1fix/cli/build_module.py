"""Define the command `rdna1fix build-module`."""

import contextlib
from pathlib import Path
from typing import Any

import click

from rdna1fix.cli import output
from rdna1fix.cli.install import run_install
from rdna1fix.cli.options import example_option, json_option, yes_option
from rdna1fix.cli.request import make_request, request_options
from rdna1fix.cli.sudo import as_root
from rdna1fix.diagnosis.snapshot import load_example
from rdna1fix.install.plan import InstallOptions
from rdna1fix.kernel import building, package
from rdna1fix.kernel import plan as planning
from rdna1fix.kernel.plan import BuildPlan
from rdna1fix.report.build import built_json, built_view, dry_run_json, dry_run_view


@click.command("build-module")
@click.option(
    "--dry-run", is_flag=True, help="Show the patches and the plan. Do not build the module."
)
@example_option
@request_options
@click.option(
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where dkms.conf, patches/ and amdgpu.ko go (default for a build: the cache).",
)
@click.option("--install", is_flag=True, help="Install it too, as `rdna1fix install` does.")
@yes_option
@json_option
def build_module(
    dry_run: bool,
    example: str | None,
    folder: Path | None,
    install: bool,
    yes: bool,
    as_json: bool,
    **options: Any,
) -> int:
    """Render the kernel patches, and build a patched amdgpu.ko.

    It needs no root and no GPU, never writes to the source, and installs nothing.

    \b
    Examples:
      rdna1fix build-module --dry-run --example rx5600xt
      rdna1fix build-module --dry-run
      rdna1fix build-module --fetch-source --only queue-sizes --output build
      rdna1fix build-module --source ~/linux --patch mine.patch --strategy full
    """
    if install and (example is not None or folder):
        raise click.UsageError("--install takes neither --example nor --output.")
    if example is not None:
        if not dry_run or options["source"] or options["fetch_source"]:
            raise click.UsageError("--example needs --dry-run, and has its own source.")
        machine = load_example(example)
        plan = planning.example(make_request(**options, machine=machine), machine.system)
        return _dry_run(plan, folder, as_json)
    request = make_request(**options)
    if install:
        return run_install(request, InstallOptions(), dry_run, yes, as_json)
    with contextlib.ExitStack() as stack:
        with output.progress() as update:
            plan = stack.enter_context(planning.prepare(request, update, dry_run))
        if dry_run:
            return _dry_run(plan, folder, as_json)
        return _build(plan, folder, as_json)


def _dry_run(plan: BuildPlan, folder: Path | None, as_json: bool) -> int:
    if folder:
        package.require_free(plan, folder)
    with output.progress() as update:
        dry = building.try_build(plan, update)
    if folder:
        package.write_package(plan, folder)
    output.report(as_json, dry_run_json(plan, dry, folder), dry_run_view(plan, dry, folder))
    return dry.exit_code


def _build(plan: BuildPlan, folder: Path | None, as_json: bool) -> int:
    for condition in plan.conditions:
        if condition.ok is None:
            output.warn(condition.text)
    with output.progress() as update:
        built = building.build_module(plan, folder or building.default_output(plan), update)
    install = as_root("install", *plan.request.arguments())
    output.report(as_json, built_json(plan, built), built_view(built, plan, install))
    return 0
