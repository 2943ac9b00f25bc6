"""Define the failures that we expect. Each has a cause, a next step and an exit code."""


class Rdna1fixError(Exception):
    """An expected failure: shown as a message and a hint, never as a traceback."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class Failed(Rdna1fixError):
    """A test, patch, build or step was tried and did not work."""


class BadInput(Rdna1fixError):
    """The arguments or an input file cannot be used."""

    exit_code = 2


class Refused(Rdna1fixError):
    """A guard refused, or the command cannot run on this machine. Nothing was changed."""

    exit_code = 3


class Unanswered(Refused):
    """Consent was needed, and there was nobody to ask."""


class NoVerdict(Refused):
    """The network, the disk or the memory failed. That says nothing about a route or the card."""
