"""Compute an operator in another way, so that the program cannot tell the difference."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from . import operators as ops
from .blame import is_the_programs_error
from .operators import Arguments, Operator, Tensor

Kernel = Callable[..., Any]

#: On a GPU their later outputs are float32, whatever the input is.
_KEEP_STATISTICS = (
    "native_layer_norm",
    "native_batch_norm",
    "_native_batch_norm_legit",
    "_fused_rms_norm",
)
_COMPLEX_TYPES = {torch.float16: torch.complex32, torch.float32: torch.complex64}
_MOST_REMEMBERED = 4096


def _result_type(name: str, arguments: Arguments) -> Any:
    """Return the type of a call's real results, or None if it has no real input."""
    named = [value for value in arguments.values() if isinstance(value, torch.dtype)]
    if named:
        return named[0]
    if arguments.get("half_to_float"):
        return torch.float32
    reals = [one for one in ops.tensors_in(arguments) if one.is_floating_point()]
    if "norm" in name or "embedding" in name:  # their weights may be wider
        reals = reals[:1]
    shaped = [one for one in reals if one.ndim] or reals
    if reals:
        return functools.reduce(torch.promote_types, (one.dtype for one in shaped))
    return None


def _entry(arguments: Arguments, place: int) -> Arguments:
    return {name: one[place] if isinstance(one, list) else one for name, one in arguments.items()}


def elsewhere(operator: Operator, kernel: Kernel, by: str) -> Kernel:
    """Return a kernel that computes in a wider type or on the CPU.

    Its results have the device and the type that the original's would have had.
    """
    name = ops.name_of(operator)
    sources: tuple[Any, ...]
    dtype, sources = torch.float32, ops.HALF
    if by == "float64":
        dtype, sources = torch.float64, ops.NARROW

    def detour(*args: Any, **kwargs: Any) -> Any:
        arguments = ops.bind(operator, args, kwargs)
        tensors = ops.tensors_in(arguments)
        if by != "cpu" and not any(one.dtype in sources for one in tensors):
            return kernel(*args, **kwargs)
        device = next((one.device for one in tensors if one.is_cuda), tensors[0].device)
        moved = ops.with_fixed_meaning(operator, arguments)
        if by == "cpu":
            moved = ops.on_cpu(moved)
        if name not in ops.BY_BITS:
            moved = ops.as_type(moved, dtype, sources)
        result = ops.call(operator, moved, None if by == "cpu" else kernel)
        theirs = {}
        for key in ops.written(operator, arguments):
            for own, changed in zip(ops.tensors_in(arguments[key]), ops.tensors_in(moved[key])):
                if own.shape != changed.shape:
                    own.resize_(changed.shape)
                if own is not changed:
                    own.copy_(changed)
                theirs[id(changed)] = own
        if name.startswith("_foreach_") and result is not None:  # each entry has its own type
            types = [_result_type(name, _entry(arguments, n)) for n in range(len(result))]
            return [back(one, wanted, device) for one, wanted in zip(result, types)]
        wanted = _result_type(name, arguments)
        first = ops.tensors_in(result)[:1]

        def each_back(one: Tensor) -> Tensor:
            if id(one) in theirs:
                return theirs[id(one)]
            is_statistic = (
                name in _KEEP_STATISTICS and one is not first[0] and device.type == "cuda"
            )
            if is_statistic:
                return back(one, None, device)
            return back(one, wanted, device)

        return ops.each_tensor(result, each_back)

    def back(tensor: Tensor, wanted: Any, device: Any) -> Tensor:
        if wanted is not None and tensor.dtype == dtype:
            return tensor.to(device, wanted)
        if tensor.is_complex() and wanted in _COMPLEX_TYPES:
            return tensor.to(device, _COMPLEX_TYPES[wanted])
        return tensor.to(device)

    return detour


def _outline(value: Any) -> Any:
    """Return all that PyTorch's checks of an argument look at."""
    if isinstance(value, torch.Tensor):
        return (value.shape, value.stride(), value.storage_offset(), value.dtype)
    if isinstance(value, (list, tuple)):
        return tuple(map(_outline, value))
    return value


def _may_be_refused(operator: Operator, arguments: Arguments) -> bool:
    """Return whether PyTorch may refuse a call for a reason that a copy in a wider type does not
    have.
    """
    tensors = ops.tensors_in(arguments)
    types = {one.dtype for one in tensors if one.is_floating_point()}
    largest = min((torch.finfo(one).max for one in types), default=float("inf"))
    numbers = [abs(one) for one in arguments.values() if isinstance(one, (int, float))]
    if any(largest < one < float("inf") for one in numbers):
        return True
    changed = ops.tensors_in([arguments[name] for name in ops.written(operator, arguments)])
    storages = [ops.storage_of(one) for one in tensors] if changed else []
    if any(0 in one.stride() or storages.count(ops.storage_of(one)) > 1 for one in changed):
        return True
    mixes_freely = torch.Tag.pointwise in operator.tags or "norm" in ops.name_of(operator)
    return len(types) > 1 and not mixes_freely


def _copied_with_overlaps(arguments: Arguments) -> Arguments:
    """Return a copy on the CPU, in which tensors share memory just as these do."""
    storages: dict[int, Any] = {}

    def copy(tensor: Tensor) -> Tensor:
        if ops.storage_of(tensor) not in storages:
            storages[ops.storage_of(tensor)] = tensor.untyped_storage().cpu().clone()
        layout = (tensor.storage_offset(), tensor.shape, tensor.stride())
        empty = torch.empty(0, dtype=tensor.dtype, device="cpu")
        return empty.set_(storages[ops.storage_of(tensor)], *layout)

    return ops.each_tensor(arguments, copy)


def like_the_original(operator: Operator, stand_in: Kernel) -> Kernel:
    """Wrap a stand-in so that it raises the errors that the operator raises on any device.

    A program may rely on those errors. For example, it may try a value and catch the error.
    """
    accepted: set[Any] = set()

    def detour(*args: Any, **kwargs: Any) -> Any:
        arguments = ops.bind(operator, args, kwargs)
        if _may_be_refused(operator, arguments):
            outline = _outline(list(arguments.values()))
            if outline not in accepted:
                try:
                    ops.call(
                        operator, _copied_with_overlaps(arguments), ops.kernel_for(operator, "CPU")
                    )
                except Exception as error:
                    if is_the_programs_error(error):
                        raise
                if len(accepted) < _MOST_REMEMBERED:
                    accepted.add(outline)
        return stand_in(*args, **kwargs)

    return detour
