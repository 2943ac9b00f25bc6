"""Run an owner's program, pass its output on, and read it for the faults that we know."""

import contextlib
import math
import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from rdna1fix import debug, runner
from rdna1fix.credentials import without_secrets
from rdna1fix.faults import LogEvent
from rdna1fix.faults.scan import scan
from rdna1fix.frozen import frozen
from rdna1fix.probes.logs.cleaning import without_decoration
from rdna1fix.profiles.cut_off import is_cut_off
from rdna1fix.profiles.shared_input import SharedInput
from rdna1fix.progress import WatchingUser

SOURCE = "your program"
REALLY_RUNS = "Your program really runs, so it may write its files."
#: The least time that a program gets to save its work, when nobody is there to end it.
SECONDS_TO_SAVE = 60.0

_TICK = 0.1
_SECONDS_OF_PATIENCE = 2.0
_TAIL = 16 << 10

Stop = Literal["time", "ctrl-c", "enough"]


@frozen
class Program:
    """A command to run, its folder, and how to run it."""

    argv: tuple[str, ...]
    cwd: str
    seconds: float | None = None
    """The program is stopped after this time. A server would never end by itself."""
    takes_input: bool = False
    """The program may read our standard input even if that is a pipe. Otherwise a pipe is kept for
    the answers to our own questions."""
    shared_input: SharedInput | None = None
    """For a program that is started several times, and must get the same input each time."""
    seconds_to_save: float = SECONDS_TO_SAVE
    """How long it may take to end, after any stop but Ctrl-C."""
    needs_pythonpath: bool = False
    """It is stopped if a launcher starts PyTorch without the hook on PYTHONPATH."""


@frozen
class ProgramRun:
    """How one run of a program ended.

    `stopped` is why we asked it to end, and `killed` is why we did not wait for that. `code` is
    None if it could not be ended. `tail` and `events` come from what it printed before it was asked
    to end.
    """

    code: int | None
    stopped: Stop | None
    tail: str
    events: tuple[LogEvent, ...]
    killed: Literal["time", "ctrl-c"] | None = None
    is_cut_off: bool = False
    """It was stopped because PyTorch was loaded without the hook."""


class Follower:
    """Follows a running program. This base class does nothing; `check` and others extend it."""

    def __init__(self) -> None:
        self.news: list[str] = []
        """Lines for the user, which are shown between the program's own."""

    def look(self, pid: int, tail: bytes) -> bool:
        """Look at the program, and return True to stop it.

        This is called ten times a second. `tail` is the end of the program's output.
        """
        return False

    def awaited(self) -> str:
        """Return the name of a call that must end before the program is stopped, or ""."""
        return ""

    def is_running(self, first_is_running: bool) -> bool:
        """Return whether any process that matters is still running."""
        return first_is_running


