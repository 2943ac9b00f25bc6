"""Run an owner's program, pass its output on, and read it for the faults that we know."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Literal

from rdna1fix import runner
from rdna1fix.credentials import without_secrets
from rdna1fix.faults import LogEvent
from rdna1fix.faults.scan import scan
from rdna1fix.frozen import frozen
from rdna1fix.probes.plain import without_decoration

SOURCE = "your program"

_TICK = 0.1
_SECONDS_TO_STOP = 10.0
_TAIL = 16 << 10

Stop = Literal["time", "ctrl-c", "enough"]


@frozen
class Program:
    argv: tuple[str, ...]
    cwd: str
    seconds: float | None = None
    """After this long it is stopped, for a server never ends."""
    takes_input: bool = False
    """From a pipe too, which otherwise holds the answers to our questions."""


@frozen
class ProgramRun:
    """`stopped` is why we ended it, and `code` is None if it would not end.

    `tail` and `events` are of what it printed until then.
    """

    code: int | None
    stopped: Stop | None
    tail: str
    events: tuple[LogEvent, ...]


@dataclass
class _Watch:
    process: runner.Process
    relay: Callable[[bytes, bool], None]
    pipes: list[IO[bytes]]
    stopped: Stop | None = None
    tail: bytes = b""

    def output(self, over: Callable[[], bool]) -> Iterator[bytes]:
        """Until it ends. A child of its own may keep a pipe open, or it may close them early."""
        while not over():
            has_ended = self.process.poll() is not None
            for pipe in select.select(self.pipes, [], [], 0 if has_ended else _TICK)[0]:
                if data := os.read(pipe.fileno(), 1 << 20):
                    self.relay(data, pipe is self.process.stderr)
                    self.tail = (self.tail + data)[-_TAIL:]
                    yield data
                else:
                    self.pipes.remove(pipe)
            if has_ended:
                return

    def interrupt(self) -> None:
        """As Ctrl-C would, with the time to save its work."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for _ in self.output(lambda: time.monotonic() > deadline):
            pass


def run_program(
    program: Program,
    env: Mapping[str, str],
    relay: Callable[[bytes, bool], None],
    enough: Callable[[int, bytes], bool] = lambda pid, tail: False,
) -> ProgramRun:
    """`enough` is asked ten times a second, with its process id and the end of its output."""
    deadline = time.monotonic() + (program.seconds or float("inf"))
    process = runner.start(
        program.argv,
        cwd=program.cwd,
        env={**env, "PYTHONUNBUFFERED": "1"},
        stdin=None if program.takes_input or os.isatty(0) else runner.DEVNULL,
    )
    watch = _Watch(process, relay, [pipe for pipe in (process.stdout, process.stderr) if pipe])

    def over() -> bool:
        if not watch.stopped and time.monotonic() > deadline:
            watch.stopped = "time"
        if not watch.stopped and enough(process.pid, watch.tail):
            watch.stopped = "enough"
        return watch.stopped is not None

    before = signal.signal(signal.SIGINT, lambda *_: setattr(watch, "stopped", "ctrl-c"))
    try:
        events = tuple(scan(without_decoration(watch.output(over)), SOURCE))
        tail = b"".join(without_decoration([watch.tail])).decode(errors="replace")
        stopped = watch.stopped if process.poll() is None or watch.stopped == "enough" else None
        if stopped:
            watch.interrupt()
    finally:
        runner.stop(process)
        signal.signal(signal.SIGINT, before)
    return ProgramRun(process.returncode, stopped, without_secrets(tail), events)
