"""`rdna1fix check`."""

import os
import sys
from dataclasses import replace
from typing import Literal

import click

from rdna1fix.check.workflow import run_check
from rdna1fix.cli import output
from rdna1fix.cli.options import json_option, python_option, yes_option
from rdna1fix.cli.smoke_options import device_option, for_option, retry_option, timeout_option
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.llm.commands import is_llama_cpp, is_ollama
from rdna1fix.profiles.goal import read_goal
from rdna1fix.profiles.shared_input import SharedInput
from rdna1fix.report.check import check_json, check_view
from rdna1fix.smoke.plan import SmokeOptions


@frozen
class _Onlooker(output.Terminal):
    """The program's output goes where it would have gone."""

    def relay(self, output: bytes, is_error: bool) -> None:
        click.echo(output, nl=False, err=is_error)


@click.command(context_settings={"allow_interspersed_args": False})
@python_option
@device_option
@timeout_option
@for_option
@click.option("--repair", is_flag=True, help="Find and save a detour for each bad operator.")
@click.option("--ollama", metavar="MODEL", help="Compare this model of ollama's, with no COMMAND.")
@retry_option
@yes_option
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def check(
    python: str | None,
    device: int | Literal["cpu"] | None,
    timeout: float,
    seconds: float | None,
    repair: bool,
    ollama: str | None,
    retry: bool,
    yes: bool,
    as_json: bool,
    command: tuple[str, ...],
) -> int:
    """Compare your own program or LLM with the CPU.

    COMMAND really runs, and may write its files. Its operators are compared with the CPU: each the
    first time that it meets new shapes, types or options, and again as the run goes on. Ctrl-C
    stops the program, and you still get the report.

    For llama.cpp and ollama, fixed prompts run on the card and on the CPU with your own model. You
    learn whether the card is right, and how fast both are. Nothing is downloaded.

    \b
    Examples:
      rdna1fix check -- python train.py
      rdna1fix check --repair -- python train.py    and route around it
      rdna1fix check --for 120 -- python main.py    a server never ends
      rdna1fix check -- llama-server -m model.gguf  an LLM in llama.cpp
      rdna1fix check --ollama llama3.2              or in ollama
    """
    if ollama is not None and command:
        raise click.UsageError("Give only one of --ollama and a command.")
    if ollama is not None:
        command = ("ollama", "run", ollama)
    if not command:
        raise click.UsageError("Give your program after --, or a model with --ollama.")
    if is_ollama(command) or is_llama_cpp(command):
        if python or device is not None or seconds or repair or retry:
            raise click.UsageError(
                "--python, --device, --for, --repair and --retry are for PyTorch; drop them."
            )
        from rdna1fix.cli.check_llm import check_llm

        return check_llm(command, timeout, yes, as_json)

    goal = read_goal(None, command, seconds, os.environ)
    if goal.program:  # all our questions come first, so the rest of the input is the program's
        shared = SharedInput() if repair else None
        goal = replace(goal, program=replace(goal.program, takes_input=True, shared_input=shared))
    user = (output.Terminal if as_json else _Onlooker)(yes)
    outcome = run_check(
        goal, python, SmokeOptions(device=device, timeout=timeout, retry=retry), repair, user
    )
    options = sys.argv[sys.argv.index("check") + 1 : -len(command)]
    given = [word for word in options if word not in ("--", "--repair")]
    output.report(
        as_json, check_json(outcome), check_view(outcome, device == "cpu", given, command)
    )
    checked = outcome.checked
    if checked.bad or checked.program_failed:
        return 1
    return 0 if checked.passed else Refused.exit_code
