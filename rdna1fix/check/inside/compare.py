"""Judge one call of the card against the CPU.

A large call is judged piece by piece. A piece is first compared with the CPU's float32, which is
quick. Only if it is not clearly right is it compared with float64, under the whole allowance.
"""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any, Iterator, NamedTuple

import torch

from . import operators as ops
from .allowance import Allowance, eps_of
from .blame import overflows_on_any_device
from .difference import Difference, at_a_glance, has_nan_or_inf, largest_finite_in
from .excuses import excuse_for, is_pointwise, places_with_nan_or_inf, undefined_places
from .inputs import Fetch, in_parts
from .operators import Arguments, Operator, Tensor
from .pieces import ELEMENTS_IN_A_PIECE, CallPiece, split
from .reference import NoReference, on_the_cpu, with_values_for_indices
from .twins import twin_of

#: The largest piece that we compare, and about how much memory each of its elements takes.
_MOST_ELEMENTS, _BYTES_PER_ELEMENT = 1 << 27, 48
#: A result that uses no more than this share of the allowance needs no closer look.
_CLEARLY_RIGHT = 0.5
#: Below this share of the least allowance, each element need not be weighed by its own size.
_PLAINLY_RIGHT = 0.25
_ALL_ZEROS = re.compile(r"(new_)?zeros(_like)?|(_foreach_)?zero_")


class CallVerdict(NamedTuple):
    """The result of comparing one call with the CPU.

    `used` is the share of the allowance that the worst element took.

    `again` is set if the values of this call prove nothing, and a later call's may. `overflow` is
    "result" if the right result is too large for fp16, and "inside" if a step on the way to it is.
    `is_excused` is set if the result differs, and there may be a harmless reason.
    """

    status: str
    detail: str = ""
    used: float = 0.0
    again: bool = False
    overflow: str = ""
    is_excused: bool = False


def excused(reason: str) -> CallVerdict:
    """Return the verdict for a result that differs, but may have a harmless reason."""
    return CallVerdict("unchecked", reason, again=True, is_excused=True)


_EMPTY = CallVerdict("unchecked", "it has no elements")
_ZERO = CallVerdict("unchecked", "the right result is zero, or too near it", again=True)
_NOT_FINITE = CallVerdict("unchecked", "the right result is not finite", again=True)


def _combined(verdicts: list[CallVerdict]) -> CallVerdict:
    """Combine the verdicts of several outputs or pieces.

    One that proves nothing, such as a result of all zeros, does not spoil a pass.
    """
    overflow = min((one.overflow for one in verdicts if one.overflow), default="")
    wrong = [one for one in verdicts if one.status == "wrong"]
    passed = [one for one in verdicts if one.status == "pass"]
    unchecked = [one for one in verdicts if one.status == "unchecked"]
    harmless = (_EMPTY.detail, _ZERO.detail, _NOT_FINITE.detail)
    doubtful = [one for one in unchecked if one.detail not in harmless]
    if wrong:
        return wrong[0]
    if doubtful:
        return doubtful[0]
    if passed:
        return CallVerdict("pass", "", max(one.used for one in passed), overflow=overflow)
    return max(unchecked, key=lambda one: one.again, default=_EMPTY)._replace(overflow=overflow)


