"""Print: reports to standard output; progress, warnings and questions to standard error."""

import contextlib
import functools
import json
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import click

from rdna1fix.codec import each_text
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import Unanswered
from rdna1fix.frozen import frozen
from rdna1fix.identity import JSON_SCHEMA
from rdna1fix.progress import Progress
from rdna1fix.report.layout import Block, Paragraph, words
from rdna1fix.text import printable

if TYPE_CHECKING:
    from rich.console import Console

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


def show(block: Block, stderr: bool = False) -> None:
    from rdna1fix.report.terminal import render

    with _console(stderr) as console:
        for part in render(block, console):
            console.print(part, crop=False)


def show_json(document: Mapping[str, object]) -> None:
    click.echo(
        json.dumps(each_text({"schema": JSON_SCHEMA, **document}, without_secrets), indent=2)
    )


def note(message: str, label: str = "", style: str = "") -> None:
    """Tell the user something that is not part of the report."""
    show([Paragraph(message, label=words(label, style))], stderr=True)


def warn(message: str) -> None:
    note(message, "Warning: ", "yellow")


def _read_line() -> str:
    """One line and no more, for a command that we start may want the next."""
    if sys.stdin is None:
        return ""
    stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return bytes(stream.readline()).decode(errors="replace")


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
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

    from rich import progress as bars

    title = bars.TextColumn("{task.description}", markup=False)
    columns = (title, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(
            task, description=printable(what), completed=done, total=total
        )


def report(as_json: bool, document: Mapping[str, object], view: Block) -> None:
    if as_json:
        show_json(document)
    else:
        show(view)


@frozen
class Terminal:
    """The `User` of a workflow. `yes` is their consent to everything."""

    yes: bool
    note, warn, progress = staticmethod(note), staticmethod(warn), staticmethod(progress)

    def relay(self, output: bytes, is_error: bool) -> None:
        click.echo(output, nl=False, err=True)

    def ask(self, question: str, word: str | None = None) -> bool:
        """Ask for consent: y or n, or a `word` to type out. With nobody to ask, refuse."""
        if self.yes:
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
