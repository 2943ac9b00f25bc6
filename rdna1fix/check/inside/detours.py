"""Route an operator around its kernel, through `torch.library`. The others are not touched.

A detour is registered for the key BackendSelect, which lies just above the device's own kernel. So
that kernel can still be called, in any PyTorch, and `check` sees the detour as the operator.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import operators as ops
from .operators import Arguments, Operator
from .twins import twin_of

Kernel = Callable[..., Any]

#: The plain operators in which PyTorch chooses a vendor's pair.
_CHOOSERS = {
    "batch_norm": ["aten.batch_norm"],
    "rnn": [
        f"aten.{k}.{f}" for k in ("lstm", "gru", "rnn_tanh", "rnn_relu") for f in ("input", "data")
    ],
    "attention": ["aten.scaled_dot_product_attention"],
}
_CONVOLUTIONS = ("convolution", "convolution_backward")
_BACK_ENDS = {"flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn"}
#: On a GPU their later outputs are float32 whatever the input is.
_KEEP_STATISTICS = ("native_layer_norm", "native_batch_norm", "_native_batch_norm_legit")
_COMPOSITE = "CompositeImplicitAutograd"

_libraries: list[Any] = []
_detoured: set[Operator] = set()
_inside = threading.local()
_lock = threading.Lock()
_holders: dict[str, list[Any]] = {}


def _decompositions() -> Any:
    from torch._decomp import decomposition_table

    return decomposition_table


def choices(operator: Operator, arguments: Arguments, device: str) -> list[str]:
    """Its detours, the cheapest first."""
    name, (twin, pair) = ops.name_of(operator), twin_of(ops.name_of(operator))
    if pair:
        return ["other-attention" if pair == "attention" else "vendor-off"]
    if (
        operator.namespace not in ("aten", "torchvision")
        or name == "copy_"
        or (ops.has_kernel(operator, "BackendSelect") and operator not in _detoured)
    ):
        return []  # it makes tensors, or moves them
    is_half = any(one.dtype in ops.HALF for one in ops.tensors_in(arguments))
    possible = {
        "vendor-off": name in _CONVOLUTIONS,
        "decomposition": operator in _decompositions(),
        "fp32": is_half,
        "cpu" if device == "cuda" else "float64": twin is None,
    }
    return [by for by, applies in possible.items() if applies]


def _switch(name: str) -> Any:
    """What `_set_NAME` has set. The attention's switches are read by other names."""
    back_end = name.partition("sdp_use_")[2]
    return getattr(torch._C, f"_get_{back_end}_sdp_enabled" if back_end else f"_get_{name}")()


@contextlib.contextmanager
def _switched(flags: dict[str, bool]) -> Iterator[None]:
    """PyTorch's switches are for all threads. The last to leave puts each back."""
    with _lock:
        for name, value in flags.items():
            held = _holders.setdefault(name, [0, None])
            if not held[0]:
                held[1] = _switch(name)
                getattr(torch._C, f"_set_{name}")(value)
            held[0] += 1
    try:
        yield
    finally:
        with _lock:
            for name in flags:
                _holders[name][0] -= 1
                if not _holders[name][0]:
                    getattr(torch._C, f"_set_{name}")(_holders[name][1])


def _with_flags(kernel: Kernel, flags: dict[str, bool]) -> Kernel:
    def detour(*args: Any, **kwargs: Any) -> Any:
        with _switched(flags):
            return kernel(*args, **kwargs)

    return detour


def _result_type(arguments: Arguments, reals: list[Any]) -> Any:
    named = [value for value in arguments.values() if isinstance(value, torch.dtype)]
    if named or arguments.get("half_to_float"):
        return named[0] if named else torch.float32
    shaped = [one for one in reals if one.ndim] or reals
    return functools.reduce(torch.promote_types, (one.dtype for one in shaped)) if reals else None


