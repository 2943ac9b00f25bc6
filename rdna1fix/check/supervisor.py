"""Follow a watched program from outside: show progress, end a hang and explain a crash."""

import os
import signal
import time

from rdna1fix import debug, runner
from rdna1fix.check.calls import CallLog, Key, UnderWay, pid_of
from rdna1fix.check.result import describe_fault
from rdna1fix.profiles.program import Follower, ProgramRun
from rdna1fix.smoke.marks import process_name

_SECONDS_BETWEEN_NEWS = 5.0
#: A call that had taken this long when its process was ended may have been a hang.
_SECONDS_OF_DOUBT = 2.0


class CallFollower(Follower):
    """Follows the calls of a running program.

    With `until_bad`, it stops the program when an operator is bad and no new calls come.
    """

    def __init__(self, log: CallLog, timeout: float, until_bad: bool) -> None:
        super().__init__()
        self.log = log
        self._timeout = timeout
        self._until_bad = until_bad
        self.first_pid = 0
        self._named: set[str] = set()
        self._last_count = 0
        self._last_count_at = time.monotonic()
        #: Processes that have ended, or that we have killed for a hang.
        self._gone: set[str] = set()
        self._killed: set[int] = set()
        #: The calls that are under way in live processes, and when we first saw each.
        self._under_way: list[UnderWay] = []
        self._first_seen: dict[UnderWay, float] = {}
        #: How long each had taken when it was last seen, also in processes that have ended.
        self._seconds: dict[UnderWay, float] = {}
        self._awaited: set[tuple[Key, float]] | None = None

    def _look_at_processes(self) -> None:
        self._under_way = []
        for process in set(self.log.processes) - self._gone:
            if process_name(pid_of(process)) and not self._was_replaced(process):
                self._under_way += self.log.under_way(process)
            else:
                self._gone.add(process)
        # The time is our own, since a slot can be read while it is being written.
        now, began = time.monotonic(), self._first_seen
        self._first_seen = {call: began.get(call, now) for call in self._under_way}
        ended = {call: took for call, took in self._seconds.items() if call.key[0] in self._gone}
        self._seconds = ended | {call: now - seen for call, seen in self._first_seen.items()}

    def _was_replaced(self, process: str) -> bool:
        """Return whether `exec`, or a later process with the same id, has replaced this process."""
        pid, _, began = process.partition("-")
        for other in self.log.processes:
            other_pid, _, other_began = other.partition("-")
            if other_pid == pid and int(other_began) > int(began):
                return True
        return False

    def look(self, pid: int, tail: bytes) -> bool:
        """Read the new calls and kill any process that hangs. Return True to stop the program."""
        self.first_pid = pid
        found = self.log.read()
        self._look_at_processes()
        for call in self._under_way:
            if call.on_card and self._seconds[call] > self._timeout:
                found += self.log.judge(call.key, "hang", f"no answer in {self._timeout:g} seconds")
                self._gone.add(call.key[0])
                self._killed.add(call.pid)
                with debug.ignoring(ProcessLookupError):
                    os.kill(call.pid, signal.SIGKILL)  # a hung process handles no other signal
        for bad in found:
            if bad.name not in self._named:
                self._named.add(bad.name)
                self.news.append(describe_fault(bad))
        now = time.monotonic()
        count = len([call for call in self.log.calls.values() if not call.is_ours])
        is_due = count > self._last_count and now > self._last_count_at + _SECONDS_BETWEEN_NEWS
        if is_due and tail[-1:] in (b"", b"\n"):
            self._last_count, self._last_count_at = count, now
            self.news.append(f"distinct calls so far: {count:,}")
        is_quiet = now > self.log.changed + _SECONDS_BETWEEN_NEWS
        return bool(self._killed or (self._until_bad and self._named and is_quiet))

    def awaited(self) -> str:
        """Return the name of a call that the card must finish before a stop, or "".

        Only the calls that the card had when this was first asked count, because new ones keep
        coming.
        """
        on_card = {
            (call.key, call.since)
            for call in self._under_way
            if call.on_card and call.key[0] not in self._gone
        }
        if self._awaited is None:
            self._awaited = on_card
        self._awaited &= on_card
        return next((self.log.calls[key].name for key, _ in self._awaited), "")

    def is_running(self, first_is_running: bool) -> bool:
        """Return whether the first process or any watched process is still running.

        A launcher may end before the program that it started has saved its work.
        """
        if first_is_running and self.first_pid not in self._killed:
            return True
        return bool(set(self.log.processes) - self._gone)

    def explain_endings(self, run: ProgramRun) -> list[str]:
        """Judge each call that did not finish, and return the remaining doubts as sentences."""
        self.log.read()
        doubts = []
        for process in self.log.processes:
            for call in self.log.under_way(process):
                if call.pid not in self._killed:
                    doubts += self._explain(call, run)
        if run.killed == "ctrl-c" and not doubts:
            doubts.append("You ended the program with a second Ctrl-C.")
        return doubts

    def _explain(self, call: UnderWay, run: ProgramRun) -> list[str]:
        """Judge one call that did not finish, and return any doubt about it."""
        log = self.log
        process = call.key[0]
        name = self.log.calls[call.key].name
        is_first = call.pid == self.first_pid
        signs_of_being_ended = (
            process not in self._gone and not is_first,  # by us, with the rest of its group
            run.killed,
            process in log.exited,
            log.got_signal(process, "term"),
            self._was_replaced(process),
        )
        was_ended = any(signs_of_being_ended)
        if log.got_signal(process, "fault") or (not was_ended and self._crashed(call, run)):
            how = f"the program {runner.ending(run.code or 0)}" if is_first else "its process died"
            if call.on_card:
                log.judge(call.key, "crash", how)
            else:
                log.bugs[f"{name}: {how} while the CPU repeated this call"] = run.tail
            return []
        log.judge(call.key, "unchecked", "its process was ended in it")
        if run.killed == "ctrl-c":
            return [f"You ended the program in {name}, so that call was not compared."]
        if not (was_ended or is_first):
            return [f"A process died in {name}, and we cannot tell why."]
        took_long = self._seconds.get(call, 0.0) > _SECONDS_OF_DOUBT
        if call.on_card and (took_long or call.key in log.first_calls):
            return [f"A process was ended while it waited for {name}, which may have hung."]
        log.notes[f"A call of {name} was not compared, because its process ended in it."] = None
        return []

    def _crashed(self, call: UnderWay, run: ProgramRun) -> bool:
        """Guess whether a process that left no record of its end has crashed.

        A SIGKILL does not count, because no fault of the card causes one.
        """
        code = run.code or 0
        if call.pid == self.first_pid:
            was_asked = code in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT)
            return code != 0 and not was_asked and (call.on_card or code < 0)
        if "Fatal Python error" in run.tail or call.key[0] in self.log.have_own_faulthandler:
            return call.on_card
        was_killed = code in (-signal.SIGKILL, 128 + signal.SIGKILL) or "killed by" in run.tail
        return call.on_card and code != 0 and not (run.stopped or was_killed)
