"""Let a workflow report its progress and ask the user, without printing anything itself."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

#: It is called with the name of the work, the amount done, and the total if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(what: str, done: int, total: int | None) -> None:
    """Report progress to nobody."""


class User(Protocol):
    """The person who started a workflow."""

    @property
    def yes(self) -> bool:
        """Return whether they have agreed to everything, and so cannot be asked."""

    def ask(self, question: str, word: str | None = None) -> bool:
        """Ask for consent. If a `word` is given, they must type that word."""

    def note(self, message: str, label: str = "") -> None: ...

    def warn(self, message: str) -> None: ...

    def progress(self) -> AbstractContextManager[Progress]: ...


class WatchingUser(User, Protocol):
    """A user who also sees the output of their own program."""

    def relay(self, output: bytes, is_error: bool) -> None:
        """Show what a program of theirs has printed."""
