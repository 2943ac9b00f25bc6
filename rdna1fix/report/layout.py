"""The few shapes that every terminal view is made of. No string here is ever read as markup."""

import re
from collections.abc import Iterable

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from rdna1fix.text import printable

GOOD, WARN, BAD, QUIET, STRONG, COMMAND = "green", "yellow", "red", "dim", "bold", "cyan"

# A word of a shell command, with whatever it quotes or substitutes; a comment is one word.
_SHELL_WORD = re.compile(r"""#.*|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")

Block = list[RenderableType]
"""What a view returns: things to print one below the other. An empty string is a blank line."""


def words(text: str, style: str = "") -> Text:
    """Any text, safe to show."""
    return Text.styled(printable(text), style)


class Paragraph:
    """Text wrapped to the terminal, after a label or an indent that later lines line up with."""

    def __init__(self, text: str | Text, indent: int = 0, label: Text | None = None) -> None:
        self._text = words(text) if isinstance(text, str) else text
        self._lead = Text(" " * indent) + (label or Text())

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        margin = self._lead.cell_len
        lines = self._text.wrap(console, max(options.max_width - margin, 20), overflow="fold")
        for number, line in enumerate(lines):
            line.rstrip()
            yield (Text(" " * margin) if number else self._lead) + line


class Verbatim:
    """A line that is never wrapped or cut, so that it can be pasted."""

    def __init__(self, text: str, style: str = "", indent: int = 0) -> None:
        self._text, self._style = " " * indent + printable(text), style

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(self._text, console.get_style(self._style or "none"))
        yield Segment.line()


class _Command:
    """A shell command, continued with backslashes where it is wider than the terminal."""

    def __init__(self, line: str, indent: int) -> None:
        self._line, self._indent = line, indent

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        line, indent = self._line, self._indent
        while indent + len(line) > options.max_width:
            ends = [word.end() for word in _SHELL_WORD.finditer(line)][:-1]
            if not ends:
                break
            cut = max((e for e in ends if indent + e + 2 <= options.max_width), default=ends[0])
            yield Verbatim(line[:cut] + " \\", COMMAND, indent)
            line, indent = line[cut:].lstrip(), self._indent + 2
        yield Verbatim(line, COMMAND, indent)


def commands(lines: Iterable[str], indent: int = 4) -> Block:
    """Commands to paste."""
    return [_Command(line, indent) for line in lines]


def check(ok: bool | None, text: str, indent: int = 2) -> Paragraph:
    """A condition that is met, is not, or (None) calls for a warning."""
    mark, style = {True: ("ok", GOOD), False: ("no", BAD), None: ("warn", WARN)}[ok]
    return Paragraph(text, indent, Text(mark.ljust(6), style=style))


def table(*headers: str, rows: Iterable[Iterable[str | Text]]) -> RenderableType:
    """A plain table whose cells fold and are never cut."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, header_style=STRONG)
    for header in headers:
        grid.add_column(words(header), overflow="fold")
    for row in rows:
        grid.add_row(*(words(cell) if isinstance(cell, str) else cell for cell in row))
    return grid
