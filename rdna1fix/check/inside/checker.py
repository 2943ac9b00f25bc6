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
from .compare import CallVerdict, compare, excused
from .current_call import CurrentCall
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
    """Return a copy on the card, or None if there is no memory for it."""
    try:
        return tensor.clone()
    except torch.cuda.OutOfMemoryError:
        return None


class Checker:
    """Runs and checks the card's calls. Each process that uses the card has one checker."""

    def __init__(self, settings: Settings, card: WatchedCard) -> None:
        self._card = card
        self._schedule = Schedule()
        self._writes = Writes()
        self.recorder = Recorder(settings, card, self._schedule)
        self._journal = self.recorder.journal
        self._repeats = KnownRepeats()
        self._found_wrong: set[str] = set()

    def check(
        self, operator: Operator, arguments: Arguments, gpu: int, run: Run, key: int | None
    ) -> Any:
        """Check a call, and return the card's own result, which `run` computes.

        With a `key`, later repeats of the call may take the fast path.
        """
        try:
            is_recorded = self._card.is_recording_a_graph()
            call = self._schedule.find(operator, arguments, is_recorded)
            call.times += 1
            current = CurrentCall(call, operator, arguments, gpu)
            self.recorder.count(call)
            if is_recorded and current.is_first:
                self.recorder.introduce(current, with_values=False)
                self.recorder.not_compared(call, "it was recorded into a graph")
        except Exception as error:
            self.recorder.bug(operator, error)
            return run()
        if is_recorded:  # then nothing may be copied or waited for
            return run()
        is_wanted = self._schedule.wants(call)
        if is_wanted and (current.is_first or call.is_large):
            with _ctrl_c_held_back():
                return self._run_and_check(current, is_wanted, run)
        result = self._run_and_check(current, is_wanted, run)
        if key is not None and current.held is not None:
            self._repeats.learn(key, current, result)
        return result

    def fast_path_for(self, key: int) -> Repeat | None:
        """Return what is known of a call if it is a repeat that will not be compared, or None."""
        repeat = self._repeats.get(key)
        if repeat is None or self._card.is_recording_a_graph():
            return None
        call = repeat.call
        call.times += 1
        if self._schedule.wants(call):  # `check` will count it, and want it too
            call.times -= 1
            call.due = 0
            return None
        self.recorder.count(call)
        return repeat

    def repeat(self, repeat: Repeat, operator: Operator, args: Any, kwargs: Any) -> Any:
        """Run a call on the fast path, and return its result."""
        call = repeat.call
        spare = None
        held = FINITE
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
            current = CurrentCall(call, operator, ops.bind(operator, args, kwargs), repeat.gpu)
            self._judge_error(current, error)
            raise
        finally:
            self._journal.working_on(0)
            if repeat.changes_first:
                self._writes.end()
        held_before = call.held or FINITE
        call.held = held
        if held > held_before and not call.is_settled:
            current = CurrentCall(call, operator, ops.bind(operator, args, kwargs), repeat.gpu)
            if repeat.needs_spare:
                current.spares = None if spare is None else {id(args[0]): spare}
            with self._own_work(current):
                self._take_a_late_look(current, held, current.outputs(result))
            self._journal.working_on(0)
        return result

    @contextlib.contextmanager
    def _own_work(self, current: CurrentCall) -> Iterator[None]:
        """Record an error in our own work, and keep it from the program."""
        try:
            yield
        except Exception as error:
            self.recorder.own_error(current, error)

    def _run_and_check(self, current: CurrentCall, is_wanted: bool, run: Run) -> Any:
        """Run a call on the card, with our work before and after it."""
        try:
            with self._own_work(current):
                self._before(current, is_wanted)
            result = self._on_the_card(current, run)
            with self._own_work(current):
                self._after(current, result)
            return result
        finally:
            self._journal.working_on(0)

    def _before(self, current: CurrentCall, is_wanted: bool) -> None:
        """Keep the inputs that a comparison will need."""
        if not is_wanted:
            if (
                current.changed
                and not current.call.is_settled
                and (inputs := current.inputs_to_spare())
            ):
                current.spares = None
                if size_in_bytes(inputs) <= _MOST_SPARE_BYTES:
                    current.spares = self.recorder.clone(inputs)
            return
        operator = current.operator
        name = ops.name_of(current.operator)
        reason = roles.why_not(operator, current.arguments, ops.tensors_in(current.arguments))
        forward_name = name.replace("_backward", "")
        if forward_name != name and forward_name in self._found_wrong and family_of(operator):
            reason = "its forward pass is wrong"
        if current.is_first:
            self.recorder.introduce(current, with_values=not reason)
        if reason:
            is_plain = all(map(roles.is_ordinary, ops.tensors_in(current.arguments)))
            current.call.is_random = is_plain and reason in (roles.RANDOM, roles.RANDOM_DROPOUT)
            self.recorder.not_compared(current.call, reason)
        else:
            self._keep_inputs(current)
            current.seconds = time.monotonic() - current.began

    def _keep_inputs(self, current: CurrentCall) -> None:
        """Copy the call's inputs. If an optimizer's step is too large, copy only some tensors."""
        operator, arguments = current.operator, current.arguments
        size = size_in_bytes(overwritten(operator, arguments))
        if size > MOST_BYTES_CHANGED and (length := list_length(operator, arguments)) > 1:
            count = max(length * MOST_BYTES_CHANGED // (2 * size), 1)
            start = random.Random().randrange(length - count + 1)
            current.entries = (length, start, start + count)
            arguments = some_entries(CallPiece(arguments, []), *current.entries).arguments
            size = size_in_bytes(overwritten(operator, arguments))
        if size > MOST_BYTES_CHANGED:
            self.recorder.not_compared(current.call, _TOO_MUCH_TO_COPY, again=bool(current.entries))
        else:
            current.kept = KeptInputs(operator, arguments, self.recorder.fetch)

    def _on_the_card(self, current: CurrentCall, run: Run) -> Any:
        """Run the call and wait for it, while the journal says that the card has it."""
        call = current.call
        if current.is_first:  # so that it is on the disk if the machine freezes
            self._journal.tell(event="begin", number=call.number, synced=True)
        self._writes.begin(current.changed_tensors())
        self._journal.working_on(call.number)
        try:
            result = run()
            if not (current.kept or call.is_settled or call.held is None):
                current.held = self._wait_by_nan_test(current, result)
            if current.held is None:
                self._card.wait(current.gpu)
            return result
        except Exception as error:
            self._judge_error(current, error)
            raise
        finally:
            self._writes.end()
            if current.is_first:
                self._journal.working_on(call.number, is_comparing=True)
                self._journal.tell(event="back", number=call.number, synced=True)

    def _wait_by_nan_test(self, current: CurrentCall, result: Any) -> int | None:
        """Wait for the card by testing the result for NaN, which saves a second wait.

        This is used only after the test has once run by itself for this call.
        """
        try:
            sums = start_nan_test(current.outputs_to_test(result))
        except Exception:
            return None  # it is tried again alone, where the error is looked into
        if sums and sums[0].is_cuda == self._card.is_gpu:
            return finish_nan_test(sums)
        return None

    def _judge_error(self, current: CurrentCall, error: Exception) -> None:
        """Record whether the card is to blame for an error that a call raised."""
        self._journal.working_on(current.call.number, is_comparing=True)
        try:
            arguments = current.arguments
            if current.kept and not current.entries:
                arguments = current.kept.arguments
            is_cards = blame.is_the_cards_error(current.operator, arguments, error)
        except Exception as own_error:
            self.recorder.bug(current.operator, own_error)
            return
        if is_cards:
            self.recorder.tell(current.call, CallVerdict("error", first_line(error)))
        elif blame.is_out_of_memory(error):
            self.recorder.not_compared(current.call, "the memory ran out in it", again=True)
        else:
            self.recorder.not_compared(current.call, "any GPU would refuse it", again=True)

    def _after(self, current: CurrentCall, result: Any) -> None:
        """Compare the result if the inputs were kept. Otherwise test it for NaN."""
        call = current.call
        if current.is_first:
            call.is_large = elements_of([*current.arguments.values(), result]) >= SMALL
            self.recorder.count(call)
        if current.kept and not all(map(roles.is_ordinary, ops.tensors_in(result))):
            self.recorder.not_compared(call, roles.NOT_ORDINARY)
        elif current.kept:
            self._compare(current, current.kept.arguments, current.outputs(result))
        elif call.is_random:
            self._look_for_nan_in_random(current, result)
        elif not call.is_settled:
            if current.held is None:
                current.held = self.recorder.test_for_nan(current.outputs_to_test(result))
            held_before = call.held or FINITE
            call.held = current.held
            if current.held > held_before:
                self._take_a_late_look(current, current.held, current.outputs(result))

    def _look_for_nan_in_random(self, current: CurrentCall, result: Any) -> None:
        """Check that a random operator gives no NaN for finite inputs. No more can be checked."""
        outputs = current.outputs_to_test(result)[:1]
        if self.recorder.test_for_nan(outputs) != NAN:
            return
        read = [value for name, value in current.arguments.items() if name not in current.changed]
        if self.recorder.test_for_nan(may_hold_nan(read)) != FINITE:
            return
        parts = (self.recorder.fetch(part, False) for part in in_parts(outputs[0]))
        if any(part.double().isnan().any() for part in parts):
            current.call.is_random = False
            self.recorder.tell(current.call, CallVerdict("wrong", "it gave NaN for finite inputs"))

    def _take_a_late_look(self, current: CurrentCall, held: int, outputs: Any) -> None:
        """Compare a result that newly holds NaN or infinity, unless its inputs held that too."""
        call = current.call
        spares, lost = current.spares, []
        if spares is None:  # there was no room for copies
            lost = current.inputs_to_spare()
            spares = {id(one): torch.zeros((), device="cpu") for one in lost}
        before = with_copies(current.operator, current.arguments, spares)
        if held <= self.recorder.test_for_nan(may_hold_nan(before)):
            return
        if lost:
            call.due = call.times + 1
            self.recorder.note(
                f"{ops.label(current.operator)} held NaN or infinity in a call that could not be "
                "compared, because it had overwritten its input."
            )
        elif self._schedule.wants_late_look(call):
            self._compare(current, before, outputs)

    def _compare(self, current: CurrentCall, before: Arguments, outputs: Any) -> None:
        """Compare the outputs with the CPU's, and record the verdict."""
        call, began = current.call, time.monotonic()
        self._journal.working_on(call.number, is_comparing=True)
        if current.entries:
            outputs = some_entries(CallPiece(current.arguments, outputs), *current.entries).outputs
        if current.kept and (name := current.kept.changed()):
            verdict = CallVerdict("wrong", f"it changed its input `{name}`")
        else:
            verdict = compare(
                current.operator, before, outputs, self._card.is_gpu, self.recorder.fetch
            )
        if verdict.status == "wrong" and self._writes.by_others(current.arguments, current.began):
            verdict = excused("another thread or process changed its tensors")
        elif verdict.status == "wrong":
            self._found_wrong.add(ops.name_of(current.operator))
        elif verdict.status == "pass" and current.entries:
            reason = f"{_TOO_MUCH_TO_COPY}; the part that we compared is right"
            verdict = CallVerdict("unchecked", reason, again=True)
        self._schedule.spend(call, current.seconds + time.monotonic() - began)
        if current.is_first:  # a library may have compiled its kernel
            self._schedule.leave_out(began - current.began - current.seconds)
        self.recorder.tell(call, verdict)
