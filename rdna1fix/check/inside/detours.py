"""Route an operator around its kernel, through `torch.library`. The others are not touched.

A detour is registered for the key BackendSelect, which lies just above the device's own kernel. So
that kernel can still be called, in any PyTorch, and `check` sees the detour as the operator.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import threading
import warnings
from typing import Any, Callable, Iterator

import torch

from . import operators as ops
from .operators import Arguments, Operator
from .stand_ins import elsewhere, like_the_original
from .twins import Twin, family_of, run_twin, twin_of

Kernel = Callable[..., Any]

#: The plain operators in which PyTorch chooses a vendor's, by the family of twins.py.
_CHOOSERS = {
    "batch_norm": ["aten.batch_norm"],
    "rnn": [
        f"aten.{k}.{f}" for k in ("lstm", "gru", "rnn_tanh", "rnn_relu") for f in ("input", "data")
    ],
    "attention": ["aten.scaled_dot_product_attention"],
    "ctc_loss": ["aten.ctc_loss.IntList"],
    "grid_sampler": ["aten.grid_sampler"],
}
_CONVOLUTIONS = re.compile(r"aten\.(convolution(_backward)?|(miopen|cudnn)_\w*convolution\w*)")
#: They only move data, so there is no other way to do them.
_MOVES = ("copy_", "_local_scalar_dense")
_BACK_ENDS = {"flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn"}

_libraries: list[Any] = []
_detoured: set[Operator] = set()
_inside = threading.local()
_lock = threading.Lock()
#: For each switch: how many threads hold it, and its value before the first of them.
_holders: dict[str, list[Any]] = {}


def _decompositions() -> Any:
    from torch._decomp import decomposition_table

    return decomposition_table


def choices(operator: Operator, arguments: Arguments, device: str) -> list[str]:
    """Return the detours that an operator can take, the cheapest first."""
    name = ops.name_of(operator)
    if family := family_of(operator):
        return ["other-attention" if family == "attention" else "vendor-off"]
    makes_tensors = ops.has_kernel(operator, "BackendSelect") and operator not in _detoured
    if operator.namespace not in ("aten", "torchvision") or makes_tensors or name in _MOVES:
        return []
    is_half = any(one.dtype in ops.HALF for one in ops.tensors_in(arguments))
    depends_on_bits = name in ops.BY_BITS
    has_twin = twin_of(operator) is not None
    possible = {
        "vendor-off": bool(_CONVOLUTIONS.fullmatch(ops.label(operator))),
        "decomposition": operator in _decompositions(),
        "fp32": is_half and not depends_on_bits,
        "cpu": device == "cuda" and not has_twin,
        "float64": device != "cuda" and not has_twin and not depends_on_bits,
    }
    return [by for by, applies in possible.items() if applies]


def _switch(name: str) -> Any:
    """Return what `_set_NAME` has set. The attention's switches are read by other names."""
    back_end = name.partition("sdp_use_")[2]
    if back_end:
        return getattr(torch._C, f"_get_{back_end}_sdp_enabled")()
    return getattr(torch._C, f"_get_{name}")()


@contextlib.contextmanager
def _switched(flags: dict[str, bool]) -> Iterator[None]:
    """Set some of PyTorch's switches for the length of a block.

    The switches hold for all threads, so the last thread to leave puts each one back.
    """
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


def _own_kernel(operator: Operator, tensors: list[Any]) -> Kernel:
    """Return the kernel that the dispatcher would have taken next."""
    keys = functools.reduce(lambda a, b: a | b, map(torch._C._dispatch_keys, tensors))
    later = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
    return ops.kernel_for(operator, (keys & later).highestPriorityTypeId().name)


def _by_twin(operator: Operator, twin: Twin) -> Kernel:
    """Return the detour for a vendor's convolution that the program calls by its name."""

    def detour(*args: Any, **kwargs: Any) -> Any:
        return run_twin(twin.make(ops.bind(operator, args, kwargs)))[0]

    return detour


def _vendor_off(device: str) -> dict[str, bool]:
    return {"cudnn_enabled" if device == "cuda" else "mkldnn_enabled": False}


