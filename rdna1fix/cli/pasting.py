"""Adapt the rdna1fix commands in a view, so that they work when the user pastes them.

Each gets the options that the user gave, and the name by which this install is started.
"""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rdna1fix import storage
from rdna1fix.cli.sudo import as_root
from rdna1fix.report.layout import COMMAND, Block, Paragraph, Verbatim

_TESTS = ("fix", "check", "smoke", "fallback", "install")
#: The options that say what the work is about, and the commands that take each.
KEPT = {
    "--root": ("diagnose", "gpus", "snapshot"),
    "--snapshot": ("diagnose", "gpus"),
    "--example": ("diagnose", "gpus"),
    "--app": ("diagnose", "fix"),
    "--python": ("diagnose", "audit", "snapshot", *_TESTS),
    "--device": ("check", "smoke", "fallback"),
    "--need": ("fix", "smoke", "fallback", "install"),
    "--timeout": _TESTS,
    "--index-url": ("fix",),
}
#: Any number of NAME=value words before a command.
_SETTINGS = r"(?:\w+=(?:'[^']*'|[^\s'])* )*"
_OF_ANOTHER_MACHINE = {"--example", "--report", "--markdown"}

#: The options of KEPT that the user gave, with their values.
given: dict[str, str] = {}


def remember(options: Mapping[str, Any]) -> None:
    """Note the options that suggested commands are to repeat.

    `--device cpu` is left out, because the step after a self-test is a test of the card.
    """
    for name in KEPT:
        value = options.get(name)
        if isinstance(value, str) and value != "cpu":
            given[name] = value


def _with_options(line: str) -> str:
    """Add the remembered options that this command takes and does not have yet."""
    found = re.match(r"((?:sudo )?(?:\S.*\| )?rdna1fix ([\w-]+))(.*)", line, re.DOTALL)
    if not found:
        return line
    start, command, rest = found.groups()
    present = {word.partition("=")[0] for word in rest.partition(" -- ")[0].split()}
    if present & _OF_ANOTHER_MACHINE:
        return line
    if "--ollama" in present or " -- llama-server " in rest:  # an LLM needs no Python
        present.add("--python")
    if "|" in start:  # the piped input is from this machine, so no other may be named
        present |= {"--root", "--snapshot", "--example"}
    wanted = {n: v for n, v in given.items() if command in KEPT[n] and n not in present}
    more = "".join(f" {name} {shlex.quote(value)}" for name, value in wanted.items())
    return start + more + rest


def _as_installed(text: str, before: str) -> str:
    """Replace the word `rdna1fix` with the way in which this install is started.

    `before` is a pattern for what precedes a command. sudo needs a full path, because it does not
    find a program that a user has installed. `./start` gives its own path in a variable.
    """
    if "sudo " in text:
        program = as_root().removeprefix("sudo ")
        text = re.sub(rf"(sudo {_SETTINGS})rdna1fix(?= )", lambda found: found[1] + program, text)
    start = os.environ.get("RDNA1FIX_START")
    if not start:
        return text
    home = f"{storage.home()}/"
    name = shlex.quote(start.removeprefix(home))
    if start.startswith(home):
        name = f"~/{name}"
    return re.sub(rf"((?:{before}){_SETTINGS})rdna1fix(?= )", lambda found: found[1] + name, text)


def _in_prose(text: str) -> str:
    return _as_installed(text, "`")


def pasteable(block: Block) -> Block:
    """Return the view, with each rdna1fix command in it adapted."""

    def each(part: Any) -> Any:
        if isinstance(part, Verbatim) and part.style == COMMAND:
            line = part.text.lstrip(" ")
            margin = part.text[: len(part.text) - len(line)]
            line = line if part.is_recipe else _with_options(line)
            return replace(part, text=margin + _as_installed(line, r"^|[|&(] ?|(?<= -- )"))
        if isinstance(part, Paragraph) and not isinstance(part.text, str):
            return replace(part, text=tuple((_in_prose(one), style) for one, style in part.text))
        if isinstance(part, Paragraph):
            return replace(part, text=each(part.text))
        if isinstance(part, str):
            return _in_prose(part)
        return part

    return list(map(each, block))
