"""Define the command `rdna1fix status`."""

import os

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option
from rdna1fix.cli.sudo import as_root
from rdna1fix.fix.stored import fixed_projects
from rdna1fix.install import undo
from rdna1fix.report.stored import projects_json, projects_view
from rdna1fix.report.trial import status_json, status_view
from rdna1fix.trial import verify


@click.command()
@json_option
def status(as_json: bool) -> int:
    """List the fixed projects, and say where the kernel patch stands.

    It needs no root. As root, it first undoes an install that a crash cut short.

    \b
    Examples:
      rdna1fix status
      rdna1fix status --json
    """
    recovered = False
    if os.geteuid() == 0:
        with output.progress() as update:
            recovered = undo.recover(update)
    now = verify.status()
    command = None
    if now.patch.command:
        command = as_root(*now.patch.command)
    projects, unused = fixed_projects(os.environ)
    document = status_json(now, recovered, command) | projects_json(projects, unused)
    output.report(as_json, document, [*projects_view(projects, unused), *status_view(now, command)])
    return 1 if now.patch.phase == "interrupted" else 0
