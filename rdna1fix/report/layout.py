"""The few shapes that every view is made of. No string in them is ever read as markup."""

from collections.abc import Iterable, Sequence

from rdna1fix.checks import Check
from rdna1fix.errors import Rdna1fixError
from rdna1fix.frozen import frozen

GOOD, WARN, BAD, QUIET, STRONG, COMMAND = "green", "yellow", "red", "dim", "bold", "cyan"

#: Pieces of text, each with its style. They are joined with `+`.
Words = tuple[tuple[str, str], ...]


def words(text: str, style: str = "") -> Words:
    return ((text, style),)


@frozen
class Paragraph:
    """Text wrapped to the terminal, after a label or an indent that later lines line up with."""

    text: str | Words
    indent: int = 0
    label: Words = ()
    most_lines: int | None = None


@frozen
class Verbatim:
    """A line that is never cut, so that it can be pasted. A `shell` one may go on after a `\\`."""

    text: str
    style: str = ""
    indent: int = 0
    shell: bool = False
    is_recipe: bool = False
    """It is one of several that make another set-up, to which the user's options do not apply."""


@frozen
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str | Words]]


#: What a view returns: things to print one below the other. A string is a plain paragraph.
Block = list[str | Paragraph | Verbatim | Table]


def styled(text: str, style: str = STRONG) -> Paragraph:
    return Paragraph(words(text, style))


def commands(lines: Iterable[str], indent: int = 4, is_recipe: bool = False) -> Block:
    return [Verbatim(line, COMMAND, indent, True, is_recipe) for line in lines]


def offer(text: str, *lines: str) -> Block:
    """A sentence, and the commands that it introduces."""
    return [text, *commands(lines)]


def check(ok: bool | None, text: str, indent: int = 2) -> Paragraph:
    """A condition that is met, is not, or (None) calls for a warning."""
    mark, style = {True: ("ok", GOOD), False: ("no", BAD), None: ("warn", WARN)}[ok]
    return Paragraph(text, indent, words(mark.ljust(6), style))


def checks_view(checks: Iterable[Check]) -> Block:
    block: Block = []
    for one in checks:
        block.append(check(one.ok, one.text))
        for remedy in one.remedies:
            block += [
                *(Paragraph(line, 8) for line in remedy.text.splitlines()),
                *commands(remedy.commands, 10),
            ]
    return block


def error_view(error: Rdna1fixError) -> Block:
    """The cause, then the hint. An indented line of the hint is a command, and is not wrapped."""
    hint = (
        Verbatim(line, COMMAND) if line[:1] == " " else line for line in error.hint.splitlines()
    )
    return [Paragraph(words("Error: ", BAD) + words(error.message)), *hint]
