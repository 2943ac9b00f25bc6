"""Measure how far one output of the card is from the CPU's, in each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from . import operators as ops
from .operators import Tensor

#: Values below this belong to an attention mask. They must not make the other values look small.
_MASK = -9999.0


def _precise_type(got: Tensor, reference: Tensor) -> object:
    if got.is_complex() or reference.is_complex():
        return torch.complex128
    if reference.dtype == torch.float32:
        return torch.float32
    return torch.float64


def at_a_glance(got: Tensor, reference: Tensor) -> tuple[float, float] | None:
    """Return the worst error and the typical size, by a quick method.

    Return None if the output needs a closer look.
    """
    if not got.is_floating_point() or not reference.is_floating_point():
        return None
    wide = _precise_type(got, reference)
    expected = reference.to(wide)
    lowest, highest = torch.aminmax(got.to(wide) - expected)
    worst = max(-lowest.item(), highest.item())
    typical = torch.linalg.vector_norm(expected).item() / math.sqrt(expected.numel())
    has_a_mask = typical * math.sqrt(expected.numel()) > -_MASK and expected.min().item() < _MASK
    if math.isfinite(worst + typical) and not has_a_mask:
        return (worst, typical)
    return None


class Difference:
    """The difference between one output of the card and the CPU's.

    `error` and `size` have a value for each element. Both are 0 where no single result is right.

    `reach` returns the elements that a NaN or infinity in the call may reach, or True for all. Its
    argument says whether the right result holds any.
    """

    def __init__(self, got: Tensor, reference: Tensor, reach: Callable[[bool], Any]) -> None:
        self.dtype = got.dtype
        wide = _precise_type(got, reference)
        self.expected = reference.to(wide)
        self.actual = got.to(wide)
        self.error, self.size = (self.actual - self.expected).abs(), self.expected.abs()
        #: The right result is too large for the output's type.
        self.overflows = False
        #: Some elements could not be judged, as the right result is not finite.
        self.has_gaps = False
        #: The card has NaN or infinity where the CPU has none, and we cannot tell whether it may.
        self.has_spread = False
        if got.dtype == reference.dtype == torch.int64:  # float64 cannot tell all of them apart
            self.error.add_((got != reference) & (self.error == 0))
        if not math.isfinite(self.error.max().item()):
            self._leave_out_what_is_not_finite(reach)

    def _leave_out_what_is_not_finite(self, reach: Callable[[bool], Any]) -> None:
        """Leave out the elements that cannot be judged because of NaN or infinity.

        Devices may differ in how NaN and infinity spread. A mask's -inf must be kept.
        """
        expected, actual = self.expected, self.actual
        is_mask = torch.zeros_like(self.size, dtype=torch.bool)
        if not expected.is_complex():
            is_mask = expected == -math.inf
        undefined = ~expected.isfinite() & ~is_mask
        if self.dtype.is_floating_point:
            largest = torch.finfo(self.dtype).max * (1 - 4 * torch.finfo(self.dtype).eps)
            too_large = (self.size > largest) & (actual * expected == math.inf)
            too_large &= expected.isfinite()
            self.overflows = bool(too_large.any())
            undefined |= too_large
        reached = reach(bool(undefined.any()))
        spread = ~undefined & ~actual.isfinite() & (actual != expected) & reached
        self.has_spread = reached is True and bool(spread.any())
        undefined |= spread | (is_mask & reached)
        self.has_gaps = bool(undefined.any())
        self.error.masked_fill_(undefined | (actual == expected), 0.0)
        self.error.nan_to_num_(math.inf, math.inf)
        self.size.masked_fill_(undefined | is_mask, 0.0)

    def typical(self) -> float:
        """Return the root of the mean square of the right result."""
        size = self.size
        if not self.expected.is_complex() and size.max().item() > -_MASK:
            size = size.masked_fill(self.expected < _MASK, 0.0).double()
        return float(torch.linalg.vector_norm(size).item()) / math.sqrt(size.numel())

    def share_of(self, allowed: Tensor) -> float:
        """Return the worst error, as a share of what is allowed."""
        return float((self.error / allowed).nan_to_num_(0.0, math.inf).max().item())

    def describe(self, allowed: Tensor) -> str:
        """Say how many elements are wrong, and by how much."""
        wrong = self.error > allowed
        worst = self.error[wrong].max().item()
        largest = self.size.max().item()
        if not math.isfinite(worst):
            how = "not finite"
        elif largest:
            how = f"by up to {100 * worst / largest:.3g}% of the largest"
        else:
            how = "where zero is right"
        return f"{int(wrong.sum()):,} of {wrong.numel():,} elements are wrong, {how}"


def _sizes(tensor: Tensor) -> Tensor:
    """Return a tensor's values in float64. A complex value counts by its size."""
    if tensor.is_complex():
        return tensor.to(torch.complex128).abs()
    return tensor.double()


def largest_finite_in(tensor: Tensor, may_be_a_mask: bool) -> float:
    """Return the size of the largest finite value in a tensor on the CPU.

    A mask has huge negative values on purpose, so there they do not count.
    """
    if not ops.is_real(tensor) or not tensor.numel():
        return 0.0
    finite = _sizes(tensor).nan_to_num(0.0, 0.0, 0.0)
    if may_be_a_mask:
        return float(finite.max().clamp(min=0))
    return float(finite.abs().max())


def has_nan_or_inf(tensor: Tensor) -> bool:
    """Return whether a tensor on the CPU holds NaN or +inf. A mask's -inf does not count."""
    return ops.is_real(tensor) and not bool((_sizes(tensor) < math.inf).all())
