"""Call ATen's operators, and work with their arguments by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

Operator = Any
Tensor = Any
Arguments = Any  # a dict, by their names in the schema

HALF = (torch.float16, torch.bfloat16)
NARROW = (torch.float32, *HALF)
PLAIN_TENSORS = frozenset([torch.Tensor, torch.nn.Parameter])
SIMPLE_VALUES = frozenset([int, bool, float, str, type(None), torch.dtype, torch.memory_format])
_CPU = torch.device("cpu")
COMPOSITE = "CompositeImplicitAutograd"
#: Their results depend on the bits of their type, so a wider type cannot stand in.
BY_BITS = ("nextafter", "nextafter_")
#: BatchNorm changes these arguments, though its schemas may not say so.
RUNNING = ("running_mean", "running_var")
#: GradScaler's tensors. Every kernel wants them in float32.
_ALWAYS_FLOAT32 = ("grad_scale", "found_inf", "inv_scale")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


@functools.lru_cache(maxsize=None)
def name_of(operator: Operator) -> str:
    """Such as `add`."""
    return str(operator._schema.name).partition("::")[2]


@functools.lru_cache(maxsize=None)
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


@functools.lru_cache(maxsize=None)
def kernel_for(operator: Operator, key: str) -> Callable[..., Any]:
    """The kernel that computes an operator on a device, which may be one for all devices."""
    generic = ("CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd", COMPOSITE)
    found = next((one for one in (key, *generic) if has_kernel(operator, one)), key)
    return functools.partial(call_kernel, operator, found)


def tensors_in(value: Any) -> list[Tensor]:
    """All tensors in a value, however deep in lists and dicts."""
    if not isinstance(value, (list, tuple, dict)):
        return [value] if isinstance(value, torch.Tensor) else []
    found = []
    for item in value.values() if isinstance(value, dict) else value:
        kind = type(item)  # this runs for every call, and `isinstance` is slow for tensors
        if kind in PLAIN_TENSORS:
            found.append(item)
        elif kind not in SIMPLE_VALUES:
            found += tensors_in(item)
    return found


def each(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same lists and dicts, with every other value changed."""
    if not isinstance(value, (dict, list, tuple)):
        return change(value)
    if isinstance(value, dict):
        return {key: each(item, change) for key, item in value.items()}
    items = [each(item, change) for item in value]
    return items if isinstance(value, list) else tuple(items)


def each_tensor(value: Any, change: Callable[[Tensor], Any]) -> Any:
    return each(value, lambda one: change(one) if isinstance(one, torch.Tensor) else one)


@functools.lru_cache(maxsize=None)
def _positional(operator: Operator) -> tuple[str, ...]:
    return tuple(one.name for one in operator._schema.arguments if not one.kwarg_only)


def bind(operator: Operator, args: Any, kwargs: Any) -> Arguments:
    """The arguments that were given, by name."""
    return {**dict(zip(_positional(operator), args)), **kwargs}


def call(operator: Operator, arguments: Arguments, through: Any = None) -> Any:
    """Call an operator, or `through` in its place, with arguments by name."""
    rest, args = dict(arguments), []
    for name in _positional(operator):
        if name not in rest:
            break
        args.append(rest.pop(name))
    return (through or operator)(*args, **rest)


@functools.lru_cache(maxsize=None)
def _writable(operator: Operator) -> tuple[str, ...]:
    arguments = operator._schema.arguments
    return tuple(one.name for one in arguments if one.alias_info and one.alias_info.is_write)


@functools.lru_cache(maxsize=None)
def out_names(operator: Operator) -> tuple[str, ...]:
    """The arguments, such as `out`, that only receive a result. Their old values do not matter."""
    return tuple(name for name in _writable(operator) if name not in _positional(operator))


@functools.lru_cache(maxsize=None)
def _may_change(operator: Operator, is_training: bool) -> tuple[str, ...]:
    name = name_of(operator)
    is_batch_norm = "batch_norm" in name and "backward" not in name
    if is_batch_norm and (is_training or name == "batch_norm_update_stats"):
        return tuple(dict.fromkeys([*_writable(operator), *RUNNING]))
    return _writable(operator)


def written(operator: Operator, arguments: Arguments) -> list[str]:
    """The names of the arguments that this call changes."""
    names = _may_change(operator, arguments.get("training", False))
    return [one for one in names if arguments.get(one) is not None] if names else []


def storage_of(tensor: Tensor) -> int:
    """A number that is the same for all views of one piece of memory."""
    return int(tensor.untyped_storage()._cdata)


def is_real(tensor: Tensor) -> bool:
    """Whether its values are rounded: it holds neither whole numbers nor truth values."""
    return bool(tensor.is_floating_point() or tensor.is_complex())


def with_fixed_meaning(operator: Operator, arguments: Arguments) -> Arguments:
    """The arguments, with all that depends on their type written out, ready for a wider type."""
    name, fixed = name_of(operator).rstrip("_"), dict(arguments)
    if name == "_fused_rms_norm" and fixed["eps"] is None:
        fixed["eps"] = torch.finfo(torch.promote_types(fixed["input"].dtype, torch.float32)).eps
    elif name == "nan_to_num" and fixed["self"].dtype in NARROW:
        largest = torch.finfo(fixed["self"].dtype).max
        for key, default in (("nan", 0.0), ("posinf", largest), ("neginf", -largest)):
            fixed[key] = default if fixed.get(key) is None else fixed[key]
    elif name in _COMPARISONS:  # both sides are first rounded to one type
        dtype, other = torch.result_type(fixed["self"], fixed["other"]), fixed["other"]
        if dtype in NARROW and isinstance(other, torch.Tensor):
            fixed["other"] = other.to(dtype)
        elif dtype in NARROW:
            fixed["other"] = (
                torch.tensor(other, dtype=torch.float64, device=_CPU).to(dtype).tolist()
            )
        if dtype in NARROW and name == name_of(operator):  # or it works in place
            fixed["self"] = fixed["self"].to(dtype)
    return fixed


def as_type(arguments: Arguments, dtype: Any, sources: Any) -> Arguments:
    """The arguments, with each tensor and `dtype` of one of the `sources` changed to `dtype`."""

    def change(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value.is_complex():
                return value.to(torch.promote_types(value.dtype, dtype))
            return value.to(dtype) if value.dtype in sources else value
        return dtype if isinstance(value, torch.dtype) and value in sources else value

    result = {
        name: value if name in _ALWAYS_FLOAT32 else each(value, change)
        for name, value in arguments.items()
    }
    if "half_to_float" in result:
        result["half_to_float"] = False
    return result


def on_cpu(value: Any, copy: bool = True) -> Any:
    """The value with its tensors and devices moved to the CPU."""

    def change(one: Any) -> Any:
        if isinstance(one, torch.Tensor):
            return (one.detach() if one.requires_grad else one).to(_CPU, copy=copy)
        return _CPU if isinstance(one, torch.device) else one

    return each(value, change)
