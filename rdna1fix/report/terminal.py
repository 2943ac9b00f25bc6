"""Wrap and colour text for a terminal.

rich is slow to import, so it is used only for tables, in tables.py.
"""

import re
import textwrap
from collections.abc import Iterator

from rdna1fix.credentials import without_secrets
from rdna1fix.report.layout import Paragraph, Verbatim, Words, words
from rdna1fix.text import printable

_SHELL_WORD = re.compile(r"""#.*|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_MORE = "..."


def harmless(text: str | Words) -> Words:
    """Return the text without secrets, and with no character that could control a terminal."""
    pieces = words(text) if isinstance(text, str) else text
    return tuple((printable(without_secrets(piece)).expandtabs(), style) for piece, style in pieces)


def _plain(text: Words) -> str:
    return "".join(piece for piece, _ in text)


def _slice(text: Words, start: int, end: int) -> Words:
    """Return the characters from `start` to `end`, with their styles."""
    found = []
    for piece, style in text:
        found.append((piece[max(start, 0) : max(end, 0)], style))
        start, end = start - len(piece), end - len(piece)
    return tuple(found)


def _wrapped(paragraph: Paragraph, width: int) -> Iterator[Words]:
    """Yield a paragraph's lines. A command in backticks stays on one line, to be pasted."""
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
        if is_cut:
            end = start + room - len(_MORE)
            yield lead + _slice(text, start, end) + words(_MORE)
        else:
            end = start + len(line)
            yield lead + _slice(text, start, end)
        lead = words(" " * margin)


def _continued(part: Verbatim, width: int) -> Iterator[str]:
    """Yield the line. A long shell command is split between words, with backslashes."""
    line, indent = without_secrets(part.text), part.indent
    while part.shell and indent + len(line) > width:
        ends = [word.end() for word in _SHELL_WORD.finditer(line)][:-1]
        if not ends:
            break
        cut = max((end for end in ends if indent + end + 2 <= width), default=ends[0])
        yield " " * indent + line[:cut] + " \\"
        line, indent = line[cut:].lstrip(), part.indent + 2
    yield " " * indent + line


def _coloured(piece: str, style: str) -> str:
    codes = ";".join(_CODES[name] for name in style.split())
    if codes and piece:
        return f"\x1b[{codes}m{piece}\x1b[0m"
    return piece


def render(part: str | Paragraph | Verbatim, width: int, colour: bool = False) -> list[str]:
    """Return the lines of one part of a view, for a terminal of this width."""
    if isinstance(part, str):
        part = Paragraph(part)
    if isinstance(part, Verbatim):
        lines = [words(printable(line), part.style) for line in _continued(part, width)]
    else:
        lines = list(_wrapped(part, width))
    if not colour:
        return [_plain(line) for line in lines]
    return ["".join(_coloured(piece, style) for piece, style in line) for line in lines]
