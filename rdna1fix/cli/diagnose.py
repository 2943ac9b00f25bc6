"""`rdna1fix diagnose`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rdna1fix.cli import output
from rdna1fix.cli.machine import (
    example_option,
    log_option,
    pid_option,
    read_machine,
    snapshot_option,
)
from rdna1fix.cli.options import json_option, python_option, root_option

if TYPE_CHECKING:
    from rdna1fix.diagnosis.engine import Diagnosis


def _show(diagnosis: "Diagnosis", verbose: bool, markdown: bool, as_json: bool) -> None:
    if markdown:
        from rdna1fix.report.markdown import diagnosis_markdown

        click.echo(diagnosis_markdown(diagnosis), nl=False)
    elif as_json:
        from rdna1fix.report.summary import diagnosis_json

        output.show_json(diagnosis_json(diagnosis))
    else:
        from rdna1fix.report.diagnosis import diagnosis_view

        output.show(diagnosis_view(diagnosis, verbose))


@click.command()
@root_option
@snapshot_option
@example_option
@python_option
@pid_option
@log_option
@click.option("--verbose", "-v", is_flag=True, help="Show all evidence, and each route in full.")
@click.option("--markdown", is_flag=True, help="Print a bug report, without personal details.")
@json_option
def diagnose(
    root: Path | None,
    snapshot: Path | None,
    example: str | None,
    python: str | None,
    pid: int | None,
    logs: tuple[str, ...],
    verbose: bool,
    markdown: bool,
    as_json: bool,
) -> int:
    """Say what is wrong and what to do.

    It only reads files: it starts no GPU work and changes nothing. The exit code is 1 if any
    finding is an error.

    \b
    Examples:
      rdna1fix diagnose
      rdna1fix diagnose --example rx5600xt --verbose
      rdna1fix diagnose --python ~/ComfyUI/venv/bin/python --log crash.txt
      rdna1fix diagnose --markdown > report.md
    """
    from rdna1fix.diagnosis import engine

    if markdown and as_json:
        raise click.UsageError("Give only one of --markdown and --json.")
    machine = read_machine(root, snapshot, example, python, pid, logs)
    if markdown:
        from rdna1fix.diagnosis.snapshot import shareable

        machine = shareable(machine, root)
    diagnosis = engine.diagnose(machine)
    _show(diagnosis, verbose, markdown, as_json)
    return 0 if diagnosis.ok else 1
