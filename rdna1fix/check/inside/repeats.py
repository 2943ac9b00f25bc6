"""The short way for a repeat that is not compared, which most calls of a long run are.

It does what checker.py does for such a call, with all that can be known beforehand worked out once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from . import operators as ops
from .operators import Operator
from .schedule import DistinctCall, kind_of
from .turn import Turn

#: A call with a number that is new every time, such as a learning rate, adds an entry each time.
_MOST_KNOWN = 20_000


class Repeat(NamedTuple):
    """`tested` are the places, in its results, of those to test for NaN.

    With `needs_spare` it overwrites its first argument, which a late look would need.
    """

    call: DistinctCall
    gpu: int
    tested: tuple[int, ...]
    changes_first: bool
    needs_spare: bool


def key_of(operator: Operator, args: Any, kwargs: Any) -> int:
    scalars: list[str] = []
    named = kind_of(list(kwargs.items()), scalars) if kwargs else None
    return hash((id(operator), kind_of(args, scalars), named, *scalars))


class KnownRepeats:
    def __init__(self) -> None:
        self._known: dict[int, Repeat] = {}
        self.get = self._known.get

    def learn(self, key: int, turn: Turn, result: Any) -> None:
        """From a repeat that went the long way, if it is simple enough for the short one."""
        if turn.changed not in ([], ["self"], list(ops.RUNNING)):
            return
        results = result if isinstance(result, tuple) else (result,)
        inputs = turn.inputs_to_spare() if turn.changed else []
        first = next(iter(turn.arguments.values()), None)
        is_plain = all(one is None or type(one) is torch.Tensor for one in results)
        spares_only_first = turn.spares is not None and all(one is first for one in inputs)
        changes_first = turn.changed[:1] == ["self"]
        if result is None or not (is_plain and spares_only_first):
            return
        tested = {id(one) for one in turn.outputs_to_test(result)}
        places = tuple(place for place, one in enumerate(results) if id(one) in tested)
        if len(places) == len(tested):
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[key] = Repeat(turn.call, turn.gpu, places, changes_first, bool(inputs))
