"""Define the command `rdna1fix snapshot`."""

import shlex
from pathlib import Path

import click

from rdna1fix.cli import output
from rdna1fix.cli.machine import log_option, pid_option, read_machine
from rdna1fix.cli.options import json_option, python_option, root_option
from rdna1fix.diagnosis.snapshot import SNAPSHOT, shareable
from rdna1fix.errors import BadInput
from rdna1fix.report.layout import offer


@click.command()
@click.option(
    "--output",
    "-o",
    "file",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Where to save it; - is standard output.",
)
@root_option
@python_option
@pid_option
@log_option
@json_option
def snapshot(
    file: Path,
    root: Path | None,
    python: str | None,
    pid: int | None,
    logs: tuple[str, ...],
    as_json: bool,
) -> None:
    """Save the facts for someone else to diagnose.

    User and host names, home paths, serial numbers and unrelated variables are left out.

    \b
    Examples:
      rdna1fix snapshot --output machine.json --log crash.txt
      rdna1fix diagnose --snapshot machine.json
    """
    if not file.parent.is_dir():
        raise BadInput(f"There is no folder {file.parent}.", "Make it, or choose another --output.")
    machine = shareable(read_machine(root, python=python, pid=pid, logs=logs), root)
    if file == Path("-") or (file.exists() and not file.is_file()):  # a pipe or a device
        with click.open_file(str(file), "w") as stream:
            stream.write(SNAPSHOT.dumps(machine))
        return
    SNAPSHOT.save(file.resolve(), machine)
    said = f"Saved {file}, without names, home paths or serial numbers. To diagnose it:"
    command = shlex.join(["rdna1fix", "diagnose", "--snapshot", str(file)])
    output.report(as_json, {"output": str(file)}, offer(said, command))
