"""Options that mean the same in every command that has them."""

import math
import re
from pathlib import Path

import click

from rdna1fix.credentials import without_secrets
from rdna1fix.errors import BadInput
from rdna1fix.smoke.workloads import DEFAULT_TIMEOUT, NEEDS

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan; change nothing.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Consent without being asked.")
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
env_option = click.option(
    "--env",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A variable for the test, beside your ROCm ones.",
)


def variables(settings: tuple[str, ...]) -> dict[str, str]:
    for setting in settings:
        if not re.match(r"[A-Za-z_]\w*=", setting, re.ASCII):
            raise BadInput(f"--env {setting} is not NAME=VALUE.", "For example: --env FOO=1")
        if without_secrets(setting) != setting:
            raise BadInput(
                f"--env {setting.partition('=')[0]} holds a secret, which would be stored.",
                "Leave it out: the test uses no network.",
            )
    return {name: value for name, _, value in (setting.partition("=") for setting in settings)}


def _seconds(
    context: click.Context, parameter: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("give a number of seconds above 0.")
    return value


def _device(
    context: click.Context, parameter: click.Parameter, word: str | None
) -> int | str | None:
    if word is None or word == "cpu":
        return word
    if not word.isdecimal() or len(word) > 4:
        raise click.BadParameter("give cpu, or a GPU's number in PyTorch, such as 0.")
    return int(word)


device_option = click.option(
    "--device",
    metavar="cpu|N",
    callback=_device,
    help="PyTorch's GPU number N in place of the RDNA1 card, or the CPU as a self-test.",
)
need_option = click.option(
    "--need",
    type=click.Choice(NEEDS),
    default="training",
    show_default=True,
    help="What must be right for a pass. Each includes those before it.",
)
timeout_option = click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    callback=_seconds,
    help="How long each case or operator may take, MIOpen's first compile included.",
)
for_option = click.option(
    "--for",
    "seconds",
    type=float,
    metavar="SECONDS",
    callback=_seconds,
    help="Stop your program after this long; a server never ends.",
)
retry_option = click.option(
    "--retry", is_flag=True, help="Run again what took the machine down before."
)
example_option = click.option(
    "--example", metavar="NAME", help="Read a bundled, made-up machine: rx5600xt."
)
