"""What we know of ATen's operators, and their arguments by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

Operator = Any
Tensor = Any
Arguments = Any  # a dict, by their names in the schema

HALF = (torch.float16, torch.bfloat16)
#: They compute nothing, or nothing but zeros. Views are known by their schemas.
IDLE = re.compile(
    r"(new_)?(empty|zeros)(_like|_strided|_permuted)?|zero_|_efficientzerotensor|set_|resize_\w*"
    r"|_unsafe_view|_reshape_alias|unsafe_\w+|record_stream|is_(pinned|set_to|same_size|nonzero)"
    r"|_?pin_memory|lift\w*|sym_\w+|_use_\w+|_fused_sdp_choice|_has_\w+|_nested_\w+|_assert\w+"
    r"|_cudnn_(rnn_flatten_weight|init_dropout_state)|_local_scalar_dense|_foreach_zero_"
    r"|_cuda_version"
)
#: How many outputs mean the same on every device. The rest are for the backward pass alone.
PUBLIC_OUTPUTS = {
    **dict.fromkeys(("native_batch_norm", "_native_batch_norm_legit"), 1),
    **dict.fromkeys(("_native_batch_norm_legit_no_training", "_batch_norm_no_update"), 1),
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only", "_ctc_loss"), 1),
    **dict.fromkeys(("nll_loss_forward", "nll_loss2d_forward", "log_sigmoid_forward"), 1),
    **dict.fromkeys(("multilabel_margin_loss_forward", "_weight_norm_interface"), 1),
}
#: Their last output has indices. Ties may fall either way, so the values at them are compared.
CHOOSING = re.compile(
    r"sort|topk|kthvalue|mode|(nan)?median|(arg|cum)?(max|min)"
    r"|(adaptive_max_pool(?P<adaptive>[23])d|max_pool(?P<pool>[23])d_with_indices)"
)
#: Their results are right in more than one way.
NOT_UNIQUE = re.compile(r"_?linalg_(svd|eigh?|qr|lu\w*|ldl\w*|lstsq|s?log?det|det|solve_ex)|geqrf")
#: They change these arguments, though their schemas may not say so.
RUNNING = ("running_mean", "running_var")


def name_of(operator: Operator) -> str:
    return str(operator._schema.name).partition("::")[2]


def label(operator: Operator) -> str:
    """Such as `aten.gelu_backward`, or `aten.add.Tensor`."""
    schema = operator._schema
    return ".".join(filter(None, [*schema.name.split("::"), schema.overload_name]))


def by_label(text: str) -> Operator:
    namespace, name, overload = [*text.split("."), "default"][:3]
    return getattr(getattr(getattr(torch.ops, namespace), name), overload)


def has_kernel(operator: Operator, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key))


def call_kernel(operator: Operator, key: str, /, *args: Any, **kwargs: Any) -> Any:
    return operator._op_dk(getattr(torch._C.DispatchKey, key), *args, **kwargs)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def each(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same lists and dicts, with every other value changed."""
    if isinstance(value, dict):
        return {key: each(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [each(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value)


def each_tensor(value: Any, change: Callable[[Tensor], Any]) -> Any:
    return each(value, lambda one: change(one) if isinstance(one, torch.Tensor) else one)


def bind(operator: Operator, args: Any, kwargs: Any) -> Arguments:
    """Those that were given."""
    return {**dict(zip((one.name for one in operator._schema.arguments), args)), **kwargs}


def call(operator: Operator, arguments: Arguments, through: Any = None) -> Any:
    places = [one.name for one in operator._schema.arguments if not one.kwarg_only]
    rest, args = dict(arguments), []
    while places and places[0] in rest:
        args.append(rest.pop(places.pop(0)))
    return (through or operator)(*args, **rest)


def written(operator: Operator, arguments: Arguments) -> list[str]:
    """The names of the arguments that it changes."""
    schema, name = operator._schema, name_of(operator)
    names = [one.name for one in schema.arguments if one.alias_info and one.alias_info.is_write]
    if "batch_norm" in name and "backward" not in name and arguments.get("training"):
        names += [one for one in RUNNING if one not in names]
    return [one for one in names if arguments.get(one) is not None]


def is_real(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def as_type(arguments: Arguments, dtype: Any, sources: Any) -> Arguments:
    """With tensors and `dtype` arguments of these types in another one."""

    def change(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value.is_complex() and dtype == torch.float64:
                return value.to(torch.complex128, copy=True)
            return value.to(dtype) if value.dtype in sources else value
        return dtype if isinstance(value, torch.dtype) and value in sources else value

    result: Arguments = each(arguments, change)
    return {**result, "half_to_float": False} if "half_to_float" in result else result


def on_cpu(arguments: Arguments) -> Arguments:
    """A copy."""

    def change(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach().to("cpu", copy=True)
        return torch.device("cpu") if isinstance(value, torch.device) else value

    result: Arguments = each(arguments, change)
    return result
