"""Print: reports to standard output; progress, warnings and questions to standard error."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import click

from rdna1fix.errors import Unanswered
from rdna1fix.identity import JSON_SCHEMA
from rdna1fix.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from rdna1fix.report.layout import Block

_WIDEST = 100


@functools.cache
def _console(stderr: bool) -> "Console":
    from rich.console import Console

    class PlainConsole(Console):
        def on_broken_pipe(self) -> None:
            self.quiet = True
            raise BrokenPipeError  # rich would exit with 1, which means a finding

    console = PlainConsole(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, _WIDEST)
    return console


def show(block: "Block", stderr: bool = False) -> None:
    """Print a view."""
    console = _console(stderr)
    with console:
        for part in block:
            console.print(part, crop=False)


def show_json(document: Mapping[str, object]) -> None:
    """Print a command's one JSON object."""
    click.echo(json.dumps({"schema": JSON_SCHEMA, **document}, indent=2))


def note(message: str, label: str = "", style: str = "") -> None:
    """Tell the user something that is not part of the report."""
    from rdna1fix.report.layout import Paragraph, words

    show([Paragraph(message, label=words(label, style))], stderr=True)


def warn(message: str) -> None:
    """Print a warning."""
    note(message, "Warning: ", "yellow")


def _read_line() -> str:
    """One line and no more, for a command that we start may want the next."""
    if sys.stdin is None:
        return ""
    stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return bytes(stream.readline()).decode(errors="replace")


def ask(question: str, yes: bool, word: str | None = None) -> bool:
    """Ask for consent: y or n, or a `word` to type out. With nobody to ask, refuse."""
    if yes:
        return True
    how = f"Type '{word}' to go on" if word else "[y/N]"
    note(question)
    click.echo(f"{how}: ", nl=False, err=True)
    answer = _read_line()
    if not answer.endswith("\n") or not sys.stdin.isatty():
        click.echo(err=True)
    if not answer:
        raise Unanswered(
            "This step needs your consent, and got no answer.", "Add --yes to give it."
        )
    return answer.strip().lower() in ((word,) if word else ("y", "yes"))


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield `update(what, done, total)`: a bar on a terminal, else a line for each new `what`."""
    console = _console(True)
    if not console.is_terminal:
        last = None

        def tell(what: str, done: int, total: int | None) -> None:
            nonlocal last
            if what != last:
                note(what)
            last = what

        yield tell
        return

    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    title = TextColumn("{task.description}", markup=False)
    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(
            task, description=printable(what), completed=done, total=total
        )
