"""The debug log of commands, skipped steps and swallowed errors. cli/debug_log.py writes it."""

import contextlib
import logging
import sys
from typing import Any

log = logging.getLogger("rdna1fix")


def work_begins(what: str) -> None:
    """Say that a test or a change begins. From a record of this level on, the log is on disk."""
    log.info("%s", what, stacklevel=2)


def swallowed() -> None:
    """Call this in an `except` block that goes on without telling the user."""
    error = sys.exc_info()[1]
    log.debug("went on after %s: %s", type(error).__name__, error, stacklevel=2)


class ignoring(contextlib.suppress):
    """`contextlib.suppress`, with a line in the log."""

    def __exit__(self, *how: Any) -> bool:
        if is_ignored := bool(super().__exit__(*how)):
            log.debug("went on after %s: %s", how[0].__name__, how[1], stacklevel=2)
        return is_ignored