def detour_of(operator: Operator, by: str, device: str) -> Kernel:
    """Return the kernel that computes a single operator in another way."""
    own = ops.kernel_for(operator, device.upper())
    twin = twin_of(operator)
    if by == "vendor-off":
        kernel = _by_twin(operator, twin) if twin else own
        around = _with_flags(kernel, _vendor_off(device))
    elif by == "decomposition":
        around = like_the_original(operator, _decompositions()[operator])
    else:
        around = like_the_original(operator, elsewhere(operator, own, by))

    def detour(*args: Any, **kwargs: Any) -> Any:
        tensors = ops.tensors_in([args, kwargs])
        active = _inside.__dict__
        kernel = _own_kernel(operator, tensors)
        is_reference = any(one.dtype == torch.float64 for one in tensors) and device == "cpu"
        if kernel is not own or operator in active or is_reference:
            return kernel(*args, **kwargs)
        active[operator] = True  # a decomposition may lead back to its operator
        try:
            result = around(*args, **kwargs)
        finally:
            del active[operator]
        if result is NotImplemented:
            return own(*args, **kwargs)
        return result

    return detour


def chooser_key(operator: Operator) -> str:
    """Return the dispatch key that splits a composite operator, by its detour if it has one."""
    if operator in _detoured:
        return "BackendSelect"
    return ops.COMPOSITE


def _register(operator: Operator, kernel: Kernel, *keys: str) -> None:
    _libraries.append(torch.library.Library(operator.namespace, "IMPL"))
    _detoured.add(operator)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns that a kernel is replaced
        for key in keys:
            _libraries[-1].impl(operator, kernel, key)


def pass_ctc_lengths_as_lists(device: str) -> None:
    """Have `ctc_loss` do what it does without a dispatch mode, which is to read its lengths.

    Under a mode it keeps them as tensors, and then fails if they are on the CPU, as is usual.
    """
    operator = torch.ops.aten.ctc_loss.Tensor

    def kernel(scores: Any, targets: Any, *rest: Any, **options: Any) -> Any:
        if any(map(ops.is_real, rest[:2])):  # PyTorch will refuse those
            return ops.call_kernel(operator, ops.COMPOSITE, scores, targets, *rest, **options)
        with torch._C._DisableTorchDispatch():
            lengths = [one.flatten().tolist() for one in rest[:2]]
        return torch.ops.aten.ctc_loss.IntList(scores, targets, *lengths, *rest[2:], **options)

    if operator not in _detoured:
        _register(operator, kernel, f"Autograd{device.upper()}", "BackendSelect")


def _flags_against(label: str, device: str) -> dict[str, bool]:
    """Return the switches that keep PyTorch from choosing this vendor's operator."""
    for kind, flag in _BACK_ENDS.items():
        if f"{kind}_att" in label:
            return {f"sdp_use_{flag}": False, "sdp_use_math": True}
    return _vendor_off(device)


def apply(setting: str) -> None:
    """Install the detours of a setting such as `cuda aten.gelu_backward=cpu aten.mm=fp32`."""
    device, *words = setting.split()
    families: dict[str, dict[str, bool]] = {}
    for word in words:
        text, _, by = word.partition("=")
        try:
            if not text.startswith("aten."):  # its library has yet to be imported
                importlib.import_module(text.partition(".")[0])
            operator = ops.by_label(text)
            if family := family_of(operator):
                families.setdefault(family, {}).update(_flags_against(text, device))
            else:
                _register(operator, detour_of(operator, by, device), "BackendSelect")
        except (ImportError, AttributeError, KeyError, RuntimeError):
            os.write(2, f"rdna1fix: this PyTorch has no detour {by} for {text}.\n".encode())
    for family, flags in families.items():
        for chooser in map(ops.by_label, _CHOOSERS[family]):
            detour = _with_flags(functools.partial(ops.call_kernel, chooser, ops.COMPOSITE), flags)
            _register(chooser, detour, f"Autograd{device.upper()}", "BackendSelect")
    if "ctc_loss" in families:
        pass_ctc_lengths_as_lists(device)
