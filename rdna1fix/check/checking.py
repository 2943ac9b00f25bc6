"""Run a program once under watch, and give a true answer whether it ends, dies or hangs."""

import contextlib
import json
import os
import re
import shutil
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.check.calls import BAD, Call, CallLog
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.errors import Refused
from rdna1fix.faults.kernel_log import gpu_messages_since, kernel_clock
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import CHECK, DETOURS
from rdna1fix.progress import Audience
from rdna1fix.smoke.commands import command_under
from rdna1fix.smoke.marks import marking, process_name
from rdna1fix.smoke.planning import DiagnosedPlan, apart
from rdna1fix.smoke.profiles import Profile, changes
from rdna1fix.smoke.program import SOURCE, Program, ProgramRun, run_program
from rdna1fix.smoke.supervisor import why_card_is_lost

OLDEST_TORCH = "2.1"
_MIOPENS = re.compile(r"aten\.(convolution|.*(miopen|cudnn)_(?!attention))")
_SECONDS_BETWEEN_NEWS = 5.0
_SECONDS_FOR_A_LINE = 2.0


@frozen
class Subject:
    """A program, and the profile that it runs under. `kind` is the type of the card's tensors."""

    program: Program
    profile: Profile
    plan: DiagnosedPlan
    kind: str = "cuda"

    @property
    def torch(self) -> str:
        found = self.plan.diagnosis.situation.machine.stack.torch
        return found.version if found else ""

    @property
    def is_too_old(self) -> bool:
        found = self.plan.diagnosis.situation.machine.stack.torch
        return bool(found and older_than(found.release, OLDEST_TORCH))


@frozen
class Checked:
    """`run` is None if the machine went down in it, and it was not run again."""

    calls: tuple[Call, ...]
    run: ProgramRun | None
    gpus: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    kernel_messages: tuple[str, ...] = ()
    card_lost: str = ""

    @property
    def bad(self) -> dict[str, list[Call]]:
        found: dict[str, list[Call]] = {}
        for call in (one for one in self.calls if one.is_bad):
            found.setdefault(call.name, []).append(call)
        return found

    @property
    def unchecked(self) -> dict[str, Call]:
        """Operators of which no call was compared, and MIOpen's with any that was not."""
        judged = {call.name for call in self.calls if call.status != "unchecked"}
        return {
            call.name: call
            for call in reversed(self.calls)
            if call.status == "unchecked" and (call.name not in judged or is_miopens(call.name))
        }

    @property
    def program_failed(self) -> bool:
        return self.run is None or bool(self.run.code and not self.run.stopped)

    @property
    def passed(self) -> bool:
        compared = any(call.status == "pass" for call in self.calls)
        return compared and not (self.bad or self.program_failed or self.card_lost)


def is_miopens(name: str) -> bool:
    return _MIOPENS.match(name) is not None


def brief(call: Call) -> str:
    return f"{call.name} {BAD[call.status]}" + (f" at {call.where}" if call.where else "")


@dataclass
class _Supervisor:
    log: CallLog
    user: Audience
    timeout: float
    until_bad: bool
    first_pid: int = 0

    def __post_init__(self) -> None:
        self._named: set[str] = set()
        self._news: list[tuple[float, str]] = []
        self.told = (0, time.monotonic())

    def tell(self, in_a_line: bool, patience: float = _SECONDS_FOR_A_LINE) -> None:
        """Between the program's lines. One that stays open, as a progress bar's, is ended."""
        if in_a_line and self._news:
            if time.monotonic() < self._news[0][0] + patience:
                return
            self.user.relay(b"\n", True)
        while self._news:
            self.user.note(self._news.pop(0)[1], "rdna1fix: ")

    def enough(self, pid: int, tail: bytes) -> bool:
        self.first_pid, now, hung = pid, time.monotonic(), False
        found = self.log.read()
        for key, began in self.log.at_work():
            if now - began > self.timeout and process_name(key[0]):
                found += self.log.judge(key, "hang", f"no answer in {self.timeout:g} seconds")
                hung = True
                with contextlib.suppress(ProcessLookupError):
                    os.kill(key[0], signal.SIGKILL)  # it would not hear a gentler one
        for call in found:
            if call.name not in self._named:
                self._named.add(call.name)
                self._news.append((now, brief(call)))
        in_a_line = tail[-1:] not in (b"", b"\n")
        self.tell(in_a_line)
        is_due = len(self.log.calls) > self.told[0] and now > self.told[1] + _SECONDS_BETWEEN_NEWS
        if is_due and not in_a_line:
            self.told = (len(self.log.calls), now)
            self.user.note(f"distinct calls so far: {self.told[0]:,}", "rdna1fix: ")
        is_quiet = now > self.log.changed + _SECONDS_BETWEEN_NEWS
        return hung or bool(self.until_bad and self._named and is_quiet)

    def blame_crashes(self, run: ProgramRun) -> None:
        """A worker or a thread that is merely ended in the middle of a call has not crashed."""
        self.log.read()
        code = 0 if run.stopped or run.code == -signal.SIGKILL else run.code or 0
        for key, _ in self.log.at_work():
            is_first = key[0] == self.first_pid
            ended_it = code < 0 if is_first else code and "killed by signal" not in run.tail
            if self.log.faulted(key[0]) or (ended_it and key[0] not in self.log.exited):
                how = f"the program {runner.ending(code)}" if is_first else "its process died"
                self.log.judge(key, "crash", how)


