"""Remember repeated calls, so that those which are not compared can take a fast path.

Most calls of a long run are of this kind. The fast path does what checker.py does for them, but
works out only once all that can be known beforehand.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from . import operators as ops
from .current_call import CurrentCall
from .operators import Operator
from .schedule import DistinctCall, kind_of

#: A call with a number that is new every time, such as a learning rate, adds an entry each time.
_MOST_KNOWN = 20_000


class Repeat(NamedTuple):
    """What the fast path needs to know about a call.

    `tested` says which of its results are tested for NaN. With `needs_spare`, the call overwrites
    its first argument, which is needed if the result turns out to hold NaN.
    """

    call: DistinctCall
    gpu: int
    tested: tuple[int, ...]
    changes_first: bool
    needs_spare: bool


def key_of(operator: Operator, args: Any, kwargs: Any) -> int:
    """Return a number that is the same for all repeats of a call."""
    scalars: list[str] = []
    named = kind_of(list(kwargs.items()), scalars) if kwargs else None
    return hash((id(operator), kind_of(args, scalars), named, *scalars))


class KnownRepeats:
    """The calls that may take the fast path, by their keys."""

    def __init__(self) -> None:
        self._known: dict[int, Repeat] = {}
        self.get = self._known.get

    def learn(self, key: int, current: CurrentCall, result: Any) -> None:
        """Remember a repeat that took the slow path, if it is simple enough for the fast one."""
        if current.changed not in ([], ["self"], list(ops.RUNNING)):
            return
        results = result if isinstance(result, tuple) else (result,)
        inputs = current.inputs_to_spare() if current.changed else []
        first = next(iter(current.arguments.values()), None)
        is_plain = all(one is None or type(one) is torch.Tensor for one in results)
        spares_only_first = current.spares is not None and all(one is first for one in inputs)
        changes_first = current.changed[:1] == ["self"]
        if result is None or not (is_plain and spares_only_first):
            return
        tested = {id(one) for one in current.outputs_to_test(result)}
        places = tuple(place for place, one in enumerate(results) if id(one) in tested)
        if len(places) == len(tested):
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[key] = Repeat(
                current.call, current.gpu, places, changes_first, bool(inputs)
            )
