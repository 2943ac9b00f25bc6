"""Run one call on the card, compare it if the schedule says so, and record how it went.

Whatever goes wrong in our own work, the program gets the card's result.
"""

from __future__ import annotations

import contextlib
import math
import random
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any

import torch

from . import blame, describe, detours, roles
from . import operators as ops
from .card import Card, Settings, may_hold_nan, worst_in
from .compare import Verdict, compare
from .inputs import MOST_BYTES_CHANGED, KeptInputs, overwritten, size_in_bytes, with_copies
from .journal import Journal
from .operators import Arguments, Operator, Tensor
from .pieces import Piece, list_length, some_entries
from .reference import outputs_of
from .schedule import MOST_CALLS, SMALL, DistinctCall, Schedule, elements_of
from .twins import family_of

#: A call that overwrites this much or less gets a spare copy on the card, in case it makes a NaN.
_MOST_SPARE_BYTES = 64 << 20
_MOST_WRITES_KEPT = 100_000
#: The operators by which we work on the card ourselves. A fault in them is theirs, not the call's.
_COPY = torch.ops.aten._to_copy.default
_CLONE = torch.ops.aten.clone.default
_NAN_TEST = torch.ops.aten.linalg_vector_norm.default


class Turn:
    """One call of the program, while we handle it."""

    def __init__(self, call: DistinctCall, operator: Operator, arguments: Arguments) -> None:
        self.call, self.operator, self.arguments = call, operator, arguments
        self.began = time.monotonic()
        #: Set if this call is to be compared.
        self.kept: KeptInputs | None = None
        #: The entries of its lists that are compared, if there is no room for all.
        self.entries: tuple[int, int, int] | None = None
        #: Otherwise, copies of the inputs that it overwrites. None if there was no room.
        self.spares: dict[int, Tensor] | None = None
        #: The seconds that keeping its inputs took.
        self.seconds = 0.0


@contextlib.contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Let Ctrl-C reach the program only when the call and its comparison are over."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]


