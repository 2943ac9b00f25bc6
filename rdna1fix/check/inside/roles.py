"""Decide which calls can be compared with the CPU, and say why the others cannot."""

from __future__ import annotations

import functools
import re
from typing import Any

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor
from .twins import twin_of

#: These give the card no work: they make room, or answer a question about a tensor.
#: Views are known by their schemas.
_IDLE = re.compile(
    r"(new_)?empty(_like|_strided|_permuted)?|_efficientzerotensor|set_|resize_\w*"
    r"|_unsafe_view|_reshape_alias|unsafe_\w+|record_stream|is_(pinned|set_to|same_size)"
    r"|_?pin_memory|lift\w*|sym_\w+|_use_\w+|_fused_sdp_choice|_has_\w+|_cuda_version"
    r"|_nested_tensor_(size|strides|storage_offsets)|_nested_get_\w+|_nnz|(dense|sparse)_dim"
)
RANDOM = "it is random"
RANDOM_DROPOUT = "its dropout is random"
NOT_ORDINARY = "its tensors are sparse, quantized or nested"
#: Why an operator is never compared, and a pattern of the names for which that holds.
_REASONS = {
    RANDOM: r"_philox_\w+|_fill_mem_eff_dropout_mask_|_cudnn_init_dropout_state",
    "it has more than one right result": (
        r"_?linalg_(svd|eigh?|eigvals|qr|lu|lu_factor_ex|ldl_factor_ex|lstsq)|geqrf"
    ),
    "it has no result": r"_assert\w+|_linalg_check_errors|_validate_\w+",
    "its data is packed in a way that only the GPU's library knows": (
        r"_cudnn_rnn_flatten_weight|_cslt_\w+|\w*_sparse_semi_structured\w*|_mixed_dtypes_linear"
        r"|_convert_weight_to_int4pack|_weight_int4pack_mm"
    ),
    "it needs 8-bit floating point, which RDNA1 lacks": (
        r"_scaled_grouped_mm\w*|_scaled_dot_product_flash_attention\.quantized"
    ),
    "it is an inner part of attention, and only scaled_dot_product_attention is compared": (
        r"_(flash|efficient|cudnn)_attention_\w+|_triton_\w+_attention"
    ),
    "it is a step of SyncBatchNorm, which needs several GPUs": (
        r"batch_norm_(stats|elemt|gather_stats\w*|backward_reduce|backward_elemt)"
    ),
}
_PACKED_TYPES = re.compile(r"torch\.(bits\w+|float4\w+|u?int[1-7])")


def _is_no_kernel(operator: Operator) -> bool:
    """Return whether this is control flow, a profiler's mark or a message between processes."""
    if not isinstance(operator, torch._ops.OpOverload):
        return True
    return operator.namespace in ("prim", "profiler") or "c10d" in operator.namespace


@functools.lru_cache(maxsize=None)
def is_idle(operator: Operator) -> bool:
    """Return whether an operator gives the card no work."""
    if _is_no_kernel(operator):
        return True
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    return bool(is_view or _IDLE.fullmatch(ops.name_of(operator)))


@functools.lru_cache(maxsize=None)
def is_composite(operator: Operator, device: str) -> bool:
    """Return whether PyTorch computes an operator by calling others."""
    if _is_no_kernel(operator):
        return False
    own_keys = (device.upper(), "CompositeExplicitAutograd")
    has_own_kernel = any(ops.has_kernel(operator, key) for key in own_keys)
    return ops.has_kernel(operator, ops.COMPOSITE) and not has_own_kernel


@functools.lru_cache(maxsize=None)
def why_never(operator: Operator) -> str:
    """Return why no call of this operator can be compared. Empty if they can."""
    if operator.namespace not in ("aten", "torchvision"):
        return "it is not one of PyTorch's own"
    for reason, names in _REASONS.items():
        if re.fullmatch(rf"aten\.({names})(\.\w+)?", ops.label(operator)):
            return reason
    is_seeded = torch.Tag.nondeterministic_seeded in operator.tags
    if is_seeded and not twin_of(operator):
        return RANDOM
    return ""


def is_ordinary(tensor: Tensor) -> bool:
    """Return whether a tensor is one block of numbers, with a shape and strides."""
    return bool(tensor.layout is torch.strided and not tensor.is_nested and not tensor.is_quantized)


def as_plain(value: Any, tensors: list[Tensor]) -> Any:
    """Return the value with its tensors as plain tensors. A subclass may redefine even `shape`."""

    def plain(tensor: Tensor) -> Tensor:
        if is_ordinary(tensor):
            return torch.Tensor.as_subclass(tensor, torch.Tensor)
        return tensor

    if ops.PLAIN_TENSORS.issuperset(map(type, tensors)):
        return value
    return ops.each_tensor(value, plain)


def why_not(operator: Operator, arguments: Arguments, tensors: list[Tensor]) -> str:
    """Return why this call cannot be compared. Empty if it can."""
    if reason := why_never(operator):
        return reason
    if not all(map(is_ordinary, tensors)):
        return NOT_ORDINARY
    if any(_PACKED_TYPES.fullmatch(str(tensor.dtype)) for tensor in tensors):
        return "its numbers are packed"
    drops_out = arguments.get("dropout_p") or arguments.get("dropout")
    if drops_out and arguments.get("train", True) and arguments.get("num_layers", 2) > 1:
        return RANDOM_DROPOUT
    return ""
