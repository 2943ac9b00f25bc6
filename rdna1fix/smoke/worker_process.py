"""Run one worker process: send it cases, and separate its replies from its other output."""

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


class WorkerProcess:
    """A running worker. Its replies and its other output share one pipe, to keep their order."""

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
        """Return the worker's exit code, or None while it runs."""
        return self._process.poll()

    @property
    def last_words(self) -> tuple[str, ...]:
        """Return the last lines that the worker printed since it was given its last case."""
        lines = (
            line.decode(errors="replace").rstrip() for line in (*self._words, self._unfinished)
        )
        return tuple(line for line in lines if line)

    def order(self, case: str) -> None:
        """Tell the worker to run a case. If it has died, `reply` finds that out."""
        self._words.clear()
        with debug.ignoring(BrokenPipeError):
            os.write(self._orders.fileno(), f"{case}\n".encode())

    def reply(self, timeout: float) -> Reply | None:
        """Return the worker's next reply, or None if it dies first or the time runs out."""
        deadline = time.monotonic() + timeout
        while not self._replies and time.monotonic() < deadline:
            dead = self.exit_code is not None  # a child of its own may keep the pipe open
            self._listen(0 if dead else _TICK)
            if dead:
                break
        if self._replies:
            return self._replies.popleft()
        return None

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
        """End the worker's whole process group. Return False if it is stuck in the driver."""
        try:
            return runner.stop(self._process)
        finally:
            self._orders.close()
            self._output.close()
