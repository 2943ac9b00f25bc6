"""Find out which calls run on the card, wait for them, and test their results for NaN."""

from __future__ import annotations

import math
import os
from typing import Any, NamedTuple

import torch

from . import operators as ops
from .operators import Tensor

#: What a result holds, from the best to the worst. The checker compares them with `>`.
FINITE, INFINITE, NAN = range(3)
_TESTED_TYPES = frozenset([*ops.NARROW, torch.float64])
_MOST_ONE_BY_ONE = 4


class Settings(NamedTuple):
    """What `rdna1fix check` tells the program.

    `folder` is for the journal, and `start` is where the program began. `device` is the type of the
    card's tensors. The card is GPU number `gpu`; without one it is any GPU, or with `rdna1` any
    that is an RDNA1.
    """

    folder: str
    start: str
    device: str
    gpu: int | None
    rdna1: bool


class WatchedCard:
    """The GPU whose calls are checked. In a self-test, the CPU takes its place."""

    def __init__(self, settings: Settings) -> None:
        self.kind = settings.device
        self.is_gpu = settings.device == "cuda"
        self._settings = settings
        self._names: dict[int, str] = {}

    def name_of(self, index: int) -> str:
        """Return a GPU's name, or "" if it is not the card.

        An override changes the target that every GPU reports, so the target then tells nothing.
        """
        if index not in self._names:
            found = torch.cuda.get_device_properties(index)
            target = str(getattr(found, "gcnArchName", ""))
            is_other_family = target.startswith("gfx") and not target.startswith("gfx101")
            can_tell = self._settings.rdna1 and "HSA_OVERRIDE_GFX_VERSION" not in os.environ
            is_other = self._settings.gpu not in (None, index) or (can_tell and is_other_family)
            self._names[index] = "" if is_other else found.name
        return self._names[index]

    def device_of(self, tensors: list[Tensor], kwargs: Any) -> int | None:
        """Return the number of the GPU that runs this call, or None if that is not the card.

        In a self-test, the CPU is number 0.
        """
        target = kwargs.get("device")
        if not self.is_gpu:
            on_cpu = all(one.is_cpu for one in tensors) and (target is None or target.type == "cpu")
            return 0 if on_cpu else None
        if target is not None and target.type == "meta":
            return None
        for one in tensors:
            if one.is_cuda:
                index: int = one.get_device()
                break
        else:
            if target is None or target.type != "cuda":
                return None
            index = torch.cuda.current_device() if target.index is None else target.index
        return index if self.name_of(index) else None

    def is_recording_a_graph(self) -> bool:
        """Return whether calls are being recorded and not run.

        The GPU may replay them later, or a tracer such as `make_fx` may lie below our mode.
        """
        is_captured = self.is_gpu and torch._C._cuda_isCurrentStreamCapturing()
        return bool(is_captured or torch._C._len_torch_dispatch_stack())

    def wait(self, index: int) -> None:
        """Wait until the card has finished its work.

        Kernels run later than they are called. Without this wait, a crash would be blamed on the
        next operator.
        """
        if not self.is_gpu:
            return
        if index == torch._C._cuda_getDevice():
            torch._C._cuda_synchronize()  # much quicker than the public function
        else:
            torch.cuda.synchronize(index)


def may_hold_nan(value: Any) -> list[Tensor]:
    """Return the tensors in a value that can hold NaN and are not empty."""
    return [one for one in ops.tensors_in(value) if one.dtype in _TESTED_TYPES and one.numel()]


def start_nan_test(tensors: list[Tensor]) -> list[Tensor]:
    """Have the card sum the tensors, so that only a few numbers have to be copied."""
    if len(tensors) > _MOST_ONE_BY_ONE and len({one.device for one in tensors}) == 1:
        return [torch.stack(torch._foreach_norm(tensors, math.inf)).sum(dtype=torch.float32)]
    return [one.sum(dtype=torch.float32) if one.dtype in ops.HALF else one.sum() for one in tensors]


def finish_nan_test(sums: list[Tensor]) -> int:
    """Wait for the card's sums, and return FINITE, INFINITE or NAN."""
    total = sum([one.item() for one in sums])
    if math.isfinite(total):
        return FINITE
    return NAN if math.isnan(total) else INFINITE
