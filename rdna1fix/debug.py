"""Log commands, skipped steps and ignored errors. cli/debug_log.py writes the log to disk."""

import contextlib
import logging
import sys
from typing import Any

log = logging.getLogger("rdna1fix")


def work_begins(what: str) -> None:
    """Log that a test or a change begins. From then on, the log is written to disk."""
    log.info("%s", what, stacklevel=2)


def swallowed() -> None:
    """Log the current exception. Call this in an `except` block that does not tell the user."""
    error = sys.exc_info()[1]
    log.debug("went on after %s: %s", type(error).__name__, error, stacklevel=2)


class ignoring(contextlib.suppress):
    """Ignore these exceptions as `contextlib.suppress` does, and log each one."""

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        is_ignored = bool(super().__exit__(kind, error, traceback))
        if is_ignored:
            log.debug("went on after %s: %s", kind.__name__, error, stacklevel=2)
        return is_ignored
