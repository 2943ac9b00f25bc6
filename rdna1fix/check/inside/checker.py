"""Run one call on the card, and compare it with the CPU if the schedule says so.

Whatever goes wrong in our own work, the program gets the card's result.
"""

from __future__ import annotations

import contextlib
import random
import signal
import threading
import time
from typing import Any, Callable, Iterator

import torch

from . import blame, roles
from . import operators as ops
from .card import FINITE, NAN, Settings, WatchedCard, finish_nan_test, may_hold_nan, start_nan_test
from .compare import Verdict, compare, excused
from .inputs import (
    MOST_BYTES_CHANGED,
    KeptInputs,
    Writes,
    in_parts,
    overwritten,
    size_in_bytes,
    with_copies,
)
from .operators import Arguments, Operator, Tensor
from .pieces import CallPiece, list_length, some_entries
from .recorder import Recorder, first_line
from .repeats import KnownRepeats, Repeat
from .schedule import SMALL, Schedule, elements_of
from .turn import Turn
from .twins import family_of

#: A call that overwrites this much or less gets a spare copy on the card, in case it makes a NaN.
_MOST_SPARE_BYTES = 64 << 20
_TOO_MUCH_TO_COPY = "it overwrites more data than we copy"

Run = Callable[[], Any]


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


def _spare_of(tensor: Tensor) -> Tensor | None:
    try:
        return tensor.clone()
    except torch.cuda.OutOfMemoryError:
        return None


