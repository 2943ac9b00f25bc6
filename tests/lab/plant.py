"""Plant a fault in one operator of the real PyTorch. A program calls `plant()` after importing it.

PLANT is such as `aten.gelu_backward percent float32`, with `;` between faults. The kinds are
percent (1% in fp32, 25% in fp16), one (a wrong element), nan, raise, abort and hang. With a fourth
word, `vendor`, it strikes only while the vendor's library is on. PLANT_ON is `cpu` or `cuda`.
"""

import os
import time
import warnings

import torch

_kept = []


def _spoil(result, kind):
    tensor = next(
        one
        for one in (result if isinstance(result, (tuple, list)) else [result])
        if one is not None
    )
    wide = tensor.double()  # so that no operator with a fault is used for this
    if kind == "percent":
        wide = wide * (1.01 if tensor.dtype == torch.float32 else 1.25)
    elif kind == "nan":
        wide = wide * float("nan")
    else:
        wide = wide.contiguous()
        wide.view(-1)[wide.numel() // 2] += 1 + wide.abs().max()
    tensor.copy_(wide)


def _plant(name, kind, dtype, vendor=None):
    key, parts = os.environ.get("PLANT_ON", "cpu").upper(), [*name.split("."), "default"]
    operator = getattr(getattr(torch.ops.aten, parts[1]), parts[2])
    real = torch.library.get_kernel(operator, key)
    library = torch.backends.mkldnn if key == "CPU" else torch.backends.cudnn

    def kernel(keys, *args, **kwargs):
        reals = [one.dtype for one in args if torch.is_tensor(one) and one.is_floating_point()]
        strikes = reals[:1] == [getattr(torch, dtype)] and (library.enabled or not vendor)
        if strikes and kind == "raise":
            raise RuntimeError("miopenStatusUnknownError")
        if strikes and kind == "abort":
            os.abort()
        if strikes and kind == "hang":
            time.sleep(1e6)
        result = real.call_boxed(keys, *args, **kwargs)
        if strikes:
            _spoil(result, kind)
        return result

    _kept.append(torch.library.Library("aten", "IMPL"))
    _kept[-1].impl(operator, kernel, key, with_keyset=True)


def plant():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for fault in filter(None, os.environ.get("PLANT", "").split(";")):
            _plant(*fault.split())