class _Running:
    """A program from its start to its end. Without a `user`, nothing is shown."""

    def __init__(self, program: Program, user: WatchingUser | None, follower: Follower) -> None:
        self._program = program
        self._user = user
        self._follower = follower
        self._news_since: float | None = None
        self.stopped: Stop | None = None
        self.killed: Literal["time", "ctrl-c"] | None = None
        self.tail = b""
        self.is_cut_off = False

    def on_ctrl_c(self, *_: object) -> None:
        """Ask the program to stop at the first Ctrl-C, and kill it at the second."""
        if self.stopped:
            self.killed = "ctrl-c"
        else:
            self.stopped = "ctrl-c"

    def start(self, env: Mapping[str, str]) -> runner.Process:
        """Start the program."""
        program, stdin = self._program, None
        if not os.isatty(0):
            if program.shared_input:
                stdin = runner.PIPE
            elif not program.takes_input:
                stdin = runner.DEVNULL
        env = {**env, "PYTHONUNBUFFERED": "1"}
        self._process = process = runner.start(program.argv, cwd=program.cwd, env=env, stdin=stdin)
        self._pipes = [pipe for pipe in (process.stdout, process.stderr) if pipe]
        if program.shared_input and process.stdin:
            program.shared_input.feed(process.stdin)
        return process

    def _has_ended(self) -> bool:
        return self._process.poll() is not None

    def tell_news(self, patience: float = _SECONDS_OF_PATIENCE) -> None:
        """Show the follower's news between the program's lines.

        If a line stays unfinished for `patience` seconds, as a progress bar does, we end it.
        """
        news = self._follower.news
        if not (news and self._user):
            return
        if self.tail[-1:] not in (b"", b"\n"):
            self._news_since = self._news_since or time.monotonic()
            if time.monotonic() < self._news_since + patience:
                return
            self._user.relay(b"\n", True)
        self._news_since = None
        while news:
            self._user.note(news.pop(0), "rdna1fix: ")

    def _look(self) -> None:
        """Mark the program to be stopped if the follower asks for that, or the hook is missing."""
        if self._follower.look(self._process.pid, self.tail):
            self.stopped = self.stopped or "enough"
        if self._program.needs_pythonpath and not self.stopped and is_cut_off(self._process.pid):
            self.stopped = "enough"
            self.is_cut_off = True

    def _output_while(self, goes_on: Callable[[], bool], then_say: str = "") -> Iterator[bytes]:
        """Show and yield the output while `goes_on`. Say `then_say` if that takes long."""
        began, last_look = time.monotonic(), 0.0
        while not self.killed:
            if time.monotonic() >= last_look + _TICK or self._has_ended():
                last_look = time.monotonic()
                self._look()
            if then_say and time.monotonic() > began + _SECONDS_OF_PATIENCE:
                self._follower.news.append(then_say)
                then_say = ""
            self.tell_news()
            is_last = not goes_on()
            for pipe in select.select(self._pipes, [], [], 0 if is_last else _TICK)[0]:
                if data := os.read(pipe.fileno(), 1 << 20):
                    if self._user:
                        self._user.relay(data, pipe is self._process.stderr)
                    self.tail = (self.tail + data)[-_TAIL:]
                    yield data
                else:
                    self._pipes.remove(pipe)
            if is_last:
                return

    def output(self) -> Iterator[bytes]:
        """Yield the output until the program ends or is to be stopped.

        If the card is in a call at that moment, go on until the call has finished.
        """
        deadline = time.monotonic() + (self._program.seconds or math.inf)

        def goes_on() -> bool:
            if time.monotonic() > deadline:
                self.stopped = self.stopped or "time"
            return not (self.stopped or self._has_ended())

        yield from self._output_while(goes_on)
        self._follower.look(self._process.pid, self.tail)
        if name := self._follower.awaited():
            said = f"waiting for {name}, which may be compiling or may hang. Ctrl-C ends it now."
            before = self.stopped
            self.stopped = before or "enough"  # so that one more Ctrl-C kills it
            yield from self._output_while(lambda: bool(self._follower.awaited()), said)
            self.stopped = before
        if self._has_ended() and self.stopped != "enough":
            self.stopped = None

    def interrupt(self) -> None:
        """Send it Ctrl-C, and give it the time to save its work."""
        with debug.ignoring(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGINT)
        seconds = self._program.seconds_to_save
        limit = f" for up to {seconds:g} seconds"
        if self.stopped == "ctrl-c":  # somebody is there to end it
            seconds, limit = math.inf, ""
        deadline = time.monotonic() + seconds

        def goes_on() -> bool:
            is_running = self._follower.is_running(not self._has_ended())
            if is_running and time.monotonic() > deadline:
                self.killed = "time"
            return is_running

        said = f"waiting{limit} while your program ends. It may be saving. Ctrl-C ends it now."
        for _ in self._output_while(goes_on, said):
            pass
        if self.killed == "time":
            self._follower.news.append("your program did not end, so it is killed.")


@contextlib.contextmanager
def ending_with_us(process: runner.Process) -> Iterator[runner.Process]:
    """Stop a process's group when this block ends, even if we are killed with SIGKILL.

    A shell waits on a pipe from us. If we die, the pipe closes, and the shell ends the group.
    """
    script = 'read -r _; kill -s TERM -- "-$0" && sleep 2 && kill -s KILL -- "-$0"'
    try:
        argv = ["/bin/sh", "-c", script, str(process.pid)]
        guard = runner.start(argv, stdin=runner.PIPE, stdout=runner.DEVNULL, stderr=runner.DEVNULL)
    except BaseException:
        runner.stop(process)
        raise
    try:
        yield process
    finally:
        runner.stop(process)
        guard.kill()
        guard.communicate()


def run_program(
    program: Program,
    env: Mapping[str, str],
    user: WatchingUser | None,
    follower: Follower | None = None,
) -> ProgramRun:
    """Run a program until it ends, or until its time, Ctrl-C or the follower stops it."""
    running = _Running(program, user, follower or Follower())
    earlier_handler = signal.signal(signal.SIGINT, running.on_ctrl_c)
    try:
        with ending_with_us(running.start(env)) as process:
            events = tuple(scan(without_decoration(running.output()), SOURCE))
            tail = b"".join(without_decoration([running.tail])).decode(errors="replace")
            if running.stopped and not running.killed:
                running.interrupt()
            running.tell_news(patience=0)
    finally:
        signal.signal(signal.SIGINT, earlier_handler)
    return ProgramRun(
        process.returncode,
        running.stopped,
        without_secrets(tail),
        events,
        running.killed,
        running.is_cut_off,
    )
