"""Call ATen's operators, and work with their arguments by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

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


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    """A dispatch mode that does not make PyTorch import its compiler into every program."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


@functools.lru_cache(maxsize=None)
def name_of(operator: Operator) -> str:
    """Return an operator's short name, such as `add`."""
    return str(operator._schema.name).partition("::")[2]


@functools.lru_cache(maxsize=None)
def label(operator: Operator) -> str:
    """Return an operator's full name, such as `aten.gelu_backward` or `aten.add.Tensor`."""
    schema = operator._schema
    return ".".join(filter(None, [*schema.name.split("::"), schema.overload_name]))


def by_label(text: str) -> Operator:
    """Return the operator that has this full name."""
    parts = text.split(".")
    if len(parts) == 2:
        parts.append("default")
    namespace, name, overload = parts[:3]
    return getattr(getattr(getattr(torch.ops, namespace), name), overload)


def has_kernel(operator: Operator, key: str) -> bool:
    """Return whether an operator has a kernel for this dispatch key."""
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key))


def call_kernel(operator: Operator, key: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call an operator's kernel for this dispatch key."""
    return operator._op_dk(getattr(torch._C.DispatchKey, key), *args, **kwargs)


@functools.lru_cache(maxsize=None)
def kernel_for(operator: Operator, key: str) -> Callable[..., Any]:
    """Return the kernel that computes an operator on a device, which may be one for all devices."""
    generic = ("CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd", COMPOSITE)
    found = next((one for one in (key, *generic) if has_kernel(operator, one)), key)
    return functools.partial(call_kernel, operator, found)


def tensors_in(value: Any) -> list[Tensor]:
    """Return all tensors in a value, however deep in lists and dicts."""
    if not isinstance(value, (list, tuple, dict)):
        if isinstance(value, torch.Tensor):
            return [value]
        return []
    if isinstance(value, dict):
        value = value.values()
    found = []
    for item in value:
        kind = type(item)  # this runs for every call, and `isinstance` is slow for tensors
        if kind in PLAIN_TENSORS:
            found.append(item)
        elif kind not in SIMPLE_VALUES:
            found += tensors_in(item)
    return found


def each(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to every value inside lists, tuples and dicts, and keep their structure."""
    if not isinstance(value, (dict, list, tuple)):
        return change(value)
    if isinstance(value, dict):
        return {key: each(item, change) for key, item in value.items()}
    items = [each(item, change) for item in value]
    if isinstance(value, list):
        return items
    return tuple(items)


def each_tensor(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """Apply `change` to every tensor inside lists, tuples and dicts."""
    return each(value, lambda one: change(one) if isinstance(one, torch.Tensor) else one)


@functools.lru_cache(maxsize=None)
def _positional(operator: Operator) -> tuple[str, ...]:
    return tuple(one.name for one in operator._schema.arguments if not one.kwarg_only)


def bind(operator: Operator, args: Any, kwargs: Any) -> Arguments:
    """Return the arguments that were given, by name."""
    return {**dict(zip(_positional(operator), args)), **kwargs}


def call(operator: Operator, arguments: Arguments, through: Any = None) -> Any:
    """Call an operator, or `through` in its place, with arguments by name."""
    rest, args = dict(arguments), []
    for name in _positional(operator):
        if name not in rest:
            break
        args.append(rest.pop(name))
    function = through or operator
    return function(*args, **rest)


@functools.lru_cache(maxsize=None)
def _writable(operator: Operator) -> tuple[str, ...]:
    arguments = operator._schema.arguments
    return tuple(one.name for one in arguments if one.alias_info and one.alias_info.is_write)


@functools.lru_cache(maxsize=None)
def out_names(operator: Operator) -> tuple[str, ...]:
    """Return the names of the arguments, such as `out`, that only receive a result."""
    return tuple(name for name in _writable(operator) if name not in _positional(operator))


@functools.lru_cache(maxsize=None)
def _may_change(operator: Operator, is_training: bool) -> tuple[str, ...]:
    name = name_of(operator)
    is_batch_norm = "batch_norm" in name and "backward" not in name
    if is_batch_norm and (is_training or name == "batch_norm_update_stats"):
        return tuple(dict.fromkeys([*_writable(operator), *RUNNING]))
    return _writable(operator)


def written(operator: Operator, arguments: Arguments) -> list[str]:
    """Return the names of the arguments that this call changes."""
    names = _may_change(operator, arguments.get("training", False))
    if names:
        return [one for one in names if arguments.get(one) is not None]
    return []


def storage_of(tensor: Tensor) -> int:
    """Return a number that is the same for all views of one piece of memory."""
    return int(tensor.untyped_storage()._cdata)


def is_real(tensor: Tensor) -> bool:
    """Return whether a tensor holds floating-point or complex numbers, which are rounded."""
    return bool(tensor.is_floating_point() or tensor.is_complex())


def with_fixed_meaning(operator: Operator, arguments: Arguments) -> Arguments:
    """Write out the defaults that depend on the data type, so that a wider type can be used."""
    name = name_of(operator).rstrip("_")
    fixed = dict(arguments)
    if name == "_fused_rms_norm" and fixed["eps"] is None:
        fixed["eps"] = torch.finfo(torch.promote_types(fixed["input"].dtype, torch.float32)).eps
    elif name == "nan_to_num" and fixed["self"].dtype in NARROW:
        largest = torch.finfo(fixed["self"].dtype).max
        for key, default in (("nan", 0.0), ("posinf", largest), ("neginf", -largest)):
            if fixed.get(key) is None:
                fixed[key] = default
    elif name in _COMPARISONS:  # both sides are first rounded to one type
        dtype = torch.result_type(fixed["self"], fixed["other"])
        other = fixed["other"]
        if dtype in NARROW and isinstance(other, torch.Tensor):
            fixed["other"] = other.to(dtype)
        elif dtype in NARROW:
            wide = torch.tensor(other, dtype=torch.float64, device=_CPU)
            fixed["other"] = wide.to(dtype).tolist()
        if dtype in NARROW and name == name_of(operator):  # or it works in place
            fixed["self"] = fixed["self"].to(dtype)
    return fixed


def as_type(arguments: Arguments, dtype: Any, sources: Any) -> Arguments:
    """Return the arguments, with each tensor and `dtype` of one of the `sources` changed to
    `dtype`.
    """

    def change(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value.is_complex():
                return value.to(torch.promote_types(value.dtype, dtype))
            if value.dtype in sources:
                return value.to(dtype)
            return value
        if isinstance(value, torch.dtype) and value in sources:
            return dtype
        return value

    result = dict(arguments)
    for name, value in arguments.items():
        if name not in _ALWAYS_FLOAT32:
            result[name] = each(value, change)
    if "half_to_float" in result:
        result["half_to_float"] = False
    return result


def on_cpu(value: Any, copy: bool = True) -> Any:
    """Return the value with its tensors and devices moved to the CPU."""

    def change(one: Any) -> Any:
        if isinstance(one, torch.Tensor):
            if one.requires_grad:
                one = one.detach()
            return one.to(_CPU, copy=copy)
        if isinstance(one, torch.device):
            return _CPU
        return one

    return each(value, change)