class Checker:
    """One for each process that uses the card."""

    def __init__(self, settings: Settings, card: Card) -> None:
        self.journal = Journal(settings.folder)
        self._start, self._card, self._schedule = settings.start, card, Schedule()
        self._own_calls: dict[Operator, DistinctCall] = {}
        self._thread = threading.local()
        self._notes: set[str] = set()
        self._found_wrong: set[str] = set()
        #: By a piece of memory and a thread: when that thread last changed it.
        self._writes: dict[int, dict[int, float]] = {}

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self.journal.tell(event="note", text=text)

    def check(
        self, operator: Operator, run: Any, args: Any, kwargs: Any, tensors: Any, device: int
    ) -> Any:
        """Return what `run(*args, **kwargs)` returns, which is the card's own result."""
        try:
            arguments = roles.as_plain(ops.bind(operator, args, kwargs), tensors)
            turn = Turn(self._schedule.find(operator, arguments), operator, arguments)
        except Exception as error:
            self._report_bug(operator, error)
            return run(*args, **kwargs)
        call = turn.call
        call.times += 1
        is_wanted = self._schedule.wants(call)
        try:
            if is_wanted and (call.times == 1 or call.is_large):
                with _ctrl_c_held_back():
                    return self._take(
                        turn, is_wanted, lambda: run(*args, **kwargs), tensors, device
                    )
            return self._take(turn, is_wanted, lambda: run(*args, **kwargs), tensors, device)
        finally:
            self.journal.working_on(0)

    def _take(self, turn: Turn, is_wanted: bool, run: Any, tensors: Any, device: int) -> Any:
        call = turn.call
        if self._card.is_recording_a_graph():  # then nothing may be copied or waited for
            if call.times == 1:
                self._introduce(turn, device, with_values=False)
            self._tell(call, Verdict("unchecked", "it was recorded into a graph", again=True))
            return run()
        self._count(call)
        try:
            self._prepare(turn, is_wanted, tensors, device)
        except Exception as error:
            self._handle_own_error(turn, error)
        result = self._on_the_card(turn, run, device)
        try:
            self._look_at(turn, roles.as_plain(result, ops.tensors_in(result)))
        except Exception as error:
            self._handle_own_error(turn, error)
        return result

    # Before the call

    def _introduce(self, turn: Turn, device: int, with_values: bool) -> None:
        """Tell the supervisor of a new distinct call, before the card can freeze in it."""
        operator, arguments = turn.operator, turn.arguments
        about = dict(
            event="call",
            number=turn.call.number,
            name=ops.label(operator),
            gpu=self._card.name_of(device) if self._card.is_gpu else "",
            where=describe.where(self._start),
            choices=detours.choices(operator, arguments, self._card.kind),
            **describe.dtype_and_shapes(arguments),
        )
        self.journal.tell(**about, recipe=describe.recipe(operator, arguments, None))
        if with_values:
            recipe = describe.recipe(operator, arguments, self._fetch)
            self.journal.tell(event="recipe", number=turn.call.number, recipe=recipe)
        if turn.call.number == MOST_CALLS:
            self.note(f"After {MOST_CALLS:,} distinct calls, new shapes counted as repeats.")

    def _prepare(self, turn: Turn, is_wanted: bool, tensors: Any, device: int) -> None:
        call, operator = turn.call, turn.operator
        self._thread.number = call.number
        if call.times == 1:
            reason = roles.why_not(operator, turn.arguments, tensors)
            self._introduce(turn, device, with_values=not reason)
            if reason:
                self._tell(call, Verdict("unchecked", reason))
        elif is_wanted and (reason := roles.why_not(operator, turn.arguments, tensors)):
            self._tell(call, Verdict("unchecked", reason))
        if call.is_settled:
            return
        forward = ops.name_of(operator).replace("_backward", "")
        if family_of(operator) and forward in self._found_wrong - {ops.name_of(operator)}:
            self._tell(call, Verdict("unchecked", "its forward pass is wrong"))
        elif is_wanted:
            self._keep_inputs(turn)
            turn.seconds = time.monotonic() - turn.began
        else:
            turn.spares = self._spare_copies(overwritten(operator, turn.arguments))

    def _keep_inputs(self, turn: Turn) -> None:
        operator, arguments = turn.operator, turn.arguments
        size = size_in_bytes(overwritten(operator, arguments))
        if size > MOST_BYTES_CHANGED and (length := list_length(operator, arguments)) > 1:
            count = max(length * MOST_BYTES_CHANGED // (2 * size), 1)
            start = random.Random().randrange(length - count + 1)
            turn.entries = (length, start, start + count)
            arguments = some_entries(Piece(arguments, []), *turn.entries).arguments
            size = size_in_bytes(overwritten(operator, arguments))
        if size > MOST_BYTES_CHANGED:
            reason = "it overwrites more data than we copy"
            self._tell(turn.call, Verdict("unchecked", reason, again=bool(turn.entries)))
        else:
            turn.kept = KeptInputs(operator, arguments, self._fetch)

    def _spare_copies(self, tensors: list[Tensor]) -> dict[int, Tensor] | None:
        if not tensors:
            return {}
        if size_in_bytes(tensors) > _MOST_SPARE_BYTES or not may_hold_nan(tensors):
            return None
        self._begin_own_work(_CLONE, tensors[0])
        return {id(one): one.clone() for one in tensors}

    # The call

    def _on_the_card(self, turn: Turn, run: Any, device: int) -> Any:
        call, changed = turn.call, self._storages_changed_by(turn)
        if call.times == 1:
            self.journal.tell(event="begin", number=call.number, synced=True)
        self._mark_writes(changed, math.inf)
        self.journal.working_on(call.number)
        try:
            result = run()
            self._card.wait(device)
        except Exception as error:
            self._judge_error(turn, error)
            raise
        finally:
            self.journal.working_on(call.number, is_comparing=True)
            self._mark_writes(changed, time.monotonic())
            if call.times == 1:
                self.journal.tell(event="back", number=call.number, synced=True)
        return result

    def _judge_error(self, turn: Turn, error: Exception) -> None:
        self.journal.working_on(turn.call.number, is_comparing=True)
        try:
            arguments = turn.kept.arguments if turn.kept else turn.arguments
            is_cards = blame.is_the_cards_error(turn.operator, arguments, error)
        except Exception as own_error:
            self._report_bug(turn.operator, own_error)
            return
        if is_cards:
            self._tell(turn.call, Verdict("error", _first_line(error)))
        else:
            reason = "PyTorch refused it, as it would on any GPU"
            if blame.is_out_of_memory(error):
                reason = "the memory ran out in it"
            self._tell(turn.call, Verdict("unchecked", reason, again=True))

    def _storages_changed_by(self, turn: Turn) -> list[int]:
        names = ops.written(turn.operator, turn.arguments)
        if not names:
            return []
        tensors = ops.tensors_in([turn.arguments[name] for name in names])
        return [ops.storage_of(one) for one in tensors if roles.is_ordinary(one)]

    def _mark_writes(self, storages: list[int], moment: float) -> None:
        if len(self._writes) > _MOST_WRITES_KEPT:
            self._writes.clear()
        for storage in storages:
            self._writes.setdefault(storage, {})[threading.get_ident()] = moment

    def _was_changed_by_another_thread(self, turn: Turn) -> bool:
        storages = map(ops.storage_of, ops.tensors_in(turn.arguments))
        writes = [item for one in storages for item in list(self._writes.get(one, {}).items())]
        return any(who != threading.get_ident() and when >= turn.began for who, when in writes)

    # After the call

    def _look_at(self, turn: Turn, result: Any) -> None:
        call = turn.call
        if call.is_settled and call.times > 1:
            return
        if call.times == 1:
            call.is_large = elements_of([*turn.arguments.values(), result]) >= SMALL
            self._count(call)
        if call.is_settled:
            return
        outputs = outputs_of(turn.operator, turn.arguments, result)
        if not all(map(roles.is_ordinary, ops.tensors_in(outputs))):
            self._tell(call, Verdict("unchecked", roles.NOT_ORDINARY))
        elif turn.kept:
            self._compare(turn, turn.kept.arguments, outputs)
        elif tested := may_hold_nan(outputs):
            self._test_for_nan(turn, outputs, tested)

    def _test_for_nan(self, turn: Turn, outputs: Any, tested: list[Tensor]) -> None:
        """Compare at once if the result holds NaN or infinity that is new.

        It is not new if the inputs held it, or if this call's last result did.
        """
        call = turn.call
        self._begin_own_work(_NAN_TEST, tested[0])
        held_before, call.held = call.held, worst_in(tested)
        if call.held <= held_before:
            return
        lost = overwritten(turn.operator, turn.arguments) if turn.spares is None else []
        spares = turn.spares or {id(one): torch.zeros((), device="cpu") for one in lost}
        before = with_copies(turn.operator, turn.arguments, spares)
        if call.held <= worst_in(may_hold_nan(before)):
            return
        if lost:
            call.due = call.times + 1
            self.note(
                f"{ops.label(turn.operator)} held NaN or infinity in a call that could not be "
                "compared, because it had overwritten its input."
            )
        elif self._schedule.heeds_alarm(call):
            self._compare(turn, before, outputs)

    def _compare(self, turn: Turn, before: Arguments, outputs: Any) -> None:
        call, began = turn.call, time.monotonic()
        self.journal.working_on(call.number, is_comparing=True)
        if turn.entries:
            outputs = some_entries(Piece(turn.arguments, outputs), *turn.entries).outputs
        if turn.kept and (name := turn.kept.changed()):
            verdict = Verdict("wrong", f"it changed its input `{name}`")
        else:
            verdict = compare(turn.operator, before, outputs, self._card.is_gpu, self._fetch)
        if verdict.status == "wrong" and self._was_changed_by_another_thread(turn):
            verdict = Verdict("unchecked", "another thread changed its tensors", again=True)
        elif verdict.status == "wrong":
            self._found_wrong.add(ops.name_of(turn.operator))
        elif verdict.status == "pass" and turn.entries:
            reason = "it overwrites more data than we copy; the part that we compared is right"
            verdict = Verdict("unchecked", reason, again=True)
        self._schedule.spend(call, turn.seconds + time.monotonic() - began)
        self._tell(call, verdict)

    # The journal

    def _count(self, call: DistinctCall) -> None:
        self.journal.count(call.number, call.times, call.compared, call.used, call.is_large)

    def _tell(self, call: DistinctCall, verdict: Verdict) -> None:
        call.take(verdict.status, verdict.used, verdict.again)
        self._count(call)
        said = (verdict.status, verdict.detail, verdict.overflow)
        if said not in call.told:
            call.told.add(said)
            self.journal.tell(
                event="verdict",
                number=call.number,
                status=verdict.status,
                detail=verdict.detail,
                overflow=verdict.overflow,
                synced=verdict.status in ("wrong", "error"),
            )

    # Our own work on the card, and our own errors

    def _begin_own_work(self, operator: Operator, tensor: Tensor) -> None:
        """Mark it as a call of its own, which the report shows only if the card fails in it."""
        if operator not in self._own_calls:
            call = self._schedule.new_call()
            arguments = {"self": tensor}
            self.journal.tell(
                event="call",
                number=call.number,
                name=ops.label(operator),
                is_ours=True,
                choices=detours.choices(operator, arguments, self._card.kind),
                recipe=describe.recipe(operator, arguments, None),
                **describe.dtype_and_shapes(arguments),
            )
            self._own_calls[operator] = call
        self._thread.own_call = self._own_calls[operator]
        self.journal.working_on(self._own_calls[operator].number)

    def _fetch(self, value: Any, copy: bool) -> Any:
        """Bring tensors to the CPU."""
        tensors = ops.tensors_in(value)
        if tensors:
            self._begin_own_work(_COPY, tensors[0])
        fetched = ops.on_cpu(value, copy)
        self.journal.working_on(self._thread.number, is_comparing=True)
        return fetched

    def _handle_own_error(self, turn: Turn, error: Exception) -> None:
        """It is our bug, unless the memory ran out or the card failed in our work."""
        own_call = getattr(self._thread, "own_call", None)
        if blame.is_out_of_memory(error):
            reason = "there was not enough memory to compare it"
            self._tell(turn.call, Verdict("unchecked", reason, again=True))
        elif blame.is_failed_assertion(error):
            self._tell(turn.call, Verdict("unchecked", "an earlier call had failed", again=True))
        elif blame.is_from_a_library(error) and own_call:
            self._tell(own_call, Verdict("error", _first_line(error)))
        else:
            self._report_bug(turn.operator, error)
            self._tell(turn.call, Verdict("unchecked", "rdna1fix has a bug"))

    def _report_bug(self, operator: Operator, error: Exception) -> None:
        summary = f"{ops.label(operator)}: {_first_line(error)}"
        if summary not in self._notes:
            self._notes.add(summary)
            lines = traceback.format_exception(type(error), error, error.__traceback__)
            self.journal.tell(event="bug", summary=summary, traceback="".join(lines), synced=True)
