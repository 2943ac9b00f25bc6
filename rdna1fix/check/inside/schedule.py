"""Tell distinct calls apart, and decide which of their repeats are compared."""

from __future__ import annotations

import functools
import itertools
import math
import random
import time
from typing import Any

import torch

from . import operators as ops
from .operators import Arguments, Operator

#: A call is small if each of its arguments and results has fewer elements than this.
SMALL = 100_000
#: So that a run of any length takes no more memory.
MOST_CALLS = 50_000
#: A learning rate or a step's number is new every time, so only the first few values count as new.
_MOST_SCALARS = 4

#: Of the repeats of a small call, this share is compared, at random. That holds for so many
#: repeats whatever it costs, and later while there is time.
_SHARE_OF_SMALL, _PROMISED_REPEATS = 1 / 6, 500
#: While there is time, all of this many first repeats are compared.
_FIRST_REPEATS = 50
#: The time for each purpose: the seconds at the start, and those that are added for each second of
#: the program's own work.
_TIME = {"first": (2.0, 0.25), "small": (1.0, 1.5), "large": (0.15, 0.1)}
#: How often a call may turn to NaN or infinity without a fault before it must wait for time.
_FREE_ALARMS = 8
_WHOLE_NUMBERS = frozenset([int, bool])


class DistinctCall:
    """An operator with certain shapes, types and options, and what we know of it so far."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.times = 0
        self.compared = 0
        self.used = 0.0
        self.is_introduced = False
        self.is_large = False
        #: It is never compared again: it is bad, or it cannot be compared.
        self.is_settled = False
        #: It cannot be compared, but it must still not make NaN.
        self.is_random = False
        #: The repeat that must be compared next, since no comparison has proved anything yet.
        self.due: float = 1
        #: The seconds that its last comparison took.
        self.cost = 0.0
        #: What its last result held, as `card.finish_nan_test` gives it. None before a test.
        self.held: int | None = None
        self.alarms = 0
        #: The verdicts that the supervisor has been told.
        self.told: set[tuple[str, str, str]] = set()

    @property
    def purpose(self) -> str:
        """Return the key of _TIME that pays for comparing its next repeat."""
        if self.is_large:
            return "large"
        if self.times <= _FIRST_REPEATS:
            return "first"
        return "small"

    def take(self, status: str, used: float, again: bool) -> None:
        """Learn from a verdict. With `again`, its values proved nothing and a later call's may."""
        if status in ("pass", "wrong"):
            self.compared += 1
            self.used = max(self.used, used)
        self.is_settled = status != "pass" and not again
        self.due = math.inf if self.compared else 2 * self.times


def elements_of(values: Any) -> int:
    """Return the number of elements in the largest value. A list of tensors is one value."""
    return max((sum(one.numel() for one in ops.tensors_in(value)) for value in values), default=0)


def kind_of(value: Any, scalars: list[str]) -> Any:
    """Return the properties of a value that can make a kernel take another path.

    Real numbers are added to `scalars`.
    """
    kind = type(value)
    if kind in ops.PLAIN_TENSORS:
        try:  # kernels take another path for memory that is not aligned
            return (
                value.shape,
                value.stride(),
                value.dtype,
                value.get_device(),
                not value.data_ptr() % 16,
            )
        except RuntimeError:  # it is sparse or nested
            return (value.layout, value.ndim, value.dtype)
    if kind is float:
        scalars.append(str(value))
        return value == 0
    if kind in ops.SIMPLE_VALUES or kind is torch.device:
        return value
    if kind is list or kind is tuple:
        if _WHOLE_NUMBERS.issuperset(map(type, value)):
            return tuple(value)
        return tuple([kind_of(item, scalars) for item in value])
    return kind


@functools.lru_cache(maxsize=None)
def _scalar_names(operator: Operator) -> set[str]:
    return {one.name for one in operator._schema.arguments if str(one.type) in ("number", "Tensor")}


class Schedule:
    """Decides which repeats are compared, within a budget of time."""

    def __init__(self) -> None:
        self._calls: dict[int, dict[int, DistinctCall]] = {}
        self._numbers, self._count = itertools.count(1), 0
        self._random = random.Random()  # the program's own random numbers stay untouched
        self._began = 0.0
        #: The seconds that all comparisons took, and those that were spent on each purpose.
        self._comparing, self._spent = 0.0, dict.fromkeys(_TIME, 0.0)
        #: The seconds that it would have taken to compare every large call.
        self._all_large = 0.0

    def new_call(self) -> DistinctCall:
        """Return a new distinct call with the next number."""
        self._began = self._began or time.monotonic()
        self._count = number = next(self._numbers)
        return DistinctCall(number)

    def find(self, operator: Operator, arguments: Arguments, is_recorded: bool) -> DistinctCall:
        """Return the distinct call that this is one of. `is_recorded` says that it goes into a
        graph.

        Past MOST_CALLS, all new calls of an operator count as one.
        """
        scalars: list[str] = []
        parts: list[Any] = [id(operator), is_recorded]
        for name, value in arguments.items():
            if type(value) is int and name in _scalar_names(operator):
                value = float(value)
            parts += (name, value if type(value) in _WHOLE_NUMBERS else kind_of(value, scalars))
        kind, values = hash(tuple(parts)), hash(tuple(scalars))
        if kind not in self._calls and self._count >= MOST_CALLS:
            kind = hash((id(operator), is_recorded))
        variants = self._calls.setdefault(kind, {})
        if values in variants:
            return variants[values]
        if variants and (len(variants) >= _MOST_SCALARS or self._count >= MOST_CALLS):
            return next(iter(variants.values()))
        return variants.setdefault(values, self.new_call())

    def _seconds_left(self, call: DistinctCall) -> float:
        at_the_start, share = _TIME[call.purpose]
        own_work = time.monotonic() - self._began - self._comparing
        return at_the_start + share * own_work - self._spent[call.purpose]

    def wants(self, call: DistinctCall) -> bool:
        """Return whether to compare the repeat that is about to run."""
        if call.is_settled:
            return False
        if call.times >= call.due:
            return True
        if call.is_large:  # each has the same chance, wherever it comes in the program's step
            self._all_large += call.cost
            return self._random.random() * self._all_large < self._seconds_left(call)
        if call.times <= _FIRST_REPEATS and self._seconds_left(call) > 0:
            return True
        if self._random.random() >= _SHARE_OF_SMALL:
            return False
        return call.times <= _PROMISED_REPEATS or self._seconds_left(call) > 0

    def wants_late_look(self, call: DistinctCall) -> bool:
        """Return whether to compare a result that newly holds NaN or infinity."""
        call.alarms += 1
        return call.alarms <= _FREE_ALARMS or self._seconds_left(call) > 0

    def spend(self, call: DistinctCall, seconds: float) -> None:
        """Count a comparison's time. A call's first, and the promised ones, cost nothing."""
        call.cost = seconds
        self._comparing += seconds
        if call.times == 1:
            if call.is_large:
                self._all_large += seconds
        elif call.purpose != "small" or call.times > _PROMISED_REPEATS:
            self._spent[call.purpose] += seconds

    def leave_out(self, seconds: float) -> None:
        """Leave out time that is not the program's usual work, so that it earns no comparisons."""
        self._comparing += seconds
