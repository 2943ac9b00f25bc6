"""Define the options of the commands that test the card."""

import math
import re

import click

from rdna1fix.credentials import without_secrets
from rdna1fix.errors import BadInput
from rdna1fix.smoke.refusals import rocm_below
from rdna1fix.smoke.workloads import DEFAULT_TIMEOUT, NEEDS

env_option = click.option(
    "--env",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A variable for the test, beside your ROCm ones.",
)


def variables(settings: tuple[str, ...]) -> dict[str, str]:
    """Return the values of --env by name. Refuse one that is malformed or holds a secret."""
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


def _rocm(context: click.Context, parameter: click.Parameter, folder: str | None) -> str:
    if folder is None:
        return ""
    return rocm_below(folder)


device_option = click.option(
    "--device",
    metavar="cpu|N",
    callback=_device,
    help="Test PyTorch's GPU number N in place of the RDNA1 card. cpu is a self-test.",
)
rocm_option = click.option(
    "--rocm",
    metavar="DIR",
    callback=_rocm,
    help="Test the ROCm libraries below DIR, such as /usr or /opt/rocm, in place of PyTorch.",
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
    help="Stop your program after this long. Use it for a server.",
)
retry_option = click.option(
    "--retry", is_flag=True, help="Also run what has frozen the machine before."
)
