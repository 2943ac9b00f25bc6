"""Define the form in which an error message is described."""

from typing import Literal

from rdna1fix.frozen import frozen

Where = Literal[
    "miopen", "not-miopen", "make", "not-make", "our-build", "our-insert", "no-other-insert"
]
"""A condition on the lines around a message, for when its own line does not say enough.

- `miopen`, `not-miopen`: MIOpen is, or is not, named nearby.
- `make`, `not-make`: the output of a build is, or is not, nearby.
- `our-build`: the DKMS module in question is amdgpu or ours, or none is named.
- `our-insert`: the line says that inserting amdgpu or our module failed.
- `no-other-insert`: no line nearby says that inserting another module failed.
"""


@frozen
class Message:
    """One error message: the fixed `words` that are searched for, and a pattern for the `rest`.

    Long words make the search fast. A group named `gfx` or `override` says which target is meant.
    `on_line` is a pattern that the whole line must have too.
    """

    program: str
    words: str
    rest: str = ""
    where: Where | None = None
    on_line: str = ""


GFX = r"(?P<gfx>gfx[0-9a-f]{3,4})"