class Checker:
    """One for each process that uses the card."""

    def __init__(self, settings: Settings, card: WatchedCard) -> None:
        self._card, self._schedule, self._writes = card, Schedule(), Writes()
        self.recorder = Recorder(settings, card, self._schedule)
        self._journal = self.recorder.journal
        self._repeats = KnownRepeats()
        self._found_wrong: set[str] = set()

    def check(
        self, operator: Operator, arguments: Arguments, gpu: int, run: Run, key: int | None
    ) -> Any:
        """Return what `run` returns, which is the card's own result of this call.

        With a `key`, later repeats of it may go the short way.
        """
        try:
            is_recorded = self._card.is_recording_a_graph()
            call = self._schedule.find(operator, arguments, is_recorded)
            call.times += 1
            turn = Turn(call, operator, arguments, gpu)
            self.recorder.count(call)
            if is_recorded and turn.is_first:
                self.recorder.introduce(turn, with_values=False)
                self.recorder.not_compared(call, "it was recorded into a graph")
        except Exception as error:
            self.recorder.bug(operator, error)
            return run()
        if is_recorded:  # then nothing may be copied or waited for
            return run()
        is_wanted = self._schedule.wants(call)
        if is_wanted and (turn.is_first or call.is_large):
            with _ctrl_c_held_back():
                return self._take(turn, is_wanted, run)
        result = self._take(turn, is_wanted, run)
        if key is not None and turn.held is not None:
            self._repeats.learn(key, turn, result)
        return result

    def short_way(self, key: int) -> Repeat | None:
        """What is known of this call, if it is a repeat that is not to be compared."""
        repeat = self._repeats.get(key)
        if repeat is None or self._card.is_recording_a_graph():
            return None
        call = repeat.call
        call.times += 1
        if self._schedule.wants(call):  # `check` will count it, and want it too
            call.times, call.due = call.times - 1, 0
            return None
        self.recorder.count(call)
        return repeat

    def repeat(self, repeat: Repeat, operator: Operator, args: Any, kwargs: Any) -> Any:
        """Run a call the short way, and return its result."""
        call, spare, held = repeat.call, None, FINITE
        if repeat.changes_first:
            self._writes.begin(args[:1])
        self._journal.working_on(call.number)
        try:
            if repeat.needs_spare:
                spare = _spare_of(args[0])
            result = operator(*args, **kwargs)
            results = result if type(result) is tuple else (result,)
            if tested := [results[place] for place in repeat.tested]:
                held = finish_nan_test(start_nan_test(tested))
            if not tested or tested[0].is_cuda != self._card.is_gpu:
                self._card.wait(repeat.gpu)
        except Exception as error:
            self._judge_error(
                Turn(call, operator, ops.bind(operator, args, kwargs), repeat.gpu), error
            )
            raise
        finally:
            self._journal.working_on(0)
            if repeat.changes_first:
                self._writes.end()
        held_before, call.held = call.held or FINITE, held
        if held > held_before and not call.is_settled:
            turn = Turn(call, operator, ops.bind(operator, args, kwargs), repeat.gpu)
            if repeat.needs_spare:
                turn.spares = None if spare is None else {id(args[0]): spare}
            with self._own_work(turn):
                self._take_a_late_look(turn, held, turn.outputs(result))
            self._journal.working_on(0)
        return result

    @contextlib.contextmanager
    def _own_work(self, turn: Turn) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.recorder.own_error(turn, error)

    def _take(self, turn: Turn, is_wanted: bool, run: Run) -> Any:
        try:
            with self._own_work(turn):
                self._before(turn, is_wanted)
            result = self._on_the_card(turn, run)
            with self._own_work(turn):
                self._after(turn, result)
            return result
        finally:
            self._journal.working_on(0)

    def _before(self, turn: Turn, is_wanted: bool) -> None:
        if not is_wanted:
            if turn.changed and not turn.call.is_settled and (inputs := turn.inputs_to_spare()):
                turn.spares = None
                if size_in_bytes(inputs) <= _MOST_SPARE_BYTES:
                    turn.spares = self.recorder.clone(inputs)
            return
        operator, name = turn.operator, ops.name_of(turn.operator)
        reason = roles.why_not(operator, turn.arguments, ops.tensors_in(turn.arguments))
        if name.replace("_backward", "") in self._found_wrong - {name} and family_of(operator):
            reason = "its forward pass is wrong"
        if turn.is_first:
            self.recorder.introduce(turn, with_values=not reason)
        if reason:
            is_plain = all(map(roles.is_ordinary, ops.tensors_in(turn.arguments)))
            turn.call.is_random = is_plain and reason in (roles.RANDOM, roles.RANDOM_DROPOUT)
            self.recorder.not_compared(turn.call, reason)
        else:
            self._keep_inputs(turn)
            turn.seconds = time.monotonic() - turn.began

    def _keep_inputs(self, turn: Turn) -> None:
        """Of an optimizer's step that is too large, keep some of the tensors."""
        operator, arguments = turn.operator, turn.arguments
        size = size_in_bytes(overwritten(operator, arguments))
        if size > MOST_BYTES_CHANGED and (length := list_length(operator, arguments)) > 1:
            count = max(length * MOST_BYTES_CHANGED // (2 * size), 1)
            start = random.Random().randrange(length - count + 1)
            turn.entries = (length, start, start + count)
            arguments = some_entries(CallPiece(arguments, []), *turn.entries).arguments
            size = size_in_bytes(overwritten(operator, arguments))
        if size > MOST_BYTES_CHANGED:
            self.recorder.not_compared(turn.call, _TOO_MUCH_TO_COPY, again=bool(turn.entries))
        else:
            turn.kept = KeptInputs(operator, arguments, self.recorder.fetch)

    def _on_the_card(self, turn: Turn, run: Run) -> Any:
        call = turn.call
        if turn.is_first:  # so that it is on the disk if the machine freezes
            self._journal.tell(event="begin", number=call.number, synced=True)
        self._writes.begin(turn.changed_tensors())
        self._journal.working_on(call.number)
        try:
            result = run()
            if not (turn.kept or call.is_settled or call.held is None):
                turn.held = self._wait_by_nan_test(turn, result)
            if turn.held is None:
                self._card.wait(turn.gpu)
            return result
        except Exception as error:
            self._judge_error(turn, error)
            raise
        finally:
            self._writes.end()
            if turn.is_first:
                self._journal.working_on(call.number, is_comparing=True)
                self._journal.tell(event="back", number=call.number, synced=True)

    def _wait_by_nan_test(self, turn: Turn, result: Any) -> int | None:
        """One wait serves for both, once the test has run alone for this call."""
        try:
            sums = start_nan_test(turn.outputs_to_test(result))
        except Exception:
            return None  # it is tried again alone, where the error is looked into
        return finish_nan_test(sums) if sums and sums[0].is_cuda == self._card.is_gpu else None

    def _judge_error(self, turn: Turn, error: Exception) -> None:
        self._journal.working_on(turn.call.number, is_comparing=True)
        try:
            arguments = turn.kept.arguments if turn.kept and not turn.entries else turn.arguments
            is_cards = blame.is_the_cards_error(turn.operator, arguments, error)
        except Exception as own_error:
            self.recorder.bug(turn.operator, own_error)
            return
        if is_cards:
            self.recorder.tell(turn.call, Verdict("error", first_line(error)))
        elif blame.is_out_of_memory(error):
            self.recorder.not_compared(turn.call, "the memory ran out in it", again=True)
        else:
            self.recorder.not_compared(turn.call, "any GPU would refuse it", again=True)

    def _after(self, turn: Turn, result: Any) -> None:
        call = turn.call
        if turn.is_first:
            call.is_large = elements_of([*turn.arguments.values(), result]) >= SMALL
            self.recorder.count(call)
        if turn.kept and not all(map(roles.is_ordinary, ops.tensors_in(result))):
            self.recorder.not_compared(call, roles.NOT_ORDINARY)
        elif turn.kept:
            self._compare(turn, turn.kept.arguments, turn.outputs(result))
        elif call.is_random:
            self._look_for_nan_in_random(turn, result)
        elif not call.is_settled:
            if turn.held is None:
                turn.held = self.recorder.test_for_nan(turn.outputs_to_test(result))
            held_before, call.held = call.held or FINITE, turn.held
            if turn.held > held_before:
                self._take_a_late_look(turn, turn.held, turn.outputs(result))

    def _look_for_nan_in_random(self, turn: Turn, result: Any) -> None:
        """Random numbers cannot be compared, but finite inputs must not give NaN."""
        outputs = turn.outputs_to_test(result)[:1]
        if self.recorder.test_for_nan(outputs) != NAN:
            return
        read = [value for name, value in turn.arguments.items() if name not in turn.changed]
        if self.recorder.test_for_nan(may_hold_nan(read)) != FINITE:
            return
        parts = (self.recorder.fetch(part, False) for part in in_parts(outputs[0]))
        if any(part.double().isnan().any() for part in parts):
            turn.call.is_random = False
            self.recorder.tell(turn.call, Verdict("wrong", "it gave NaN for finite inputs"))

    def _take_a_late_look(self, turn: Turn, held: int, outputs: Any) -> None:
        """Compare a result that newly holds NaN or infinity, unless its inputs held that too."""
        call = turn.call
        lost = turn.inputs_to_spare() if turn.spares is None else []
        spares = turn.spares or {id(one): torch.zeros((), device="cpu") for one in lost}
        before = with_copies(turn.operator, turn.arguments, spares)
        if held <= self.recorder.test_for_nan(may_hold_nan(before)):
            return
        if lost:
            call.due = call.times + 1
            self.recorder.note(
                f"{ops.label(turn.operator)} held NaN or infinity in a call that could not be "
                "compared, because it had overwritten its input."
            )
        elif self._schedule.heeds_alarm(call):
            self._compare(turn, before, outputs)

    def _compare(self, turn: Turn, before: Arguments, outputs: Any) -> None:
        call, began = turn.call, time.monotonic()
        self._journal.working_on(call.number, is_comparing=True)
        if turn.entries:
            outputs = some_entries(CallPiece(turn.arguments, outputs), *turn.entries).outputs
        if turn.kept and (name := turn.kept.changed()):
            verdict = Verdict("wrong", f"it changed its input `{name}`")
        else:
            verdict = compare(
                turn.operator, before, outputs, self._card.is_gpu, self.recorder.fetch
            )
        if verdict.status == "wrong" and self._writes.by_others(turn.arguments, turn.began):
            verdict = excused("another thread or process changed its tensors")
        elif verdict.status == "wrong":
            self._found_wrong.add(ops.name_of(turn.operator))
        elif verdict.status == "pass" and turn.entries:
            reason = f"{_TOO_MUCH_TO_COPY}; the part that we compared is right"
            verdict = Verdict("unchecked", reason, again=True)
        self._schedule.spend(call, turn.seconds + time.monotonic() - began)
        if turn.is_first:  # a library may have compiled its kernel
            self._schedule.leave_out(began - turn.began - turn.seconds)
        self.recorder.tell(call, verdict)
