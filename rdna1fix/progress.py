"""How long work tells its caller where it is."""

from collections.abc import Callable

#: Told what is being done, how much of it is done, and of how much if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(what: str, done: int, total: int | None) -> None:
    """A `Progress` that tells nobody."""
