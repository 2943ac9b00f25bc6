"""Define the result of a check, and the advice that goes with it."""

from dataclasses import field

from rdna1fix.frozen import frozen


@frozen
class Remedy:
    """Advice, with the commands that carry it out. Each command is one line for a POSIX shell."""

    text: str
    commands: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n    ".join([self.text, *self.commands])


@frozen
class Check:
    """The result of judging facts that were collected earlier. `ok` is None for a warning."""

    id: str
    ok: bool | None
    text: str
    remedies: tuple[Remedy, ...] = field(default=(), metadata={"stored": False})

    @property
    def hint(self) -> str:
        """Return all the remedies as one text."""
        return "\n".join(map(str, self.remedies))


def unmet(name: str, text: str, advice: str, *commands: str, ok: bool | None = False) -> Check:
    """Return a failed check with one remedy, or a warning if `ok` is None."""
    return Check(name, ok, text, (Remedy(advice, commands),))
