"""Lay text out for a terminal. rich takes a quarter of a `diagnose` to import, so it has tables."""

import re
import textwrap
from collections.abc import Iterator

from rdna1fix.credentials import without_secrets
from rdna1fix.report.layout import Paragraph, Verbatim, Words, words
from rdna1fix.text import printable, regex

_SHELL_WORD = regex(r"""#.*|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_MORE = "..."


def harmless(text: str | Words) -> Words:
    pieces = words(text) if isinstance(text, str) else text
    return tuple((printable(without_secrets(piece)).expandtabs(), style) for piece, style in pieces)


def _plain(text: Words) -> str:
    return "".join(piece for piece, _ in text)


def _stretch(text: Words, start: int, end: int) -> Words:
    found = []
    for piece, style in text:
        found.append((piece[max(start, 0) : max(end, 0)], style))
        start, end = start - len(piece), end - len(piece)
    return tuple(found)


def _wrapped(paragraph: Paragraph, width: int) -> Iterator[Words]:
    """A command in backticks stays on one line, so that it can be pasted."""
    lead = words(" " * paragraph.indent) + harmless(paragraph.label)
    text, margin = harmless(paragraph.text), len(_plain(lead))
    room, end = max(width - margin, 20), 0
    joined = re.sub("`[^`\n]*`", lambda span: span[0].replace(" ", "\0"), _plain(text))
    lines = [
        line
        for part in joined.split("\n")
        for line in textwrap.wrap(part, room, break_on_hyphens=False) or [""]
    ]
    for number, line in enumerate(lines[: paragraph.most_lines], 1):
        start = joined.index(line, end)
        is_cut = number == paragraph.most_lines and number < len(lines)
        end = start + (room - len(_MORE) if is_cut else len(line))
        yield lead + _stretch(text, start, end) + words(_MORE * is_cut)
        lead = words(" " * margin)


def _continued(part: Verbatim, width: int) -> Iterator[str]:
    line, indent = without_secrets(part.text), part.indent
    while part.shell and indent + len(line) > width:
        if not (ends := [word.end() for word in _SHELL_WORD.finditer(line)][:-1]):
            break
        cut = max((end for end in ends if indent + end + 2 <= width), default=ends[0])
        yield " " * indent + line[:cut] + " \\"
        line, indent = line[cut:].lstrip(), part.indent + 2
    yield " " * indent + line


def _coloured(piece: str, style: str) -> str:
    codes = ";".join(map(_CODES.__getitem__, style.split()))
    return f"\x1b[{codes}m{piece}\x1b[0m" if codes and piece else piece


def render(part: str | Paragraph | Verbatim, width: int, colour: bool = False) -> list[str]:
    if isinstance(part, Verbatim):
        lines = [words(printable(line), part.style) for line in _continued(part, width)]
    else:
        lines = list(_wrapped(Paragraph(part) if isinstance(part, str) else part, width))
    return ["".join(_coloured(*one) for one in line) if colour else _plain(line) for line in lines]
