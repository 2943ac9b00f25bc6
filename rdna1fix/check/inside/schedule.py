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

#: Of each small call, all of the first repeats are compared, and then a share of them at random.
_FIRST_REPEATS, _SHARE_OF_SMALL = 50, 0.2
#: That share holds for this many repeats, whatever it costs. Later it holds while there is time.
_PROMISED_REPEATS = 500
#: The time for repeats, for each second that the program spends on its own work.
_SECONDS_FOR_SMALL, _SECONDS_FOR_LARGE = 1.5, 0.2
#: So that even a short program has some of its large calls compared again.
_SECONDS_AT_THE_START = 0.25
#: How often a call may turn to NaN or infinity without a fault before it must wait for time.
_FREE_ALARMS = 8


class DistinctCall:
    """An operator with certain shapes, types and options, and what we know of it so far."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.times = 0
        self.compared = 0
        self.used = 0.0
        self.is_large = False
        #: It is never compared again: it is bad, or it cannot be compared.
        self.is_settled = False
        #: The repeat that must be compared next, since no comparison has proved anything yet.
        self.due: float = 1
        #: The seconds that its last comparison took.
        self.cost = 0.0
        #: What its last result held, as `card.worst_in` gives it.
        self.held = 0
        self.alarms = 0
        #: The verdicts that the supervisor has been told.
        self.told: set[tuple[str, str, str]] = set()

    def take(self, status: str, used: float, again: bool) -> None:
        """Learn from a verdict. With `again`, its values proved nothing and a later call's may."""
        if status in ("pass", "wrong"):
            self.compared += 1
            self.used = max(self.used, used)
        self.is_settled = status != "pass" and not again
        self.due = math.inf if self.compared else 2 * self.times


def elements_of(values: Any) -> int:
    """Those of the largest value. A list of tensors counts as one."""
    return max((sum(one.numel() for one in ops.tensors_in(value)) for value in values), default=0)


def _kind(value: Any, scalars: list[str]) -> Any:
    if isinstance(value, torch.Tensor):
        if value.layout is not torch.strided or value.is_nested:
            return (value.layout, value.ndim, value.dtype)
        is_aligned = value.data_ptr() % 16 == 0  # kernels take another path if it is not
        return (value.shape, value.stride(), value.dtype, value.is_cuda, is_aligned)
    if isinstance(value, (list, tuple)):
        return tuple([_kind(item, scalars) for item in value])
    if isinstance(value, float):
        scalars.append(str(value))
        return value == 0
    if value is None or isinstance(value, (int, str, torch.dtype, torch.memory_format)):
        return value
    return type(value)


@functools.lru_cache(maxsize=None)
def _scalar_names(operator: Operator) -> set[str]:
    return {one.name for one in operator._schema.arguments if str(one.type) in ("number", "Tensor")}


class Schedule:
    def __init__(self) -> None:
        self._calls: dict[int, dict[int, DistinctCall]] = {}
        self._numbers, self._count = itertools.count(1), 0
        self._random = random.Random()  # the program's own random numbers stay untouched
        self._began = 0.0
        #: The seconds that all comparisons took, and those of repeats: small ones and large ones.
        self._comparing, self._on_small, self._on_large = 0.0, 0.0, 0.0
        #: The seconds that it would have taken to compare every large call.
        self._all_large = 0.0

    def new_call(self) -> DistinctCall:
        self._began = self._began or time.monotonic()
        self._count = number = next(self._numbers)
        return DistinctCall(number)

    def find(self, operator: Operator, arguments: Arguments) -> DistinctCall:
        """The distinct call that this is one of. Past MOST_CALLS, an operator's new ones are one."""
        scalars: list[str] = []
        counted = _scalar_names(operator)
        kinds = [
            _kind(float(value) if type(value) is int and name in counted else value, scalars)
            for name, value in arguments.items()
        ]
        kind, values = hash((operator, *arguments, *kinds)), hash(tuple(scalars))
        if kind not in self._calls and self._count >= MOST_CALLS:
            kind = hash(operator)
        variants = self._calls.setdefault(kind, {})
        if values in variants:
            return variants[values]
        if variants and (len(variants) >= _MOST_SCALARS or self._count >= MOST_CALLS):
            return next(iter(variants.values()))
        return variants.setdefault(values, self.new_call())

    def _seconds_left(self, is_large: bool) -> float:
        own_work = time.monotonic() - self._began - self._comparing
        if is_large:
            return _SECONDS_AT_THE_START + _SECONDS_FOR_LARGE * own_work - self._on_large
        return _SECONDS_FOR_SMALL * own_work - self._on_small

    def wants(self, call: DistinctCall) -> bool:
        """Whether to compare the repeat that is about to run."""
        if call.is_settled:
            return False
        if call.times >= call.due:
            return True
        if call.is_large:  # each has the same chance, wherever it comes in the program's step
            self._all_large += call.cost
            return self._random.random() * self._all_large < self._seconds_left(True)
        if call.times <= _FIRST_REPEATS:
            return True
        has_time = call.times <= _PROMISED_REPEATS or self._seconds_left(False) > 0
        return has_time and self._random.random() < _SHARE_OF_SMALL

    def heeds_alarm(self, call: DistinctCall) -> bool:
        """Whether to compare a result that newly holds NaN or infinity."""
        call.alarms += 1
        return call.alarms <= _FREE_ALARMS or self._seconds_left(call.is_large) > 0

    def spend(self, call: DistinctCall, seconds: float) -> None:
        """Count the time that a comparison took."""
        call.cost = seconds
        self._comparing += seconds
        if call.times == 1:
            self._all_large += seconds if call.is_large else 0.0
        elif call.is_large:
            self._on_large += seconds
        elif call.times > _PROMISED_REPEATS:
            self._on_small += seconds
