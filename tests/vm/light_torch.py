"""A stand-in for PyTorch that computes nothing, since the real one takes minutes under emulation.

The real worker and supervisor run on it. It notes who ran it in ~/runs, and if ~/fault says
`wrong` or `freeze`, its Conv2d does that. `gemm` is wrong unless MIOpen's GEMM is off.
"""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from . import version

__version__ = version.__version__

_HOME = Path(__file__).parents[5]
_FAULT = (_HOME / "fault").read_text().strip() if (_HOME / "fault").exists() else ""
_state = SimpleNamespace(wrong=False)


class _Anything:
    """Every tensor, function and namespace."""

    shape, type = (1,), "cuda"

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _same(self, *arguments, **options):
        return self

    __call__ = __getitem__ = __invert__ = __enter__ = __le__ = __ne__ = _same
    __add__ = __sub__ = __mul__ = __rmul__ = __truediv__ = __matmul__ = _same

    def __exit__(self, *details):
        return False

    def __iter__(self):
        return iter([self])

    def __int__(self):
        return 1

    def item(self):
        return 0.5

    def numel(self):
        return 1

    def tolist(self):
        return [0]

    def any(self):
        return _state.wrong


def _conv2d(*arguments, **options):
    if _FAULT == "freeze":
        (_HOME / "frozen").touch()
        time.sleep(3600)
    _state.wrong = _FAULT == "wrong" or (
        _FAULT == "gemm" and os.environ.get("MIOPEN_DEBUG_CONV_GEMM") != "0"
    )
    return _ANYTHING


def _card(index):
    place = dict(pci_domain_id=0, pci_bus_id=3, pci_device_id=0)
    return SimpleNamespace(name="AMD Radeon RX 5600 XT", gcnArchName="gfx1010", **place)


def __getattr__(name):
    return getattr(_ANYTHING, name)


_ANYTHING, cuda, _functional = _Anything(), _Anything(), _Anything()
cuda.device_count = lambda: 1
cuda.get_device_properties = _card
cuda.mem_get_info = lambda index: (4 << 30, 6 << 30)
_functional.conv2d = _conv2d
_functional.__spec__ = None
sys.modules["torch.nn.functional"] = _functional

with (_HOME / "runs").open("a") as runs:
    runs.write(f"{os.getuid()} {os.environ.get('HSA_OVERRIDE_GFX_VERSION')}\n")
