"""Define the command `rdna1fix gpus`."""

from pathlib import Path

import click

from rdna1fix.cli import output
from rdna1fix.cli.machine import read_machine, snapshot_option
from rdna1fix.cli.options import example_option, json_option, root_option
from rdna1fix.diagnosis.situation import assess
from rdna1fix.report.gpus import card_json, gpus_view


@click.command()
@root_option
@snapshot_option
@example_option
@json_option
def gpus(root: Path | None, snapshot: Path | None, example: str | None, as_json: bool) -> None:
    """List the AMD GPUs, their memory and their limits.

    \b
    Examples:
      rdna1fix gpus
      rdna1fix gpus --example rx5600xt --json
    """
    situation = assess(read_machine(root, snapshot, example))
    output.report(as_json, {"gpus": list(map(card_json, situation.cards))}, gpus_view(situation))
