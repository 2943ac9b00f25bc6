"""Define the command `rdna1fix audit`."""

import contextlib
import functools
import os

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option, python_option
from rdna1fix.diagnosis.audit import judge_all, parse_target, running_as
from rdna1fix.diagnosis.situation import assess
from rdna1fix.probes.collect import collect_hardware
from rdna1fix.probes.gpucode.hazards import count_hazards, find_objdump
from rdna1fix.probes.gpucode.survey import survey
from rdna1fix.report.audit import audit_json, audit_view


@click.command(short_help="Show which GPU code each library carries.")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="GFX",
    help="The target to look for, such as gfx1010 (default: your card's). May be repeated.",
)
@click.option(
    "--deep", is_flag=True, help="Count the gfx1030 instructions that are unsafe on RDNA1."
)
@python_option
@json_option
def audit(
    paths: tuple[str, ...], targets: tuple[str, ...], deep: bool, python: str | None, as_json: bool
) -> int:
    """Show which GPU code each library carries, from its files alone.

    A PATH is a library, a folder, a Python environment or a wheel. With none, this audits the
    Python in use, ROCm, the distribution's packages, ollama and llama.cpp. It exits with 1 if a
    needed library lacks the target.

    \b
    Examples:
      rdna1fix audit
      rdna1fix audit torch-*.whl --target gfx1010
      rdna1fix audit --deep venv/
    """
    presented_as: list[str] = []
    if targets:
        wanted = [parse_target(target) for target in targets]
    else:
        wanted, presented_as = _of_cards()
    objdump = None
    if deep:
        objdump = find_objdump(os.environ)
    with contextlib.ExitStack() as stack:
        # The progress bar is opened at its first use, so a quick audit shows none.
        bar = functools.cache(lambda: stack.enter_context(output.progress()))
        found = survey(paths, python, os.environ, lambda *state: bar()(*state))
        hazards = None
        if objdump:
            hazards = count_hazards(found, objdump, bar())
    result = judge_all([one.library for one in found], wanted, presented_as, hazards)
    output.report(as_json, audit_json(result), audit_view(result))
    return result.exit_code


def _of_cards() -> tuple[list[str], list[str]]:
    """Return the real targets of the cards that matter, and those that an override gives them."""
    situation = assess(collect_hardware())
    discrete = [card for card in situation.compute_cards if not card.integrated]
    cards = situation.rdna1 or discrete or situation.compute_cards
    real = [running_as(card.gfx, os.environ.get("HSA_XNACK")) for card in cards if card.gfx]
    return real, [c.effective_gfx for c in cards if c.effective_gfx and c.effective_gfx != c.gfx]
