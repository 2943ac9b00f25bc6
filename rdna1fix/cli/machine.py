"""Define the options that choose which machine a command reads, and read that machine."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from rdna1fix.probes.collect import collect
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.software.apps import Project

snapshot_option = click.option(
    "--snapshot",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Read the facts that `rdna1fix snapshot` saved.",
)
pid_option = click.option(
    "--pid",
    type=click.IntRange(min=1),
    metavar="N",
    help="Take the variables and libraries of this running process.",
)
app_option = click.option(
    "--app",
    metavar="DIR",
    help="Take the Python and the variables from this app's or project's folder.",
)
log_option = click.option(
    "--log",
    "logs",
    multiple=True,
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILE",
    help="Look for known errors in this log; - is standard input. May be repeated.",
)


def read_machine(
    root: Path | None,
    snapshot: Path | None = None,
    example: str | None = None,
    python: str | None = None,
    pid: int | None = None,
    logs: Sequence[str] = (),
    report: str | None = None,
    project: Project | None = None,
) -> Machine:
    """Read the machine that the options name. With none of them, read this machine."""
    if sum(source is not None for source in (root, snapshot, example, report)) > 1:
        raise click.UsageError("Give only one of --root, --snapshot, --example and --report.")
    if snapshot is None and example is None and report is None:
        return collect(root, python=python, pid=pid, logs=logs, project=project)
    if python is not None or pid is not None or project:
        raise click.UsageError("That machine has its own Python. Drop --python, --pid and --app.")
    # A diagnosis of this machine saves over 5 ms by not importing these.
    from rdna1fix.diagnosis.snapshot import load_example, load_snapshot
    from rdna1fix.probes.logs.reading import read_files
    from rdna1fix.probes.pasted.report import read_report

    if report is not None:
        machine = read_report(report)
    elif snapshot:
        machine = load_snapshot(snapshot)
    else:
        machine = load_example(example or "")
    events = (*machine.log_events, *read_files(logs))
    return replace(machine, log_events=events, logs=machine.logs + len(set(logs)))
