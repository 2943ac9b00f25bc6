"""Define the options that mean the same in every command that has them."""

from pathlib import Path

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
yes_option = click.option(
    "--yes", "-y", is_flag=True, help="Agree to each step without being asked."
)
python_option = click.option(
    "--python",
    metavar="EXE",
    help="The Python that has your PyTorch (default: the active environment's, else PATH's).",
)
root_option = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Read the machine whose sys, dev, proc and etc are below DIR.",
)
example_option = click.option(
    "--example", metavar="NAME", help="Read a bundled, made-up machine: rx5600xt."
)
