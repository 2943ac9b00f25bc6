"""`rdna1fix gpus`."""

from pathlib import Path

import click

from rdna1fix.cli import output
from rdna1fix.cli.machine import example_option, read_machine, snapshot_option
from rdna1fix.cli.options import json_option, root_option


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
    from rdna1fix.diagnosis.situation import assess
    from rdna1fix.report.cards import card_json
    from rdna1fix.report.gpus import gpus_view

    situation = assess(read_machine(root, snapshot, example))
    if as_json:
        output.show_json({"gpus": [card_json(card) for card in situation.cards]})
    else:
        output.show(gpus_view(situation))
