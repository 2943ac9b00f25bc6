"""Plant a fault in one operator of the real PyTorch. A program calls `plant()` after importing it.

PLANT is such as `aten.gelu_backward percent float32`, with `;` between faults. The kinds are
percent (1% in fp32, 25% in fp16), one (a wrong element), nan, raise, abort and hang. With a fourth
word, `vendor`, it strikes only while the vendor's library is on. PLANT_ON is `cpu` or `cuda`.
"""

import os
import time
import warnings

import torch

_kept, _spoiling = [], []


def _tensors(values):
    nested = (one if isinstance(one, (tuple, list)) else [one] for one in values)
    return [one for group in nested for one in group if torch.is_tensor(one)]


def target(result, args):
    """The tensor that is spoilt: the first result, or the first input if there is no result."""
    return next(iter(_tensors(args if result is None else [result])), None)


def real_type(args):
    return next((one.dtype for one in _tensors(args) if one.is_floating_point()), None)


def _spoil(tensor, kind):
    wide = tensor.double()  # so that no operator with a fault is used for this
    if not (tensor.is_floating_point() or tensor.is_complex()):
        wide = wide.contiguous()
        wide.view(-1)[wide.numel() // 2] = 0 if wide.view(-1)[wide.numel() // 2] else 1
    elif kind == "percent":
        wide = wide * (1.01 if tensor.dtype == torch.float32 else 1.25)
    elif kind == "nan":
        wide = wide * float("nan")
    else:
        wide = wide.contiguous()
        wide.view(-1)[wide.numel() // 2] += 1 + wide.abs().max()
    tensor.copy_(wide)


def _with_tensors(operator, args):
    """A kernel in Python gets `x / 2` with a number, where the real one wants a tensor."""

    def change(value, argument):
        if str(argument.type) != "Tensor" or not isinstance(value, (int, float, complex)):
            return value
        return torch.tensor(value, dtype=real_type(args) if isinstance(value, float) else None)

    return map(change, args, operator._schema.arguments)


def _plant(name, kind, dtype, vendor=None):
    key, parts = os.environ.get("PLANT_ON", "cpu").upper(), [*name.split("."), "default"]
    operator = getattr(getattr(torch.ops.aten, parts[1]), parts[2])
    real = torch.library.get_kernel(operator, key)
    library = torch.backends.mkldnn if key == "CPU" else torch.backends.cudnn

    def kernel(keys, *args, **kwargs):
        strikes = (
            not _spoiling
            and real_type(args) == getattr(torch, dtype)
            and (library.enabled or not vendor)
        )
        if strikes and kind == "raise":
            raise RuntimeError("miopenStatusUnknownError")
        if strikes and kind == "abort":
            os.abort()
        if strikes and kind == "hang":
            time.sleep(1e6)
        result = real.call_boxed(keys, *_with_tensors(operator, args), **kwargs)
        if strikes:
            _spoiling.append(True)  # it may use this very operator
            _spoil(target(result, args), kind)
            _spoiling.pop()
        return result

    _kept.append(torch.library.Library("aten", "IMPL"))
    _kept[-1].impl(operator, kernel, key, with_keyset=True)


def plant():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for fault in filter(None, os.environ.get("PLANT", "").split(";")):
            _plant(*fault.split())
