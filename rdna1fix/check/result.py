"""What one watched run of a program has shown."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import field, replace

from rdna1fix.check.calls import BAD, LARGE, Call, CallLog
from rdna1fix.frozen import frozen
from rdna1fix.profiles.judge import how_it_failed
from rdna1fix.profiles.program import ProgramRun

_MIOPENS = re.compile(
    r"aten\.(convolution|.*(miopen|cudnn)_(?!attention|rnn_flatten|init_dropout))"
)


def counted(number: int, noun: str) -> str:
    """Such as "1 call" or "1,200 calls"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def is_miopens(name: str) -> bool:
    return _MIOPENS.match(name) is not None


def brief(call: Call) -> str:
    return f"{call.name} {BAD[call.status]}" + (f" at {call.where}" if call.where else "")


def _by_name(calls: Iterable[Call]) -> dict[str, list[Call]]:
    found: dict[str, list[Call]] = {}
    for call in calls:
        found.setdefault(call.name, []).append(call)
    return found


@frozen
class Checked:
    """`run` is None if the machine went down in it, and it was not run again.

    `doubts` are sentences. Each says why the run is no pass, though no operator can be blamed.
    `bugs` are the tracebacks of errors in our own code, by their summaries.
    """

    calls: tuple[Call, ...]
    run: ProgramRun | None
    gpus: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    kernel_messages: tuple[str, ...] = ()
    card_lost: str = ""
    doubts: tuple[str, ...] = ()
    bugs: Mapping[str, str] = field(default_factory=dict)

    @property
    def bad(self) -> dict[str, list[Call]]:
        return _by_name(call for call in self.calls if call.is_bad)

    @property
    def unchecked(self) -> dict[str, list[Call]]:
        """The distinct calls that were never compared, by their operators."""
        return _by_name(call for call in self.calls if call.status == "unchecked")

    def overflowing(self, where: str) -> dict[str, list[Call]]:
        """The calls that overflow fp16 "inside", or in their "result"."""
        return _by_name(call for call in self.calls if call.overflow == where and not call.is_bad)

    @property
    def program_failed(self) -> bool:
        return self.run is None or bool(how_it_failed(self.run))

    @property
    def passed(self) -> bool:
        compared = any(call.status == "pass" for call in self.calls)
        troubles = (self.bad, self.program_failed, self.card_lost, self.doubts, self.bugs)
        return compared and not any(troubles)

    @property
    def coverage(self) -> str:
        """Sentences that say how much of the card's work was compared."""
        if not self.calls:
            return ""
        judged = sum(call.compared > 0 for call in self.calls)
        distinct = counted(len(self.calls), "distinct call")
        shares = []
        for large, size in ((False, "small call"), (True, "large call")):
            calls = [call for call in self.calls if call.large == large]
            if times := sum(call.times for call in calls):
                shares.append(f"{sum(call.compared for call in calls):,} of {counted(times, size)}")
                shares[-1] += f" ({LARGE:,} elements or more)" if large else ""
        repeats = f" Counting repeats: {' and '.join(shares)}." if shares else ""
        return f"Compared with the CPU: {judged:,} of {distinct}.{repeats}"


def _merged(calls: Iterable[tuple[str, Call]]) -> tuple[Call, ...]:
    """What several processes did alike is listed once, with their counts added up."""
    listed: list[Call] = []
    first: dict[Call, tuple[str, int]] = {}
    for process, call in calls:
        alike = replace(call, tolerance_used=0.0, times=0, compared=0)
        owner, place = first.setdefault(alike, (process, len(listed)))
        if owner == process:
            listed.append(call)
        else:
            old = listed[place]
            listed[place] = replace(
                old,
                tolerance_used=max(old.tolerance_used, call.tolerance_used),
                times=old.times + call.times,
                compared=old.compared + call.compared,
            )
    return tuple(listed)


def result_of(log: CallLog, run: ProgramRun | None, doubts: Iterable[str] = ()) -> Checked:
    doubts = ["Part of your program could not be watched."] if run and run.is_cut_off else doubts
    shown = ((process, call) for process, call in log.counted() if call.is_bad or not call.is_ours)
    return Checked(
        _merged(shown),
        run,
        tuple(log.gpus),
        tuple(log.notes),
        doubts=tuple(dict.fromkeys(doubts)),
        bugs=dict(log.bugs),
    )
