"""The debug log: the commands that we start, the steps that we skip, the errors that we swallow.

Only the command line gives this logger somewhere to write. See cli/debug_log.py.
"""

import contextlib
import logging
import sys
from types import TracebackType

log = logging.getLogger("rdna1fix")

#: The level of the record from which on the log is kept on disk.
WORK_BEGINS = logging.INFO


def work_begins(what: str) -> None:
    """Say that a test or a change begins. A command that only reads leaves no file."""
    log.log(WORK_BEGINS, "%s", what, stacklevel=2)


def swallowed() -> None:
    """Call this in an `except` block that goes on without telling the user."""
    error = sys.exc_info()[1]
    log.debug("went on after %s: %s", type(error).__name__, error, stacklevel=2)


class ignoring(contextlib.suppress):
    """`contextlib.suppress`, with a line in the log."""

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if is_ignored := bool(super().__exit__(kind, error, traceback)):
            log.debug("went on after %s: %s", type(error).__name__, error, stacklevel=2)
        return is_ignored