def _elsewhere(operator: Operator, kernel: Kernel, by: str) -> Kernel:
    """In a wider type or on the CPU, with all results back where and as they would have been."""
    dtype, name = torch.float64 if by == "float64" else torch.float32, ops.name_of(operator)
    sources = (torch.float32, *ops.HALF) if by == "float64" else ops.HALF

    def detour(*args: Any, **kwargs: Any) -> Any:
        arguments = ops.bind(operator, args, kwargs)
        tensors = list(ops.tensors_in(arguments))
        if by != "cpu" and not any(one.dtype in sources for one in tensors):
            return kernel(*args, **kwargs)
        device = next((one.device for one in tensors if one.is_cuda), tensors[0].device)
        reals = [one for one in tensors if one.is_floating_point()]
        follows_first = "norm" in name or "embedding" in name
        wanted = _result_type(arguments, reals[:1] if follows_first else reals)
        moved = ops.as_type(ops.on_cpu(arguments) if by == "cpu" else arguments, dtype, sources)
        result = ops.call(operator, moved, None if by == "cpu" else kernel)
        theirs = {}
        for key in ops.written(operator, arguments):
            for own, changed in zip(ops.tensors_in(arguments[key]), ops.tensors_in(moved[key])):
                if own.shape != changed.shape:
                    own.resize_(changed.shape)
                theirs[id(changed)] = own if own is changed else own.copy_(changed)
        first = next(ops.tensors_in(result), None)

        def back(one: Any) -> Any:
            if id(one) in theirs:
                return theirs[id(one)]
            is_statistic = name in _KEEP_STATISTICS and one is not first and device.type == "cuda"
            narrow = one.dtype == dtype and wanted is not None and not is_statistic
            return one.to(device, wanted if narrow else one.dtype)

        return ops.each_tensor(result, back)

    return detour


def _own_kernel(operator: Operator, tensors: list[Any]) -> Kernel:
    """The one that the dispatcher would have taken next."""
    keys = functools.reduce(lambda a, b: a | b, map(torch._C._dispatch_keys, tensors))
    later = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
    return _kernel_for(operator, (keys & later).highestPriorityTypeId().name)


@functools.lru_cache(maxsize=None)
def _kernel_for(operator: Operator, key: str) -> Kernel:
    generic = ("CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd", _COMPOSITE)
    found = next((one for one in (key, *generic) if ops.has_kernel(operator, one)), key)
    return functools.partial(ops.call_kernel, operator, found)


def _single(operator: Operator, by: str, device: str, vendor_off: dict[str, bool]) -> Kernel:
    own = _kernel_for(operator, device.upper())
    if by == "vendor-off":
        around = _with_flags(own, vendor_off)
    elif by == "decomposition":
        around = _decompositions()[operator]
    else:
        around = _elsewhere(operator, own, by)

    def detour(*args: Any, **kwargs: Any) -> Any:
        tensors, active = list(ops.tensors_in([args, kwargs])), _inside.__dict__
        kernel = _own_kernel(operator, tensors)
        is_reference = any(one.dtype == torch.float64 for one in tensors) and device == "cpu"
        if kernel is not own or operator in active or is_reference:
            return kernel(*args, **kwargs)
        active[operator] = True  # a decomposition may lead back to its operator
        try:
            result = around(*args, **kwargs)
        finally:
            del active[operator]
        return own(*args, **kwargs) if result is NotImplemented else result

    return detour


def chooser_key(operator: Operator) -> str:
    """The key that takes a composite operator apart, by its detour if it has one."""
    return "BackendSelect" if operator in _detoured else _COMPOSITE


def _register(operator: Operator, kernel: Kernel, *keys: str) -> None:
    _libraries.append(torch.library.Library(operator.namespace, "IMPL"))
    _detoured.add(operator)
    for key in keys:
        _libraries[-1].impl(operator, kernel, key)


def apply(setting: str) -> None:
    """Such as `cuda aten.gelu_backward=cpu aten.miopen_rnn=vendor-off`."""
    device, *words = setting.split()
    vendor_off = {"cudnn_enabled" if device == "cuda" else "mkldnn_enabled": False}
    pairs: dict[str, dict[str, bool]] = {}
    for text, _, by in (word.partition("=") for word in words):
        try:
            if not text.startswith("aten."):  # its library has yet to be imported
                importlib.import_module(text.partition(".")[0])
            operator = ops.by_label(text)
            if pair := twin_of(ops.name_of(operator))[1]:
                off = [
                    f"sdp_use_{flag}" for kind, flag in _BACK_ENDS.items() if f"{kind}_att" in text
                ]
                flags = {off[0]: False, "sdp_use_math": True} if off else vendor_off
                pairs.setdefault(pair, {}).update(flags)
            else:
                _register(operator, _single(operator, by, device, vendor_off), "BackendSelect")
        except (ImportError, AttributeError, KeyError, RuntimeError):
            os.write(2, f"rdna1fix: this PyTorch has no detour {by} for {text}.\n".encode())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for pair, flags in pairs.items():
            for chooser in map(ops.by_label, _CHOOSERS[pair]):
                detour = _with_flags(functools.partial(ops.call_kernel, chooser, _COMPOSITE), flags)
                _register(chooser, detour, f"Autograd{device.upper()}", "BackendSelect")
