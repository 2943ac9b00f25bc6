"""`rdna1fix status`."""

import os

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option
from rdna1fix.cli.sudo import as_root


@click.command()
@json_option
def status(as_json: bool) -> int:
    """Say where the kernel patch stands, and what comes next.

    It needs no root. As root, it first undoes an install that a crash cut short.

    \b
    Examples:
      rdna1fix status
      rdna1fix status --json
    """
    from rdna1fix.kernel.install import undo, verify
    from rdna1fix.report.install import status_view
    from rdna1fix.report.install_words import status_json

    with output.progress() as update:
        recovered = os.geteuid() == 0 and undo.recover(update)
    now = verify.status()
    command = as_root(*now.standing.command) if now.standing.command else None
    if as_json:
        output.show_json(status_json(now, recovered, command))
    else:
        output.show(status_view(now, command))
    return 1 if now.standing.phase == "interrupted" else 0
