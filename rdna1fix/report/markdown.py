"""A diagnosis as Markdown, for a bug report. Whatever came from outside stays text."""

import re
from collections.abc import Iterable

from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.finding import BASIS_WORDS, Finding
from rdna1fix.diagnosis.routes import Route
from rdna1fix.identity import VERSION
from rdna1fix.report.gpus import card_line
from rdna1fix.report.summary import (
    evidence_text,
    gap_lines,
    software_rows,
    system_line,
    verdict,
)
from rdna1fix.text import printable, regex

_ACTIVE = regex(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=>#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_CODE = regex(r"""(?<!\S)(`[\w ./=()"-]{1,200}`)(?![^\s.,:;])""")
_SUMMONS = regex(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)")


def _one_line(text: str) -> str:
    return printable(without_secrets(text)).replace("\n", "\\n")


def prose(text: str) -> str:
    """Text that makes no markup, link or mention, and starts no new line."""
    escaped = _ACTIVE.sub(r"\\\g<0>", _one_line(text).translate(_ENTITIES))
    return _SUMMONS.sub("&#8203;", escaped)


def _with_code(text: str) -> str:
    """As `prose`, but a plain option or command in backticks is shown as code."""
    parts = _CODE.split(_one_line(text))
    return "".join(part if number % 2 else prose(part) for number, part in enumerate(parts))


def fenced(lines: Iterable[str], language: str = "text") -> str:
    """A code block that none of its lines can end."""
    body = "\n".join(map(_one_line, lines))
    fence = "`" * max([2, *map(len, re.findall("`+", body))]) + "`"
    return f"{fence}{language}\n{body}\n{fence}"


def finding_parts(finding: Finding) -> list[str]:
    """The paragraphs of one finding."""
    parts = [
        f"### {finding.severity}: `{finding.id}`",
        f"{prose(finding.summary)} ({BASIS_WORDS[finding.basis].capitalize()}.)",
        fenced(map(evidence_text, finding.evidence)),
        _with_code(finding.advice),
    ]
    return [*parts, fenced(finding.commands, "sh")] if finding.commands else parts


def _route(route: Route) -> list[str]:
    return [
        f"### `{route.id}`: {prose(route.title)}",
        f"{prose(route.cost)} {prose(route.evidence)}",
        fenced(route.commands, "sh"),
    ]


def diagnosis_markdown(diagnosis: Diagnosis) -> str:
    """A bug report about a machine that was read."""
    machine = diagnosis.situation.machine
    facts = [("Machine", "made up, as an example")] if machine.made_up else []
    facts += [(f"GPU {c.pci_slot or ''}", card_line(c)) for c in diagnosis.situation.cards]
    facts += [*software_rows(diagnosis.situation), ("System", system_line(machine))]
    variables = [f"{name}={value}" for name, value in machine.environment.variables.items()]
    parts = [
        f"# rdna1fix {VERSION} report",
        prose(verdict(diagnosis)),
        "\n".join(f"- **{prose(name.strip())}:** {prose(value)}" for name, value in facts),
        *(["## Variables", fenced(variables)] if variables else []),
        "## Findings" if diagnosis.findings else "",
        *(part for finding in diagnosis.findings for part in finding_parts(finding)),
        *(["## Could not be read", fenced(gap_lines(machine))] if machine.gaps else []),
        "## Ways out, best record first" if diagnosis.routes else "",
        *(part for route in diagnosis.routes for part in _route(route)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