def _result(log: CallLog, run: ProgramRun | None) -> Checked:
    """What several processes did alike is listed once."""
    owners: dict[Call, int] = {}
    alike = ((pid, call, replace(call, tolerance_used=0.0)) for (pid, _), call in log.calls.items())
    calls = tuple(call for pid, call, same in alike if owners.setdefault(same, pid) == pid)
    return Checked(calls, run, tuple(log.gpus), tuple(log.notes))


def _after_the_freeze(folder: Path) -> Checked:
    (log := CallLog(folder)).read()
    for key in log.on_card.values():
        log.judge(key, "hang", "the machine went down in it")
    return _result(log, None)


def _environment(subject: Subject, folder: Path) -> Mapping[str, str]:
    plan, device = subject.plan, subject.plan.options.device
    settings = dict(folder=str(folder), device=subject.kind, start=subject.program.cwd)
    choice = dict(
        index=None if device == "cpu" else device, rdna1=device is None and bool(plan.card)
    )
    setup = subject.profile.setup
    setup = replace(setup, variables={**setup.variables, CHECK: json.dumps(settings | choice)})
    setup.write_hook(plan.env)
    return changes(replace(subject.profile, setup=setup), plan.env).apply(plan.env)


def check_once(subject: Subject, user: Audience, until_bad: bool = False) -> Checked:
    """With `until_bad`, it is stopped once an operator is bad and no new calls come."""
    program, setup = subject.program, subject.profile.setup
    if subject.is_too_old:
        raise Refused(
            f"`check` needs PyTorch {OLDEST_TORCH} or later; {setup.python} has {subject.torch}.",
            "`rdna1fix smoke` tests this one, and `rdna1fix fix` installs a newer.",
        )
    work = runner.pasteable([program.cwd, *program.argv, setup.variables.get(DETOURS, "")])
    plan = apart(subject.plan, work)
    folder = storage.state_dir(plan.env) / "check/running" / plan.combination
    if plan.freeze and not plan.options.retry:
        return _after_the_freeze(folder)
    env = _environment(subject, folder)
    argv = command_under(setup.python, program.argv, env, program.cwd)
    since = kernel_clock() if subject.kind == "cuda" else None
    watch = _Supervisor(CallLog(folder), user, plan.options.timeout, until_bad)
    with marking(plan) as marks:
        shutil.rmtree(folder, ignore_errors=True)
        storage.make_dirs(folder)
        try:
            marks.begin(SOURCE)
            run = run_program(replace(program, argv=tuple(argv)), env, user.relay, watch.enough)
            watch.tell(run.tail[-1:] not in ("", "\n"), patience=0)
            watch.blame_crashes(run)
            marks.survived(SOURCE)
            if run.code is None:
                marks.begin(SOURCE, process_name(watch.first_pid))
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    result = _result(watch.log, run)
    if run.code is None:
        return replace(result, card_lost="your program is stuck in the driver")
    if since is None or not any(call.status in ("crash", "hang") for call in result.calls):
        return result
    return replace(
        result, kernel_messages=gpu_messages_since(since), card_lost=why_card_is_lost(plan)
    )
