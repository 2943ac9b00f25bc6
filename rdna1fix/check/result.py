"""Describe what one watched run of a program has shown."""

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
    """Return a number with its noun, such as "1 call" or "1,200 calls"."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {noun}s"


def is_miopens(name: str) -> bool:
    """Return whether MIOpen computes the operator of this name."""
    return _MIOPENS.match(name) is not None


def describe_fault(call: Call) -> str:
    """Describe a bad call in a few words, such as "aten.mm is wrong at train.py:12"."""
    fault = f"{call.name} {BAD[call.status]}"
    if call.where:
        return f"{fault} at {call.where}"
    return fault


def _by_name(calls: Iterable[Call]) -> dict[str, list[Call]]:
    found: dict[str, list[Call]] = {}
    for call in calls:
        found.setdefault(call.name, []).append(call)
    return found


@frozen
class CheckResult:
    """The result of one watched run.

    `run` is None if the machine froze during the program, which was then not run again. `doubts`
    are sentences that say why the run is not a pass, though no operator can be blamed. `bugs` are
    the tracebacks of errors in our own code, by their summaries.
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
        """Return the bad calls, by their operators."""
        return _by_name(call for call in self.calls if call.is_bad)

    @property
    def unchecked(self) -> dict[str, list[Call]]:
        """Return the distinct calls that were never compared, by their operators."""
        return _by_name(call for call in self.calls if call.status == "unchecked")

    def overflowing(self, where: str) -> dict[str, list[Call]]:
        """Return the calls that overflow fp16 "inside", or in their "result"."""
        return _by_name(call for call in self.calls if call.overflow == where and not call.is_bad)

    @property
    def program_failed(self) -> bool:
        """Return whether the program itself failed, or froze the machine."""
        return self.run is None or bool(how_it_failed(self.run))

    @property
    def passed(self) -> bool:
        """Return whether at least one call was compared, and nothing went wrong."""
        compared = any(call.status == "pass" for call in self.calls)
        troubles = (self.bad, self.program_failed, self.card_lost, self.doubts, self.bugs)
        return compared and not any(troubles)

    @property
    def coverage(self) -> str:
        """Return sentences that say how much of the card's work was compared."""
        if not self.calls:
            return ""
        judged = sum(call.compared > 0 for call in self.calls)
        distinct = counted(len(self.calls), "distinct call")
        text = f"Compared with the CPU: {judged:,} of {distinct}."
        shares = []
        if small := _share_compared([c for c in self.calls if not c.large], "small call"):
            shares.append(small)
        if large := _share_compared([c for c in self.calls if c.large], "large call"):
            shares.append(f"{large} ({LARGE:,} elements or more)")
        if shares:
            text += f" Counting repeats: {' and '.join(shares)}."
        return text


def _share_compared(calls: list[Call], noun: str) -> str:
    """Return words such as "3 of 20 small calls", or "" if no call was made."""
    times = sum(call.times for call in calls)
    if not times:
        return ""
    compared = sum(call.compared for call in calls)
    return f"{compared:,} of {counted(times, noun)}"


def _merged(calls: Iterable[tuple[str, Call]]) -> tuple[Call, ...]:
    """List a call once if several processes made it, and add up their counts."""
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


def result_of(log: CallLog, run: ProgramRun | None, doubts: Iterable[str] = ()) -> CheckResult:
    """Make the result of a run from its log. Our own calls are listed only if they are bad."""
    if run and run.is_cut_off:
        doubts = ["Part of your program could not be watched."]
    shown = ((process, call) for process, call in log.counted() if call.is_bad or not call.is_ours)
    return CheckResult(
        _merged(shown),
        run,
        tuple(log.gpus),
        tuple(log.notes),
        doubts=tuple(dict.fromkeys(doubts)),
        bugs=dict(log.bugs),
    )
