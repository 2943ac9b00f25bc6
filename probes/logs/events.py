"""What a log shows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LogEvent:
    """The first line of one kind in one log."""

    kind: str
    """The id of the finding that it is evidence for."""
    source: str
    line: int
    text: str
    """The message without its prefix of time and host."""
    earlier_boot: bool = False
    """From the kernel's own record of the last boot, not from a file that the user named."""
    this_boot: bool = False
