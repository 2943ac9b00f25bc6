"""Define the command `rdna1fix diagnose`.

Some imports are inside functions. Each group saves a plain diagnosis about 5 ms or more.
"""

import os
from pathlib import Path

import click

from rdna1fix import storage
from rdna1fix.cli import output, pasting
from rdna1fix.cli.machine import app_option, log_option, pid_option, read_machine, snapshot_option
from rdna1fix.cli.options import example_option, json_option, python_option, root_option
from rdna1fix.diagnosis import engine
from rdna1fix.diagnosis.advice import is_for_fix
from rdna1fix.probes.machine import Machine
from rdna1fix.report.diagnosis import verbose_view
from rdna1fix.report.screen import screen_view
from rdna1fix.report.summary import diagnosis_json


def _print_markdown(machine: Machine, root: Path | None, is_reply: bool) -> int:
    """Print a reply to a pasted post, or else a bug report. Return the exit code."""
    from rdna1fix.diagnosis.snapshot import shareable
    from rdna1fix.report.markdown import diagnosis_markdown
    from rdna1fix.report.reply import reply_markdown

    if is_reply:
        diagnosis = engine.diagnose(machine)
        click.echo(reply_markdown(diagnosis), nl=False)
    else:
        diagnosis = engine.diagnose(shareable(machine, root))
        click.echo(diagnosis_markdown(diagnosis), nl=False)
    return 0 if diagnosis.ok else 1


@click.command()
@root_option
@snapshot_option
@example_option
@click.option(
    "--report",
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILE",
    help="Diagnose the machine that a pasted post describes; - is standard input.",
)
@python_option
@app_option
@pid_option
@log_option
@click.option("--verbose", "-v", is_flag=True, help="Show the evidence, and every route.")
@click.option("--markdown", is_flag=True, help="Print a bug report or a reply, with no names.")
@json_option
def diagnose(
    root: Path | None,
    snapshot: Path | None,
    example: str | None,
    report: str | None,
    python: str | None,
    app: str | None,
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
      rdna1fix diagnose --app ~/ComfyUI --log crash.txt
      rdna1fix diagnose --markdown > report.md
      rdna1fix diagnose --report post.txt --markdown
    """
    if markdown and as_json:
        raise click.UsageError("Give only one of --markdown and --json.")
    if app is not None and pid:
        raise click.UsageError("Give only one of --app and --pid.")
    project = None
    if app is not None:
        from rdna1fix.probes.software.project import read_project

        project = read_project(app, os.environ)
    machine = read_machine(root, snapshot, example, python, pid, logs, report, project)
    if markdown:
        return _print_markdown(machine, root, is_reply=bool(report))
    diagnosis = engine.diagnose(machine)
    if pid or (project and not is_for_fix(diagnosis)):  # few commands take those options
        pasting.remember({"--python": machine.stack.python})
    is_this_machine = not any((root, snapshot, example, report, pid))
    if is_this_machine and storage.config_dir().exists():
        from rdna1fix.fix.fixed import once_fixed

        diagnosis = once_fixed(diagnosis, os.environ, own_python=python is not None)
    if as_json:
        output.show_json(diagnosis_json(diagnosis))
    elif verbose:
        output.show(verbose_view(diagnosis))
    else:
        output.show(screen_view(diagnosis))
    return 0 if diagnosis.ok else 1
