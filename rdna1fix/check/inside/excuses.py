"""Recognise results that may differ from the CPU's because PyTorch does not define them."""

from __future__ import annotations

import math

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor
from .twins import family_of

#: A larger sum of squares is near the end of float32's range.
_LARGEST_SAFE_SUM = 1e36
_MASK = -9999.0


def _times_written(name: str, arguments: Arguments, shape: torch.Size) -> Tensor | None:
    """Return how many values go to each place of the output."""
    counts = torch.zeros(shape, dtype=torch.float64, device="cpu")
    if arguments.get("accumulate") or "reduce" in arguments:
        return None
    if name in ("index_put", "index_put_impl"):
        return torch.ops.aten.index_put(counts, arguments["indices"], counts.new_ones(()), True)
    if name == "scatter" and "src" in arguments:
        return counts.scatter_add(
            arguments["dim"], arguments["index"].long(), counts.new_ones(arguments["index"].shape)
        )
    if name == "index_copy":
        return counts.index_add(
            arguments["dim"], arguments["index"], counts.new_ones(arguments["source"].shape)
        )
    if name == "put":
        return counts.put(
            arguments["index"], counts.new_ones(arguments["index"].shape), accumulate=True
        )
    if name.startswith("max_unpool"):
        dimensions = int(name[-2])  # as in max_unpool2d
        places = arguments["indices"].flatten(-dimensions)
        flat = counts.flatten(-dimensions)
        return flat.scatter_add(-1, places, counts.new_ones(places.shape)).reshape(shape)
    return None


def undefined_places(operator: Operator, arguments: Arguments, output: Tensor) -> Tensor | None:
    """Return the elements of the first output for which any value is right, or None.

    If two values are written to one place, either may stay. A real number that is too large for an
    integer type becomes a different number on each device.
    """
    name = ops.name_of(operator).strip("_").replace("unsafe_", "")
    if name in ("to_copy", "copy") and not ops.is_real(output) and output.dtype != torch.bool:
        source = arguments.get("src", arguments["self"])
        limits = torch.iinfo(output.dtype)
        if source.is_floating_point():
            fits = (source.double() > limits.min - 1) & (source.double() < limits.max + 1.0)
            return ~fits.expand(output.shape)
    counts = _times_written(name, arguments, output.shape)
    return None if counts is None else counts > 1


def is_pointwise(operator: Operator) -> bool:
    """Return whether each element of the output depends only on the same element of the inputs."""
    return bool(torch.Tag.pointwise in operator.tags)


def places_with_nan_or_inf(arguments: Arguments, shape: torch.Size) -> Tensor:
    """Return the elements of a pointwise operator's output that have NaN or +inf as an input."""
    places = torch.zeros(shape, dtype=torch.bool, device="cpu")
    for tensor in ops.tensors_in(arguments):
        if ops.is_real(tensor) and tensor.numel():
            wide = tensor.abs() if tensor.is_complex() else tensor
            places = places | ~(wide.double() < math.inf)
    return places


def excuse_for(operator: Operator, arguments: Arguments, largest_input: float) -> str:
    """Return why any GPU may differ from the reference in this call.

    Empty if we know of no reason. `largest_input` is the largest finite one.
    """
    terms = max((one.numel() for one in ops.tensors_in(arguments)), default=1)
    sum_of_squares = terms * largest_input * largest_input
    if sum_of_squares > _LARGEST_SAFE_SUM and not is_pointwise(operator):
        return "its inputs are so large that float32 overflows"
    mask = arguments.get("attn_bias", arguments.get("attn_mask"))
    if family_of(operator) == "attention" and "out" in arguments and mask is not None:
        highest = mask.double().amax(-1)
        if ((highest < _MASK) & highest.isfinite()).any():
            return "a row is wholly masked, for which PyTorch's own gradient is not exact"
    return ""
