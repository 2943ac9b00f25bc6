"""Define the few shapes that every view is made of. No string in them is read as markup."""

from collections.abc import Iterable, Sequence

from rdna1fix.checks import Check
from rdna1fix.errors import Rdna1fixError
from rdna1fix.frozen import frozen

GOOD, WARN, BAD, QUIET, STRONG, COMMAND = "green", "yellow", "red", "dim", "bold", "cyan"

#: Pieces of text, each with its style. They are joined with `+`.
Words = tuple[tuple[str, str], ...]


def words(text: str, style: str = "") -> Words:
    """Return one piece of text with its style."""
    return ((text, style),)


@frozen
class Paragraph:
    """Text that is wrapped to the terminal. Later lines start below its first word."""

    text: str | Words
    indent: int = 0
    label: Words = ()
    most_lines: int | None = None


@frozen
class Verbatim:
    """A line that is never cut, so that it can be pasted.

    With `shell`, a long line is continued after a backslash.
    """

    text: str
    style: str = ""
    indent: int = 0
    shell: bool = False
    is_recipe: bool = False
    """Whether the command makes another set-up. The user's options are then not added to it."""


@frozen
class Table:
    """Rows of cells, with a heading for each column."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str | Words]]


#: What a view returns: things to print one below the other. A string is a plain paragraph.
Block = list[str | Paragraph | Verbatim | Table]


def with_and(items: Sequence[str]) -> str:
    """Join the items as in "a, b and c"."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def styled(text: str, style: str = STRONG) -> Paragraph:
    """Return a paragraph that has one style."""
    return Paragraph(words(text, style))


def commands(lines: Iterable[str], indent: int = 4, is_recipe: bool = False) -> Block:
    """Return these shell lines in the style of commands."""
    return [Verbatim(line, COMMAND, indent, True, is_recipe) for line in lines]


def offer(text: str, *lines: str) -> Block:
    """Return a sentence, and the commands that it introduces."""
    return [text, *commands(lines)]


def check(ok: bool | None, text: str, indent: int = 2) -> Paragraph:
    """Return a line marked "ok" for True, "no" for False, or "warn" for None."""
    mark, style = {True: ("ok", GOOD), False: ("no", BAD), None: ("warn", WARN)}[ok]
    return Paragraph(text, indent, words(mark.ljust(6), style))


def checks_view(checks: Iterable[Check]) -> Block:
    """Show each check, with its remedies below it."""
    block: Block = []
    for one in checks:
        block.append(check(one.ok, one.text))
        for remedy in one.remedies:
            block += [Paragraph(line, 8) for line in remedy.text.splitlines()]
            block += commands(remedy.commands, 10)
    return block


def error_view(error: Rdna1fixError) -> Block:
    """Show the cause of an error, and then its hint."""
    block: Block = [Paragraph(words("Error: ", BAD) + words(error.message))]
    for line in error.hint.splitlines():
        if line.startswith(" "):  # an indented line is a command, and is not wrapped
            block.append(Verbatim(line, COMMAND))
        else:
            block.append(line)
    return block
