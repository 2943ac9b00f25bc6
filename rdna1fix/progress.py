"""How work tells its caller where it is, and asks the user."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

#: Told what is being done, how much of it is done, and of how much if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(what: str, done: int, total: int | None) -> None:
    """A `Progress` that tells nobody."""


class User(Protocol):
    """Whoever started a workflow. With a `word`, consent is to type that out."""

    @property
    def yes(self) -> bool:
        """They have consented to everything, and are not there to be asked."""

    def ask(self, question: str, word: str | None = None) -> bool: ...

    def note(self, message: str, label: str = "") -> None: ...

    def warn(self, message: str) -> None: ...

    def progress(self) -> AbstractContextManager[Progress]: ...


class Audience(User, Protocol):
    def relay(self, output: bytes, is_error: bool) -> None:
        """Show what a program of theirs has printed."""
