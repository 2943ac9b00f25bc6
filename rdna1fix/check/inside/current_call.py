"""Hold the state of the call that the checker is handling."""

from __future__ import annotations

import time
from typing import Any

import torch

from . import operators as ops
from . import roles
from .card import may_hold_nan
from .inputs import KeptInputs, overwritten
from .operators import Arguments, Operator, Tensor
from .reference import outputs_of
from .schedule import DistinctCall


class CurrentCall:
    """One call of the program, from its start until it has been checked.

    A call is compared if its inputs were `kept` beforehand. Any other call is compared afterwards
    if its result turns out to hold NaN or infinity. We call that a late look.
    """

    def __init__(self, call: DistinctCall, operator: Operator, arguments: Arguments, gpu: int):
        self.call = call
        self.operator = operator
        self.arguments = arguments
        self.gpu = gpu
        self.is_first = not call.is_introduced
        self.began = time.monotonic()
        #: The names of the arguments that it changes.
        self.changed = ops.written(operator, arguments)
        self.kept: KeptInputs | None = None
        #: The seconds that keeping its inputs took.
        self.seconds = 0.0
        #: If there is no room to keep all entries of its lists: their number, and the range kept.
        self.entries: tuple[int, int, int] | None = None
        #: For a late look: copies of the inputs that it overwrites. None if there was no room.
        self.spares: dict[int, Tensor] | None = {}
        #: What its result holds, as `card.finish_nan_test` gives it. None before that test.
        self.held: int | None = None

    @property
    def _changes_only_statistics(self) -> bool:
        """Return whether the call changes only BatchNorm's running statistics.

        They do not affect its result, so a late look does not need them.
        """
        return self.changed == list(ops.RUNNING) and "weight" in self.arguments

    def changed_tensors(self) -> list[Tensor]:
        """Return the tensors that the call changes."""
        return ops.tensors_in([self.arguments[name] for name in self.changed])

    def inputs_to_spare(self) -> list[Tensor]:
        """Return the inputs that it overwrites, and that a late look would need."""
        if self._changes_only_statistics or not may_hold_nan(self.changed_tensors()):
            return []
        return overwritten(self.operator, self.arguments)

    def outputs(self, result: Any) -> list[Any]:
        """Return the call's outputs, with None in place of each that cannot be compared."""
        result = roles.as_plain(result, ops.tensors_in(result))
        outputs = outputs_of(self.operator, self.arguments, result)
        if not self.kept and self._changes_only_statistics:
            count = len(self.changed)
            return [None] * count + outputs[count:]
        return outputs

    def outputs_to_test(self, result: Any) -> list[Tensor]:
        """Return the outputs that may hold NaN."""
        if type(result) is torch.Tensor:
            return may_hold_nan([result])
        if self._changes_only_statistics:
            return may_hold_nan([result[0]])
        return may_hold_nan(self.outputs(result))
