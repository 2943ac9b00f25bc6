"""Define the findings that rules report."""

from dataclasses import field
from typing import Literal

from rdna1fix.frozen import frozen

Severity = Literal["error", "warning", "info"]

Basis = Literal["observed", "source", "reported", "unproven"]
"""How well a finding is established. `BASIS_WORDS` says each in words."""

BASIS_WORDS: dict[Basis, str] = {
    "observed": "seen, not inferred",
    "source": "follows from the source code",
    "reported": "from owners' reports",
    "unproven": "real, but unproven as a cause of crashes",
}


@frozen
class Evidence:
    """A file (with `:line` where it has lines) or a variable, and what it holds."""

    source: str
    value: str


@frozen
class Finding:
    """One thing that is wrong or worth knowing. Its long text is `texts/<id>.md`.

    `summary` is one sentence. `advice` says what to do, and `commands` do it: each is one line for
    a POSIX shell, with every outside value quoted.
    """

    id: str
    severity: Severity = field(default="error", kw_only=True)
    summary: str
    evidence: tuple[Evidence, ...]
    basis: Basis = field(default="observed", kw_only=True)
    advice: str = ""
    commands: tuple[str, ...] = ()
    routes_help: bool = field(default=True, kw_only=True, metadata={"stored": False})
    """False if the advice alone solves it, though other findings of this id need a route."""
