"""Print reports to standard output, and progress, warnings and questions to standard error."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TextIO

import click

from rdna1fix import debug
from rdna1fix.cli.pasting import pasteable
from rdna1fix.codec import each_text
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import Unanswered
from rdna1fix.frozen import frozen
from rdna1fix.identity import JSON_SCHEMA
from rdna1fix.progress import Progress
from rdna1fix.report.layout import Block, Paragraph, Table, words
from rdna1fix.report.terminal import render
from rdna1fix.text import printable

_WIDEST = 100


def _width() -> int:
    stated = os.environ.get("COLUMNS", "")
    if stated.isdecimal():
        return int(stated) or 80
    for descriptor in (1, 2):
        with debug.ignoring(OSError):
            return os.get_terminal_size(descriptor).columns or 80
    return 80


def _is_terminal(stream: TextIO | None) -> bool:
    is_one = bool(os.environ.get("FORCE_COLOR") or (stream and stream.isatty()))
    return is_one and os.environ.get("TERM") != "dumb"


def show(block: Block, stderr: bool = False) -> None:
    """Print a view, wrapped to the terminal, and with commands that work when pasted."""
    stream = sys.stderr if stderr else sys.stdout
    width = min(_width(), _WIDEST)
    colour = _is_terminal(stream) and not os.environ.get("NO_COLOR")
    lines = []
    for part in pasteable(block):
        if isinstance(part, Table):
            from rdna1fix.report.tables import render_table  # rich takes some 25 ms to import

            lines += render_table(part, width, colour)
        else:
            lines += render(part, width, colour)
    if stream:
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()


def show_json(document: Mapping[str, object]) -> None:
    """Print one JSON object, with its schema number and without secrets."""
    click.echo(
        json.dumps(each_text({"schema": JSON_SCHEMA, **document}, without_secrets), indent=2)
    )


def note(message: str, label: str = "", style: str = "") -> None:
    """Tell the user something that is not part of the report."""
    show([Paragraph(message, label=words(label, style))], stderr=True)


def warn(message: str) -> None:
    """Print a warning to standard error."""
    note(message, "Warning: ", "yellow")


def _read_line() -> str:
    """Read one line and no more, because a command that we start may need the next one."""
    if sys.stdin is None:
        return ""
    stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return bytes(stream.readline()).decode(errors="replace")


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Yield `update(what, done, total)`: a bar on a terminal, else a line for each new `what`."""
    if not _is_terminal(sys.stderr):
        last = None

        def tell(what: str, done: int, total: int | None) -> None:
            nonlocal last
            if what != last:
                note(what)
            last = what

        yield tell
        return

    # rich takes some 25 ms to import, and `diagnose` does not need it.
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    title = bars.TextColumn("{task.description}", markup=False)
    columns = (title, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(
            task, description=printable(what), completed=done, total=total
        )


def report(as_json: bool, document: Mapping[str, object], view: Block) -> None:
    """Print the document with --json, and otherwise the view."""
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
        """Pass a program's output on to standard error."""
        click.echo(output, nl=False, err=True)

    def ask(self, question: str, word: str | None = None) -> bool:
        """Ask for consent, and return whether it was given.

        The answer is y or n, or a `word` that must be typed out. Raise Unanswered if no answer
        comes.
        """
        is_agreed = self.yes or self._answer(question, word)
        if is_agreed:
            debug.work_begins(f"agreed: {question}")
        return is_agreed

    def _answer(self, question: str, word: str | None) -> bool:
        how, agreeing = "[y/N]", ["y", "yes"]
        if word:
            how, agreeing = f"Type '{word}' to go on", [word]
        note(question)
        click.echo(f"{how}: ", nl=False, err=True)
        answer = _read_line()
        if not answer.endswith("\n") or not sys.stdin.isatty():
            click.echo(err=True)
        if not answer:
            raise Unanswered(
                "This step needs your consent, and got no answer.", "Add --yes to give it."
            )
        return answer.strip().lower() in agreeing
