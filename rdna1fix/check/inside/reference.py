"""Repeat a call on the CPU, and bring the outputs of both devices into a form that compares."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor
from .twins import run_twin, twin_of

#: Only their first output means the same on every device. The rest are for the backward pass.
_FIRST_OUTPUT_ONLY = re.compile(
    r"_native_batch_norm_legit_no_training|_batch_norm_(no|with)_update|(cudnn|miopen)_batch_norm"
    r"|_embedding_bag(_forward_only)?|_ctc_loss|log_sigmoid_forward|multilabel_margin_loss_forward"
    r"|_scaled_dot_product_\w+_attention(_for_cpu)?|_linalg_(det|solve_ex)"
)
#: Their last output has indices. Ties may fall either way, so the values at them are compared.
_CHOOSING = re.compile(
    r"sort|topk|kthvalue|mode|(nan)?median|(arg|cum)?(max|min)"
    r"|(adaptive_max_pool(?P<adaptive>[23])d|max_pool(?P<pool>[23])d_with_indices)"
)
_MEAN = 1
_CTC_ARGUMENTS = ("log_probs", "targets", "input_lengths", "target_lengths", "blank")


class NoReference(Exception):
    """PyTorch's CPU kernel refused the call."""


def _flat(value: Any) -> list[Any]:
    """Return a result as a flat list, with each number turned into a tensor."""
    if isinstance(value, (list, tuple)):
        return [one for item in value for one in _flat(item)]
    if isinstance(value, (float, complex)):
        dtype = torch.float64 if isinstance(value, float) else torch.complex128
        return [torch.tensor(value, dtype=dtype, device="cpu")]
    if isinstance(value, int):
        return [torch.tensor(value, device="cpu")]
    return [value]


@functools.lru_cache(maxsize=None)
def _public_outputs(operator: Operator) -> int | None:
    """Return how many of the first outputs are the same on every device, or None for all."""
    name = ops.name_of(operator)
    if name == "_linalg_slogdet":
        return 2
    if _FIRST_OUTPUT_ONLY.fullmatch(name):
        return 1
    return None


def _saves_nothing_useful(operator: Operator, arguments: Arguments) -> bool:
    """Return whether only the first output of this call has a meaning.

    BatchNorm's statistics count only in training, and a loss's total weight only in a mean.
    """
    name = ops.name_of(operator)
    if "native_batch_norm" in name and "training" in arguments:
        return not arguments["training"]
    return name in ("nll_loss_forward", "nll_loss2d_forward") and arguments["reduction"] != _MEAN


def outputs_of(operator: Operator, arguments: Arguments, result: Any) -> list[Any]:
    """Return the arguments that a call changed, and then its results that can be compared."""
    if type(result) is torch.Tensor and not ops.written(operator, arguments):
        return [result]
    if result is None:
        return ops.tensors_in([arguments[name] for name in ops.written(operator, arguments)])
    returned = ("self", *ops.out_names(operator))
    changed = [arguments[name] for name in ops.written(operator, arguments) if name not in returned]
    if "unique" in ops.name_of(operator):  # the CPU also gives what was not asked for
        asked = [True, arguments.get("return_inverse"), arguments.get("return_counts")]
        return [one if is_asked else None for one, is_asked in zip(result, asked)]
    count = 1 if _saves_nothing_useful(operator, arguments) else _public_outputs(operator)
    return [*ops.tensors_in(changed), *_flat(result)[:count]]


def with_values_for_indices(operator: Operator, arguments: Arguments, outputs: Any) -> list[Any]:
    """Return the outputs, where indices are replaced by the values that they point at."""
    kind = _CHOOSING.fullmatch(ops.name_of(operator))
    if not kind:
        return list(outputs)
    only_indices = kind[0].startswith("arg")
    if not (only_indices or len(outputs) == 2) or not outputs[-1].numel():
        return list(outputs)
    source = arguments["self"]
    indices = outputs[-1]
    dim = arguments.get("dim", -1)
    if pooled_dimensions := kind["pool"] or kind["adaptive"]:
        pooled = int(pooled_dimensions)
        source = source.flatten(-pooled)
        indices = indices.flatten(-pooled)
        dim = -1
    elif (only_indices and arguments.get("dim") is None) or not source.ndim:
        source = source.flatten()
        indices = indices.flatten()
        dim = 0
    elif indices.ndim < source.ndim:
        indices = indices.unsqueeze(dim)
    inside = (indices >= 0) & (indices < source.shape[dim])
    picked = source.double().gather(dim, indices * inside).masked_fill(~inside, math.nan)
    both = [*outputs[:-1], picked]
    if arguments.get("sorted", True):
        return both
    return [one.double().sort(dim)[0] for one in both]


def _fresh(operator: Operator, arguments: Arguments, dtype: Any) -> Arguments:
    """Return the arguments in this type, with copies of those that the call will change."""
    given = dict(arguments)
    if dtype is not None:
        given = ops.as_type(ops.with_fixed_meaning(operator, arguments), dtype, ops.NARROW)
    for changed in ops.written(operator, given):
        given[changed] = ops.on_cpu(given[changed])
    if dtype and ops.name_of(operator) in ("linspace", "logspace") and "out" not in given:
        given["dtype"] = given.get("dtype") or dtype
    return given


def on_the_cpu(
    operator: Operator, arguments: Arguments, dtype: Any = torch.float64, kernel: Any = None
) -> list[Tensor]:
    """Repeat a call on the CPU, and return its outputs.

    The arguments must be on the CPU, and are not changed. The call is made in `dtype`, or for None
    in its own types. Raise `NoReference` if the CPU refuses the call.
    """
    given = _fresh(operator, arguments, dtype)
    twin = twin_of(operator)
    twin_call = None
    if twin:
        twin_call = twin.make(ops.each_tensor(given, torch.Tensor.detach))
    try:
        if ops.name_of(operator) == "_ctc_loss_backward":  # the card's saved state is not trusted
            forward = [given[name] for name in _CTC_ARGUMENTS]
            given["neg_log_likelihood"], given["log_alpha"] = torch.ops.aten._ctc_loss(*forward)
        result = run_twin(twin_call) if twin_call else ops.call(operator, given, kernel)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        if twin and dtype == torch.float64 and "allocate" not in str(error):
            raise  # the card took this call, so it is our twin that is at fault
        raise NoReference(str(error).strip().partition("\n")[0][:100]) from error
    outputs = ops.each_tensor(outputs_of(operator, given, result), torch.Tensor.detach)
    return with_values_for_indices(operator, given, outputs)
