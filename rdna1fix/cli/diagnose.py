"""`rdna1fix diagnose`."""

from pathlib import Path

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
    from rdna1fix.report.diagnosis import diagnosis_json, diagnosis_view

    if markdown and as_json:
        raise click.UsageError("Give only one of --markdown and --json.")
    machine = read_machine(root, snapshot, example, python, pid, logs)
    if markdown:
        from rdna1fix.diagnosis.snapshot import shareable
        from rdna1fix.report.markdown import diagnosis_markdown

        diagnosis = engine.diagnose(shareable(machine, root))
        click.echo(diagnosis_markdown(diagnosis), nl=False)
    elif as_json:
        output.show_json(diagnosis_json(diagnosis := engine.diagnose(machine)))
    else:
        output.show(diagnosis_view(diagnosis := engine.diagnose(machine), verbose))
    return 0 if diagnosis.ok else 1
