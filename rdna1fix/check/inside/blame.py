"""Tell what the card did wrong from what would go wrong on any GPU."""

from __future__ import annotations

import os
import re
import signal
import traceback
from collections.abc import Callable
from typing import Any

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor
from .reference import NoReference, on_the_cpu
from .roles import is_idle, why_not

_OUT_OF_MEMORY = re.compile(r"(?i)out ?of ?memory|can't allocate|alloc_?failed|bad_alloc")
#: How the GPU's runtime and libraries report a failure. PyTorch's checks of arguments do not.
_FROM_A_LIBRARY = re.compile(
    r"(?i)\b(hip|hsa|cuda|cu(dnn|blas|fft|solver|sparse)|miopen|roc(blas|fft|solver|sparse)|tensile)"
    r"\w*[ _]?(error|status|fail)|unable to find (an engine|a valid)|no suitable algorithm"
    r"|invalid device function|no kernel image"
)
#: A kernel has found a bad index in the program's data. Every later call repeats this error.
_ASSERTION = re.compile(r"(?i)device-side assert")
_MOST_ELEMENTS_REPEATED = 1 << 22
_PYTORCHS_AND_OURS = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the memory of the card or of the host ran out."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def is_failed_assertion(error: BaseException) -> bool:
    """Return whether a kernel has found a bad index in the program's data."""
    return bool(_ASSERTION.search(str(error)))


def is_from_a_library(error: BaseException) -> bool:
    """Return whether the GPU's runtime or a library failed, other than for lack of memory."""
    return bool(_FROM_A_LIBRARY.search(str(error))) and not is_out_of_memory(error)


def is_from_a_signal_handler(error: BaseException) -> bool:
    """Return whether one of the program's signal handlers raised the error.

    Python runs the program's handlers wherever it happens to be, also in our code.
    """
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = [getattr(getattr(one, "func", one), "__code__", None) for one in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _is_from_a_kernel(error: BaseException) -> bool:
    """Return whether a GPU library raised the error, or a kernel that another package added."""
    frames = traceback.walk_tb(error.__traceback__)
    files = [frame.f_code.co_filename for frame, _ in frames]
    is_foreign = any(not file.startswith(_PYTORCHS_AND_OURS) for file in files)
    return is_from_a_library(error) or (is_foreign and not is_out_of_memory(error))


def is_the_programs_error(error: BaseException) -> bool:
    """Return whether the CPU refused a call for a reason that holds on every device."""
    is_cpus_own = re.search(r"not implemented for|Could not run|\(CPU\)|on CPU", str(error))
    return not (is_cpus_own or is_out_of_memory(error) or _is_from_a_kernel(error))


def is_the_cards_error(operator: Operator, arguments: Arguments, error: BaseException) -> bool:
    """Return whether a kernel failed on a call that the CPU takes."""
    if not _is_from_a_kernel(error) or is_from_a_signal_handler(error):
        return False
    tensors = ops.tensors_in(arguments)
    is_large = sum(one.numel() for one in tensors) > _MOST_ELEMENTS_REPEATED
    if is_large or why_not(operator, arguments, tensors):
        return not is_failed_assertion(error)
    try:
        copies = ops.on_cpu(arguments, copy=False)
    except RuntimeError:  # the card no longer answers
        return not is_failed_assertion(error)
    try:
        on_the_cpu(operator, copies)
    except (NoReference, RuntimeError):
        return False
    return True


def _is_finite(tensors: list[Tensor]) -> bool:
    return all(one.double().isfinite().all() for one in tensors if one.is_floating_point())


class _OverflowFinder(ops.DispatchMode):
    """Watches the simpler operators that a kernel calls, and notes whether one overflows."""

    overflowed = False

    def __torch_dispatch__(
        self, operator: Operator, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        inputs = ops.tensors_in(args)  # not `out`, which may hold anything
        if is_idle(operator) or not any(one.dtype == torch.float16 for one in inputs):
            return operator(*args, **(kwargs or {}))
        if ops.has_kernel(operator, "CompositeExplicitAutograd"):  # it has steps of its own
            with self:
                return ops.kernel_for(operator, "CPU")(*args, **(kwargs or {}))
        was_finite = _is_finite(inputs)
        result = operator(*args, **(kwargs or {}))
        if was_finite and any(one.double().isinf().any() for one in ops.tensors_in(result)):
            self.overflowed = True
        return result


def overflows_on_any_device(
    operator: Operator, arguments: Arguments, got: Any, repeat: Callable[..., Any], is_gpu: bool
) -> bool:
    """Return whether the card gave NaN or infinity only where PyTorch's fp16 on the CPU does so
    too.

    When the CPU stands for the card, that proves nothing. Then we must see the step that overflows.
    """
    takes_fp16 = any(one.dtype == torch.float16 for one in ops.tensors_in(arguments))
    if not takes_fp16 or _is_finite(ops.tensors_in(got)):
        return False
    steps = _OverflowFinder()

    def step_by_step(*args: Any, **kwargs: Any) -> Any:
        with steps:
            return ops.kernel_for(operator, "CPU")(*args, **kwargs)

    try:
        own = repeat(arguments, None, None if is_gpu else step_by_step)
    except NoReference:
        return False
    pairs = [(one, other) for one, other in zip(got, own) if one is not None and other is not None]
    if any(one.shape != other.shape or one.is_complex() for one, other in pairs):
        return False
    only_there = all(
        (one.double().isfinite() | ~cpu.double().isfinite()).all() for one, cpu in pairs
    )
    return only_there and (is_gpu or steps.overflowed)
