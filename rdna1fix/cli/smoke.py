"""Define the command `rdna1fix smoke`."""

import os
from typing import Literal

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option, python_option, yes_option
from rdna1fix.cli.smoke_options import (
    device_option,
    need_option,
    retry_option,
    rocm_option,
    timeout_option,
)
from rdna1fix.errors import Refused
from rdna1fix.report.smoke import smoke_json, smoke_view
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.refusals import any_python, users_python
from rdna1fix.smoke.workflow import smoke_test


@click.command()
@python_option
@rocm_option
@device_option
@need_option
@timeout_option
@retry_option
@yes_option
@json_option
def smoke(
    python: str | None,
    rocm: str,
    device: int | Literal["cpu"] | None,
    need: str,
    timeout: float,
    retry: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Test whether Conv2d is right on your card.

    It tests copies, Conv2d, training and fp16, with your PyTorch and your variables. Every element
    is compared with the CPU. After a hang, a crash or a freeze, it names the case that caused it.

    \b
    Examples:
      rdna1fix smoke                         is fp32 training right?
      rdna1fix smoke --need fp16             and fp16 too?
      rdna1fix smoke --python .venv/bin/python
      rdna1fix smoke --rocm /opt/rocm        ROCm's own libraries, without PyTorch
      rdna1fix smoke --device cpu            a self-test, without the card
    """
    if rocm and device == "cpu":
        raise click.UsageError("ROCm's libraries do not run on the CPU. Drop --device cpu.")
    python = any_python(python) if rocm else users_python(python)
    options = SmokeOptions(need, device, timeout, retry=retry)
    report = smoke_test(python, dict(os.environ), options, output.Terminal(yes), rocm)
    output.report(as_json, smoke_json(report), smoke_view(report))
    if report.lacks_a_library:
        return Refused.exit_code
    return 0 if report.passed and not report.card_lost else 1
