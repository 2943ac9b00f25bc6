"""Write a diagnosis as a bug report in Markdown. Text from outside never becomes markup."""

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
from rdna1fix.text import printable

_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=>#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_CODE = re.compile(r"""(?<!\S)(`[\w ./=()"-]{1,200}`)(?![^\s.,:;])""")
_LINK_OR_MENTION = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)")


def _one_line(text: str) -> str:
    return printable(without_secrets(text)).replace("\n", "\\n")


def prose(text: str) -> str:
    """Escape the text, so that it makes no markup, link, mention or new line."""
    escaped = _MARKUP.sub(r"\\\g<0>", _one_line(text).translate(_ENTITIES))
    return _LINK_OR_MENTION.sub("&#8203;", escaped)


def _with_code(text: str) -> str:
    """Escape the text as `prose` does, but keep a plain command in backticks as code."""
    parts = _CODE.split(_one_line(text))
    for number in range(0, len(parts), 2):  # the parts between these are the code
        parts[number] = prose(parts[number])
    return "".join(parts)


def fenced(lines: Iterable[str], language: str = "text") -> str:
    """Return a code block that none of its lines can end."""
    body = "\n".join(map(_one_line, lines))
    longest_run = max(map(len, re.findall("`+", body)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def finding_parts(finding: Finding) -> list[str]:
    """Return the paragraphs of one finding."""
    parts = [
        f"### {finding.severity}: `{finding.id}`",
        f"{prose(finding.summary)} ({BASIS_WORDS[finding.basis].capitalize()}.)",
        fenced(map(evidence_text, finding.evidence)),
        _with_code(finding.advice),
    ]
    if finding.commands:
        return [*parts, fenced(finding.commands, "sh")]
    return parts


def _route(route: Route) -> list[str]:
    return [
        f"### `{route.id}`: {prose(route.title)}",
        f"{prose(route.cost)} {prose(route.evidence)}",
        fenced(route.commands, "sh"),
    ]


def diagnosis_markdown(diagnosis: Diagnosis) -> str:
    """Return a bug report about a machine that was read."""
    machine = diagnosis.situation.machine
    facts = []
    if machine.made_up:
        facts.append(("Machine", "made up, as an example"))
    facts += [(f"GPU {c.pci_slot or ''}", card_line(c)) for c in diagnosis.situation.cards]
    facts += [*software_rows(diagnosis.situation), ("System", system_line(machine))]
    variables = [f"{name}={value}" for name, value in machine.environment.variables.items()]
    parts = [
        f"# rdna1fix {VERSION} report",
        prose(verdict(diagnosis)),
        "\n".join(f"- **{prose(name.strip())}:** {prose(value)}" for name, value in facts),
    ]
    if variables:
        parts += ["## Variables", fenced(variables)]
    if diagnosis.findings:
        parts.append("## Findings")
    for finding in diagnosis.findings:
        parts += finding_parts(finding)
    if machine.gaps:
        parts += ["## Could not be read", fenced(gap_lines(machine))]
    if diagnosis.routes:
        parts.append("## Routes, best first")
    for route in diagnosis.routes:
        parts += _route(route)
    return "\n\n".join(filter(None, parts)) + "\n"
