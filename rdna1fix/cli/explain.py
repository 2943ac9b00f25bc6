"""Define the command `rdna1fix explain`."""

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option
from rdna1fix.diagnosis.explanations import finding_ids
from rdna1fix.probes.programs import program_called, programs
from rdna1fix.report import explanation as views
from rdna1fix.report.programs import program_json


def _complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [name for name in (*finding_ids(), *programs()) if name.startswith(start)]


@click.command()
@click.argument("name", metavar="[ID|PROGRAM]", required=False, shell_complete=_complete)
@json_option
def explain(name: str | None, as_json: bool) -> None:
    """Explain a finding, or how a program runs on RDNA1.

    Each text has its sources. With no name, list the findings and the programs.

    \b
    Examples:
      rdna1fix explain
      rdna1fix explain memory-model-mismatch
      rdna1fix explain comfyui
    """
    if name is None:
        output.report(as_json, views.index_json(), views.index_view())
    elif program := program_called(name):
        output.report(as_json, program_json(program), views.program_view(program))
    else:
        output.report(as_json, views.explanation_json(name), views.explanation_view(name))
