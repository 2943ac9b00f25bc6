"""Allow for rounding that any GPU has, in operators where moving the inputs does not show it.

Each function takes a call's arguments in float64, and returns the extra error that is allowed in
output `number`.
"""

from __future__ import annotations

import math
import re
from typing import Any, Callable

import torch

from .operators import Arguments, Tensor

#: Repeats the call on the CPU with some arguments replaced. Gives its outputs, or none.
Rerun = Callable[[Arguments], Any]

_FLOAT32_EPS = 2.0**-23
#: The arguments that hold the terms of an operator that adds into its output.
_TERMS = ("source", "src", "values", "grad_output", "grad", "grad_in")


def _long_sums(arguments: Arguments, number: int, eps: float, rerun: Rerun) -> Tensor | float:
    """Allow for an operator that adds one term at a time into its output, and rounds each time.

    The errors of n terms of mixed signs grow like the root of n. Those of terms that are alike all
    lean one way, and grow like n.
    """
    terms = next((name for name in _TERMS if name in arguments), "self")
    ones = {terms: torch.ones_like(arguments[terms])}
    sizes = {terms: arguments[terms].abs()}
    if terms in ("source", "src", "values"):  # `self` has the start of each sum
        ones["self"] = torch.zeros_like(arguments["self"])
        sizes["self"] = arguments["self"].abs()
    if "alpha" in arguments:
        ones["alpha"] = 1
        sizes["alpha"] = abs(arguments["alpha"])
    if number != 0:
        return 0.0
    runs = [rerun({}), rerun(ones), rerun(sizes)]
    if not all(runs):
        return 0.0
    size, count, total = (outputs[0].abs() for outputs in runs)
    count = count.clamp(min=1)
    partial_sum = size + total / count.sqrt()
    leaning = (size / total).nan_to_num(0.0, 0.0)
    return eps * partial_sum * (count.sqrt() + count * leaning / 4)


def _batch_norm_backward(
    arguments: Arguments, number: int, eps: float, rerun: Rerun
) -> Tensor | float:
    """Allow for a batch of two, in which the terms of the input's gradient cancel completely."""
    images = arguments["input"]
    upstream = arguments.get("grad_out", arguments.get("grad_output"))
    dims = [dim for dim in range(images.ndim) if dim != 1]
    variance = images.var(dims, correction=0, keepdim=True) + arguments.get(
        "eps", arguments.get("epsilon")
    )
    terms = upstream.abs().mean(dims, keepdim=True) / variance.sqrt()
    if arguments["weight"] is not None:
        terms = terms * arguments["weight"].abs().reshape(terms.shape)
    if number == 0:
        return max(4 * eps, 1024 * _FLOAT32_EPS) * terms
    return 0.0


def _layer_norm(arguments: Arguments, number: int, eps: float, rerun: Rerun) -> Tensor | float:
    """Allow for a row of equal inputs, in which the input and the mean cancel completely."""
    if number != 0:
        return 0.0
    scales = rerun({})[2].reshape(-1, 1)
    terms = (
        (arguments["input"].reshape(len(scales), -1) * scales)
        .abs()
        .reshape(arguments["input"].shape)
    )
    error = 4 * _FLOAT32_EPS * terms
    if arguments["weight"] is not None:
        error = error * arguments["weight"].abs().max()
    return error


def _attention_backward(
    arguments: Arguments, number: int, eps: float, rerun: Rerun
) -> Tensor | float:
    """Allow for subtracting a sum over the rounded output.

    In sharp attention, the error of that sum is all that is left.
    """
    upstream = arguments.get("grad_out", arguments.get("grad_out_"))
    error = eps * (upstream * arguments["out"]).abs().sum(-1).max()
    scale = arguments.get("scale") or 1 / math.sqrt(arguments["query"].shape[-1])
    factors = [
        scale * arguments["key"].abs().max(),
        scale * arguments["query"].abs().max(),
        0.0,
        1.0,
    ]
    return error * factors[number]


def _log_softmax_backward(
    arguments: Arguments, number: int, eps: float, rerun: Rerun
) -> Tensor | float:
    """Allow for subtracting two nearly equal numbers, where a model is sure of its answer."""
    return 8 * _FLOAT32_EPS * arguments["grad_output"].abs()


def _loss_with_logits(
    arguments: Arguments, number: int, eps: float, rerun: Rerun
) -> Tensor | float:
    """Allow for subtracting two terms of about the logit's size, each of them rounded."""
    factors = [
        arguments[name].abs().max()
        for name in ("weight", "pos_weight")
        if arguments.get(name) is not None
    ]
    terms = eps * arguments["self"].abs() * math.prod(one.clamp(min=1) for one in factors)
    by_reduction = {0: terms, 1: terms.mean(), 2: terms.sum()}  # PyTorch's none, mean and sum
    return by_reduction[arguments.get("reduction", 1)]


_BY_NAME = {
    r"(index_add|scatter_add|scatter|_?index_put(_impl)?|_unsafe_index_put|put|scatter_reduce"
    r"|index_reduce)_?|embedding_dense_backward|_embedding_bag(_dense)?_backward|unfold_backward"
    r"|_?(upsample|adaptive|max_pool|avg_pool|reflection_pad|replication_pad)\w+_backward"
    r"|grid_sampler_\dd_backward|col2im|_unsafe_masked_index_put_accumulate": _long_sums,
    r"\w*batch_norm_backward": _batch_norm_backward,
    r"_log_softmax_backward_data": _log_softmax_backward,
    r"binary_cross_entropy_with_logits": _loss_with_logits,
    r"native_(layer|group)_norm": _layer_norm,
    r"_scaled_dot_product_\w+_backward": _attention_backward,
}


def known_rounding(name: str) -> Callable[[Arguments, int, float, Rerun], Tensor | float] | None:
    """Return the function of this module for an operator, or None if there is none."""
    return next((one for names, one in _BY_NAME.items() if re.fullmatch(names, name)), None)
