"""The form in which an error message is described."""

from typing import Literal

from rdna1fix.frozen import frozen

Where = Literal[
    "miopen", "not-miopen", "make", "not-make", "our-build", "our-insert", "no-other-insert"
]
"""What must be so of the lines around a message, where its own line is not enough."""


@frozen
class Message:
    """Its fixed `words`, which are searched for, then a pattern for what follows.

    Long words make the search fast. A group named `gfx` or `override` says which target is meant.
    `on_line` is a pattern that the whole line must have too.
    """

    program: str
    words: str
    rest: str = ""
    where: Where | None = None
    on_line: str = ""


GFX = r"(?P<gfx>gfx[0-9a-f]{3,4})"
