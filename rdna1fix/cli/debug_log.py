"""Send the debug log to memory, to a file once work begins, and with --debug to the screen."""

import collections
import contextlib
import logging
import os
import sys
from typing import TextIO

from rdna1fix import debug, runner, storage
from rdna1fix.credentials import without_secrets
from rdna1fix.identity import VERSION
from rdna1fix.text import printable

_MOST_LINES, _LONGEST_LINE = 400, 500
#: Past this, the file starts again with the lines that are in memory.
_MOST_BYTES = 512 << 10


class _Keeper(logging.Handler):
    """Keeps the last lines, with no secrets in them."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(relativeCreated)6d ms %(module)s: %(message)s"))
        self.lines: collections.deque[str] = collections.deque(maxlen=_MOST_LINES)
        self.is_shown = False
        self.file: TextIO | None = None
        self.has_begun = False

    def emit(self, record: logging.LogRecord) -> None:
        line = " ".join(printable(without_secrets(self.format(record))).splitlines())
        line = line[:_LONGEST_LINE]
        self.lines.append(line)
        starts_work = record.levelno >= logging.INFO and not self.has_begun
        with contextlib.suppress(OSError):  # a full disk or a closed pipe is reported elsewhere
            if self.is_shown:
                print(line, file=sys.stderr, flush=True)
            if self.file and self.file.tell() < _MOST_BYTES:
                print(line, file=self.file, flush=True)
            elif self.file or starts_work:
                self.has_begun = True
                self._start_file()

    def _start_file(self) -> None:
        self.close_file()
        path = storage.state_dir() / "debug.log"
        storage.write_synced(path, "".join(f"{line}\n" for line in self.lines), 0o600)
        self.file = path.open("a", encoding="utf-8")

    def close_file(self) -> None:
        file, self.file = self.file, None
        if file:
            file.close()


_keeper = _Keeper()


def start() -> None:
    """Begin to keep the log, and note the version and the arguments in it."""
    debug.log.setLevel(logging.DEBUG)
    debug.log.addHandler(_keeper)
    if os.geteuid() == 0 and "SUDO_USER" in os.environ:  # a rollback must leave nothing of root's
        keep_no_file()
    debug.log.debug("rdna1fix %s: %s", VERSION, runner.pasteable(sys.argv[1:]))


def show() -> None:
    """Print the lines so far to standard error, and every later line too."""
    _keeper.is_shown = True
    print(*_keeper.lines, sep="\n", file=sys.stderr)


def keep_no_file() -> None:
    """Keep the log in memory only from now on."""
    _keeper.has_begun = True
    _keeper.close_file()


def last_lines() -> list[str]:
    """Return the lines that are in memory, for a bug report."""
    return list(_keeper.lines)
