"""Define the command `rdna1fix verify`."""

import os

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import dry_run_option, json_option, yes_option
from rdna1fix.cli.smoke_options import env_option, rocm_option, variables
from rdna1fix.cli.sudo import need_root
from rdna1fix.errors import Refused
from rdna1fix.install import undo
from rdna1fix.report.trial import verify_json, verify_view
from rdna1fix.trial import verify as trial


@click.command()
@click.option("--python", metavar="EXE", help="Test with this Python, not the recorded one.")
@rocm_option
@env_option
@dry_run_option
@yes_option
@json_option
def verify(
    python: str | None,
    rocm: str,
    settings: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """After the reboot: test the patched driver, and keep it or roll it back.

    The Conv2d test runs as the user, and with the variables, that `install` recorded. If the
    machine freezes, the next boot is stock. --dry-run makes only the harmless checks.

    \b
    Examples:
      sudo "$(command -v rdna1fix)" verify
      sudo /usr/lib/rdna1fix/verify        the same, without this package
    """
    more = variables(settings)
    if os.geteuid() == 0 and not dry_run:
        with output.progress() as update:
            undo.recover(update)
    trial.verifiable()
    need_root("Verifying")
    result = trial.dry_run(python, rocm)
    if not dry_run:
        question = "This test froze the machine on the stock driver. Is your work saved?"
        if result.may_freeze and not output.Terminal(yes).ask(question):
            raise Refused("The test was not run.", "Without a pass, the next boot is stock.")
        with output.progress() as update:
            result = trial.verify(python, update, more, rocm)
    output.report(as_json, verify_json(result), verify_view(result))
    return 1 if result.verdict == "failed" else 0
