"""Describe the error messages that we know, and find them in a log as `LogEvent`s."""

from typing import Literal

from rdna1fix.frozen import frozen

Boot = Literal["this", "last"]


@frozen
class LogEvent:
    """A known message that was found in a log.

    Of those that differ only in detail, only the first is kept.
    """

    kind: str
    """The id of the finding that it is evidence for."""
    source: str
    line: int
    text: str
    """The message, without its prefix of time and host."""
    program: str = ""
    """The program or library that prints it."""
    gfx: str | None = None
    pci_slot: str | None = None
    device_id: int | None = None
    boot: Boot | None = None
    """For the kernel's own messages on a live machine; None for a log that the user named."""