def _most_elements() -> int:
    """Return the number of elements in the largest piece for which there is memory now."""
    with open("/proc/meminfo") as file:
        free = int(re.findall(r"MemAvailable: *(\d+)", file.read())[0]) << 10
    return min(_MOST_ELEMENTS, free // _BYTES_PER_ELEMENT)


class _CallComparison:
    """Compares the pieces of one call with the CPU."""

    def __init__(self, operator: Operator, whole: CallPiece, is_gpu: bool, fetch: Fetch) -> None:
        self._operator = operator
        self._whole = whole
        self._is_gpu = is_gpu
        self._fetch = fetch
        self._eps = eps_of(operator, ops.tensors_in([whole.arguments, whole.outputs]), is_gpu)

    def _all_inputs(self) -> Iterator[Tensor]:
        """Yield the inputs of the whole call, part by part, because NaN may spread across a cut."""
        for tensor in ops.tensors_in(self._whole.arguments):
            for part in in_parts(tensor):
                yield self._fetch(part, False)

    @functools.cached_property
    def _largest_input(self) -> float:
        may_be_a_mask = "norm" not in ops.name_of(self._operator)
        sizes = (largest_finite_in(one, may_be_a_mask) for one in self._all_inputs())
        return max(sizes, default=0.0)

    @functools.cached_property
    def _takes_nan_or_inf(self) -> bool:
        return any(map(has_nan_or_inf, self._all_inputs()))

    def _repeat(
        self, piece: CallPiece, arguments: Arguments, dtype: Any, kernel: Any = None
    ) -> Any:
        outputs = on_the_cpu(self._operator, arguments, dtype, kernel)
        if piece.rows:
            return [outputs[0].narrow(2, *piece.rows)]
        # The outputs of a twin, and the statistics of a norm, may come in another shape.
        has_twin = twin_of(self._operator) is not None
        is_norm = "norm" in ops.name_of(self._operator)
        if not (has_twin or is_norm):
            return outputs
        reshaped = [_shaped_like(got, one) for got, one in zip(piece.outputs, outputs)]
        if has_twin:
            return reshaped
        return outputs[:1] + reshaped[1:]

    def judge(self, piece: CallPiece, places: Tensor = None) -> CallVerdict:
        """Compare one piece. `places` are elements of the first output that are left out."""
        arguments = self._fetch(piece.arguments, False)
        got = with_values_for_indices(self._operator, arguments, self._fetch(piece.outputs, False))
        got = _without(places, got)

        def repeat(*how: Any) -> Any:
            return _without(places, self._repeat(piece, *how))

        allowance = Allowance(self._operator, arguments, repeat, self._eps, self._is_gpu)
        # When the CPU stands for the card, its float32 is the kernel under test.
        reference = repeat(arguments, torch.float32 if self._is_gpu else torch.float64)
        verdict = self._outputs(arguments, got, reference, allowance, widen=not self._is_gpu)
        if self._is_gpu and (verdict.status == "wrong" or verdict.used > _CLEARLY_RIGHT):
            with contextlib.suppress(NoReference):
                reference = repeat(arguments, torch.float64)
            verdict = self._outputs(arguments, got, reference, allowance, widen=True)
        if verdict.status != "wrong":
            return verdict
        have_first_output = got[0] is not None and reference[0] is not None
        if places is None and have_first_output and got[0].shape == reference[0].shape:
            places = undefined_places(self._operator, arguments, got[0])
            if places is not None and places.any():
                return self.judge(piece, places)
        if reason := excuse_for(self._operator, arguments, self._largest_input):
            return excused(reason)
        if overflows_on_any_device(self._operator, arguments, got, repeat, self._is_gpu):
            return CallVerdict("unchecked", "fp16 itself overflows in it", overflow="inside")
        return verdict

    def _reach_of_nan(self, arguments: Arguments, shape: torch.Size, in_result: bool) -> Any:
        """Return where the card may have NaN or infinity though the CPU has none."""
        if is_pointwise(self._operator):
            return places_with_nan_or_inf(arguments, shape)
        return in_result or self._takes_nan_or_inf

    def _outputs(
        self, arguments: Arguments, got: Any, reference: Any, allowance: Allowance, widen: bool
    ) -> CallVerdict:
        """Compare all outputs. With `widen`, the costly parts of the allowance are used too."""
        verdicts = []
        is_backward = "_backward" in ops.name_of(self._operator)
        for number, (one, expected) in enumerate(zip(got, reference)):
            if one is None or expected is None:
                continue
            if not one.numel() and (is_backward or not expected.numel()):
                continue  # a gradient that was not asked for may be empty
            if one.shape != expected.shape:
                shapes = f"{list(one.shape)}, not {list(expected.shape)}"
                return CallVerdict("wrong", f"its shape is {shapes}")
            if glance := at_a_glance(one, expected):
                worst, typical = glance
                least = allowance.least(one.dtype, typical)
                if worst <= _PLAINLY_RIGHT * least and typical > least:
                    verdicts.append(CallVerdict("pass", "", worst / least))
                    continue
            difference = Difference(
                one, expected, functools.partial(self._reach_of_nan, arguments, one.shape)
            )
            verdicts.append(self._output(number, difference, allowance, widen))
        return _combined(verdicts)

    def _output(
        self, number: int, found: Difference, allowance: Allowance, widen: bool
    ) -> CallVerdict:
        allowed = allowance.plain(found.dtype, found.size, found.typical())
        used = found.share_of(allowed)
        if widen and used > _CLEARLY_RIGHT:
            for extra in allowance.extras(number, found.dtype, found.expected):
                allowed = allowed + extra
                used = found.share_of(allowed)
                if used <= _CLEARLY_RIGHT:
                    break
        if used > 1:
            return CallVerdict("wrong", found.describe(allowed), min(used, 1e9))
        if found.has_spread:
            return excused("NaN or infinity spread further in it than on the CPU")
        overflow = "result" if found.overflows and found.dtype == torch.float16 else ""
        if (found.size - allowed).max() > 0 or _ALL_ZEROS.fullmatch(ops.name_of(self._operator)):
            return CallVerdict("pass", "", used, overflow=overflow)
        if found.has_gaps:
            return _NOT_FINITE._replace(overflow=overflow)
        return _ZERO._replace(overflow=overflow)


def _without(places: Tensor, outputs: Any) -> Any:
    if places is None:
        return outputs
    return [outputs[0].masked_fill(places, 0), *outputs[1:]]


def _shaped_like(got: Tensor, expected: Tensor) -> Tensor:
    if got is None or expected is None or got.numel() != expected.numel():
        return expected
    return expected.reshape(got.shape)


def compare(
    operator: Operator,
    before: Arguments,
    outputs: list[Any],
    is_gpu: bool,
    fetch: Fetch = ops.on_cpu,
    piece_size: int = ELEMENTS_IN_A_PIECE,
) -> CallVerdict:
    """Compare the card's outputs with the CPU's.

    `before` are the arguments as they were before the call.
    """
    tensors = ops.tensors_in([before, outputs])
    if not is_gpu and not any(one.dtype in ops.NARROW for one in tensors):
        return CallVerdict("unchecked", "float64 would be the same kernel")
    whole = CallPiece(before, outputs)
    pieces = split(operator, whole, piece_size)
    largest = max((piece.elements for piece in pieces), default=0)
    if largest > ELEMENTS_IN_A_PIECE and largest > _most_elements():
        return CallVerdict("unchecked", "it is too large to compare, and cannot be split")
    comparison = _CallComparison(operator, whole, is_gpu, fetch)
    verdicts = []
    for piece in pieces:
        try:
            verdict = comparison.judge(piece)
        except NoReference as error:
            return CallVerdict("unchecked", f"the CPU cannot repeat it ({error})")
        verdicts.append(verdict)
        if verdict.status == "wrong" and len(pieces) > 1:
            return verdict._replace(detail=f"in one part of it, {verdict.detail}")
    return _combined(verdicts)
