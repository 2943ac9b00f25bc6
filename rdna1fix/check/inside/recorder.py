"""Put into the journal what happens to each call, and what happens in our own work on the card."""

from __future__ import annotations

import threading
import traceback
from typing import Any

import torch

from . import blame, describe, detours
from . import operators as ops
from .card import FINITE, Settings, WatchedCard, finish_nan_test, start_nan_test
from .compare import CallVerdict
from .current_call import CurrentCall
from .journal import CallJournal
from .operators import Arguments, Operator, Tensor
from .schedule import MOST_CALLS, DistinctCall, Schedule

#: The operators by which we work on the card ourselves. A fault in them is theirs, not the call's.
_COPY = torch.ops.aten._to_copy.default
_CLONE = torch.ops.aten.clone.default
_NAN_TEST = torch.ops.aten.sum.default


def first_line(error: BaseException) -> str:
    """Return an error's type and the first line of its message."""
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]


class Recorder:
    """Writes what happens to each call into the journal.

    Our own work on the card, such as copying a tensor, goes through it too. A fault in that work is
    then not blamed on the program's call.
    """

    def __init__(self, settings: Settings, card: WatchedCard, schedule: Schedule) -> None:
        self.journal = CallJournal(settings.folder)
        self._start = settings.start
        self._card = card
        self._schedule = schedule
        self._own_calls: dict[int, DistinctCall] = {}
        #: For each thread: the `number` of the program's call, and our last `own_call`.
        self._thread = threading.local()
        self._said: set[str] = set()

    def note(self, text: str) -> None:
        """Add a sentence to the report, once."""
        if text not in self._said:
            self._said.add(text)
            self.journal.tell(event="note", text=text)

    def _describe(
        self, call: DistinctCall, operator: Operator, given: Arguments, **more: Any
    ) -> None:
        self.journal.tell(
            event="call",
            number=call.number,
            name=ops.label(operator),
            choices=detours.choices(operator, given, self._card.kind),
            recipe=describe.recipe(operator, given, None),
            **describe.dtype_and_shapes(given),
            **more,
        )

    def introduce(self, current: CurrentCall, with_values: bool) -> None:
        """Record a new distinct call. With `with_values`, its bug report gets more exact data."""
        gpu = self._card.name_of(current.gpu) if self._card.is_gpu else ""
        where = describe.where(self._start)
        try:
            self._describe(current.call, current.operator, current.arguments, gpu=gpu, where=where)
        finally:
            current.call.is_introduced = True
        if with_values:
            recipe = describe.recipe(current.operator, current.arguments, self.fetch)
            self.journal.tell(event="recipe", number=current.call.number, recipe=recipe)
        if current.call.number >= MOST_CALLS:
            self.note(f"After {MOST_CALLS:,} distinct calls, new shapes counted as repeats.")

    def count(self, call: DistinctCall) -> None:
        """Store a call's counts, and remember that this thread is working on it."""
        self._thread.number = call.number
        self.journal.count(call.number, call.times, call.compared, call.used, call.is_large)

    def tell(self, call: DistinctCall, verdict: CallVerdict) -> None:
        """Record a verdict. One that was told before only changes the counts."""
        call.take(verdict.status, verdict.used, verdict.again)
        self.count(call)
        said = (verdict.status, verdict.detail, verdict.overflow)
        if said not in call.told:
            call.told.add(said)
            self.journal.tell(
                event="verdict",
                number=call.number,
                status=verdict.status,
                detail=verdict.detail,
                overflow=verdict.overflow,
                is_excused=verdict.is_excused,
                synced=verdict.status in ("wrong", "error"),
            )

    def not_compared(self, call: DistinctCall, reason: str, again: bool = False) -> None:
        """Record why a call was not compared. With `again`, a later repeat may be."""
        self.tell(call, CallVerdict("unchecked", reason, again=again))

    def _begin_own_work(self, operator: Operator, tensor: Tensor) -> None:
        """Record our work as a call of its own.

        The report shows it only if the card fails in it.
        """
        call = self._own_calls.get(id(operator))
        if call is None:
            call = self._own_calls[id(operator)] = self._schedule.new_call()
            self._describe(call, operator, {"self": tensor}, is_ours=True)
        self._thread.own_call = call
        self.journal.working_on(call.number)

    def fetch(self, value: Any, copy: bool) -> Any:
        """Bring the tensors in a value to the CPU."""
        on_card = [one for one in ops.tensors_in(value) if copy or not one.is_cpu]
        if not on_card:
            return ops.on_cpu(value, False)
        self._begin_own_work(_COPY, on_card[0])
        fetched = ops.on_cpu(value, copy)
        self.journal.working_on(self._thread.number, is_comparing=True)
        return fetched

    def clone(self, tensors: list[Tensor]) -> dict[int, Tensor]:
        """Copy tensors on the card, and return the copies by the id of each original."""
        self._begin_own_work(_CLONE, tensors[0])
        return {id(one): one.clone() for one in tensors}

    def test_for_nan(self, tensors: list[Tensor]) -> int:
        """Return whether the tensors are FINITE, or hold something INFINITE or a NAN."""
        if not tensors:
            return FINITE
        self._begin_own_work(_NAN_TEST, tensors[0])
        return finish_nan_test(start_nan_test(tensors))

    def own_error(self, current: CurrentCall, error: Exception) -> None:
        """Record an error in our own work.

        It is our bug, unless memory ran out or the card failed.
        """
        if blame.is_from_a_signal_handler(error):  # it is the program's own
            raise error
        own_call = getattr(self._thread, "own_call", None)
        if blame.is_out_of_memory(error):
            self.not_compared(current.call, "there was not enough memory to compare it", again=True)
        elif blame.is_failed_assertion(error):
            self.not_compared(current.call, "an earlier call had failed", again=True)
        elif blame.is_from_a_library(error) and own_call:
            self.tell(own_call, CallVerdict("error", first_line(error)))
        else:
            self.bug(current.operator, error)
            self.not_compared(current.call, "rdna1fix has a bug")

    def bug(self, operator: Operator, error: Exception) -> None:
        """Record an error in our own code with its traceback, once."""
        summary = f"{ops.label(operator)}: {first_line(error)}"
        if summary not in self._said:
            self._said.add(summary)
            lines = traceback.format_exception(type(error), error, error.__traceback__)
            self.journal.tell(event="bug", summary=summary, traceback="".join(lines), synced=True)
