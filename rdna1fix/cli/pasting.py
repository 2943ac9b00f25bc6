"""Make the rdna1fix commands in a view work as pasted: on this install, and for this program."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rdna1fix import storage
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
_SETTINGS = r"(?:\w+=(?:'[^']*'|[^\s'])* )*"
_OF_ANOTHER_MACHINE = {"--example", "--report", "--markdown"}

#: Those of them that the user gave.
given: dict[str, str] = {}


def remember(options: Mapping[str, Any]) -> None:
    """A self-test's `--device cpu` is what the next command is to do without."""
    named = {name: value for name, value in options.items() if isinstance(value, str)}
    given.update({name: named[name] for name in KEPT if named.get(name, "cpu") != "cpu"})


def _with_options(line: str) -> str:
    if not (found := re.match(r"((?:sudo )?(?:\S.*\| )?rdna1fix ([\w-]+))(.*)", line, re.DOTALL)):
        return line
    start, command, rest = found.groups()
    present = {word.partition("=")[0] for word in rest.partition(" -- ")[0].split()}
    if present & _OF_ANOTHER_MACHINE:
        return line
    present |= {"--root", "--snapshot", "--example"} if "|" in start else set()  # it reads this one
    wanted = {n: v for n, v in given.items() if command in KEPT[n] and n not in present}
    more = "".join(f" {name} {shlex.quote(value)}" for name, value in wanted.items())
    return start + more + rest


def _as_installed(text: str, before: str) -> str:
    """`./start` names itself in a variable. sudo finds no program that a user has installed."""
    if "sudo " in text:
        from rdna1fix.cli.sudo import as_root

        program = as_root().removeprefix("sudo ")
        text = re.sub(rf"(sudo {_SETTINGS})rdna1fix(?= )", lambda found: found[1] + program, text)
    if not (start := os.environ.get("RDNA1FIX_START")):
        return text
    is_at_home = start.startswith(home := f"{storage.home()}/")
    name = "~/" * is_at_home + shlex.quote(start.removeprefix(home))
    return re.sub(rf"((?:{before}){_SETTINGS})rdna1fix(?= )", lambda found: found[1] + name, text)


def _in_prose(text: str) -> str:
    return _as_installed(text, "`")


def pasteable(block: Block) -> Block:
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
        return _in_prose(part) if isinstance(part, str) else part

    return list(map(each, block))
