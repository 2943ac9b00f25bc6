"""One worker process: give it orders, and tell its replies from whatever else it prints."""

import json
import os
import secrets
import select
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from rdna1fix import debug, runner

_LAST_LINES = 12
_LONGEST_LINE = 4096
_TICK = 0.2
_SECONDS_TO_EXIT = 5.0

Reply = dict[str, Any]


class Link:
    """A running worker. Its replies share one pipe with its chatter, so that order is kept."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], account: runner.Account | None
    ) -> None:
        token = f"reply-{secrets.token_hex(8)}:"
        self._process = runner.start(
            [*argv, "--serve", token],
            cwd="/" if account else None,
            env={**env, "PYTHONUNBUFFERED": "1"},
            stdin=runner.PIPE,
            stderr=runner.STDOUT,
            account=account,
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._orders, self._output = self._process.stdin, self._process.stdout
        self._token = token.encode()
        self._unfinished = b""
        self._replies: deque[Reply] = deque()
        self._words: deque[bytes] = deque(maxlen=_LAST_LINES)
        self._silent = False
        self.pid = self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def last_words(self) -> tuple[str, ...]:
        """The last lines that it printed since its last order."""
        lines = (
            line.decode(errors="replace").rstrip() for line in (*self._words, self._unfinished)
        )
        return tuple(line for line in lines if line)

    def order(self, case: str) -> None:
        """Have it run a case. If it has died, `reply` finds that out."""
        self._words.clear()
        with debug.ignoring(BrokenPipeError):
            os.write(self._orders.fileno(), f"{case}\n".encode())

    def reply(self, timeout: float) -> Reply | None:
        """Its next reply; None if it dies first, or the time runs out."""
        deadline = time.monotonic() + timeout
        while not self._replies and time.monotonic() < deadline:
            dead = self.exit_code is not None  # a child of its own may keep the pipe open
            self._listen(0 if dead else _TICK)
            if dead:
                break
        return self._replies.popleft() if self._replies else None

    def _listen(self, seconds: float) -> None:
        if self._silent:
            time.sleep(seconds / 10)
        elif select.select([self._output], [], [], seconds)[0]:
            data = os.read(self._output.fileno(), 1 << 20)
            self._silent = not data
            *lines, rest = (self._unfinished + data).split(b"\n")
            self._unfinished = rest[-_LONGEST_LINE:]
            for line in lines:
                self._take(line)

    def _take(self, line: bytes) -> None:
        if line.startswith(self._token):
            with debug.ignoring(ValueError):
                self._replies.append(json.loads(line[len(self._token) :]))
        elif line.strip():
            self._words.append(line[-_LONGEST_LINE:])

    def dismiss(self) -> None:
        """Let an idle worker close the device and exit by itself."""
        self.order("")
        self.reply(_SECONDS_TO_EXIT)

    def kill(self) -> bool:
        """End its whole process group. False if it is stuck in the driver."""
        try:
            return runner.stop(self._process)
        finally:
            self._orders.close()
            self._output.close()
