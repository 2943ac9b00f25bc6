"""`rdna1fix check` for ollama and llama.cpp."""

import os
from collections.abc import Sequence

import click

from rdna1fix.cli import output
from rdna1fix.diagnosis.situation import assess
from rdna1fix.llm.commands import is_ollama, ollama_model
from rdna1fix.llm.workflow import Bench, check_llama_cpp, check_ollama
from rdna1fix.probes.collect import collect_hardware
from rdna1fix.report.llm import comparison_view, llm_check_json

_EXIT_CODES = {
    "pass": 0,
    "wrong": 1,
    "error": 1,
    "program-failed": 1,
    "inconclusive": 3,
    "not-on-card": 3,
}


def check_llm(command: Sequence[str], timeout: float, yes: bool, as_json: bool) -> int:
    """Compare the command's model on the card with the CPU. Report, and give the exit code."""
    cards = assess(collect_hardware()).rdna1
    bench = Bench(cards, os.environ, timeout, output.Terminal(yes))
    if not is_ollama(command):
        result = check_llama_cpp(command, os.getcwd(), bench)
    elif model := ollama_model(command):
        result = check_ollama(command[0], model, bench)
    else:
        raise click.UsageError("Name one of ollama's models: rdna1fix check --ollama MODEL")
    output.report(as_json, llm_check_json(result), comparison_view(result, command))
    return _EXIT_CODES[result.status]
