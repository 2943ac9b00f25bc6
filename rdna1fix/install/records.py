"""What `install` writes down for `verify`: how to test, and what the stock driver did."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from rdna1fix.frozen import frozen
from rdna1fix.identity import FINE_GRAINED_VRAM
from rdna1fix.storage import Format


@frozen
class Tester:
    """Who runs the Conv2d test, on which card, and with PyTorch or the libraries in `rocm`."""

    user: str
    python: str
    variables: Mapping[str, str] = field(default_factory=dict)
    need: str = "training"
    timeout: float = 180.0
    slot: str | None = None
    index: int | None = None
    rocm: str = ""
    refused_runtime: str = ""  # their fingerprint, if the stock driver would refuse their queues


@frozen
class Baseline:
    """The test on the stock driver. It is stored as `froze` until the test has ended."""

    result: Literal["passed", "failed", "froze"]
    detail: str = ""
    tester: Tester | None = None
    boot_id: str = ""


@frozen
class Installation:
    tester: Tester
    recipe: str = ""
    """A digest of the release, patches and options, which together decide the module."""
    device_ids: tuple[int, ...] = ()
    patches: Mapping[str, str] = field(default_factory=dict)
    """The user's own patches by file name, in order, for a later install to use again."""
    baseline: Baseline | None = None
    stock_complaints: tuple[str, ...] = ()
    """What the kernel's log held against the stock driver too, which is no fault of the patch."""
    series: tuple[str, ...] = (FINE_GRAINED_VRAM,)
    """Our patches. A record that names none is from when the series had only this one."""


INSTALLATION = Format(
    "install-setup", 1, Installation, "Run `rdna1fix rollback`, and install again."
)
BASELINE_FORMAT = Format("stock-baseline", 1, Baseline, "Delete it.")
