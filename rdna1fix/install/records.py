"""Define what `install` stores for `verify`: how to test, and how the stock driver did."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from rdna1fix.frozen import frozen
from rdna1fix.identity import FINE_GRAINED_VRAM
from rdna1fix.storage import Format


@frozen
class Tester:
    """How the Conv2d test is run: by which user, with which software, and on which card.

    The test uses the PyTorch in `python`, or the ROCm libraries in the folder `rocm` if that is
    set.
    """

    user: str
    python: str
    variables: Mapping[str, str] = field(default_factory=dict)
    need: str = "training"
    timeout: float = 180.0
    slot: str | None = None
    """The card's PCI slot."""
    index: int | None = None
    """The card's number in HIP."""
    rocm: str = ""
    refused_runtime: str = ""
    """The fingerprint of those ROCm libraries, if the stock driver would refuse their queues."""


@frozen
class Baseline:
    """The result of the test on the stock driver. It is stored as `froze` until the test ends."""

    result: Literal["passed", "failed", "froze"]
    detail: str = ""
    tester: Tester | None = None
    boot_id: str = ""


@frozen
class Installation:
    """The stored record of an install."""

    tester: Tester
    recipe: str = ""
    """A digest of the release, patches and options, which together decide the module."""
    device_ids: tuple[int, ...] = ()
    patches: Mapping[str, str] = field(default_factory=dict)
    """The user's own patches by file name, in order, for a later install to use again."""
    baseline: Baseline | None = None
    stock_complaints: tuple[str, ...] = ()
    """The warnings that the stock driver also logged. They do not count against the patch."""
    series: tuple[str, ...] = (FINE_GRAINED_VRAM,)
    """The names of our patches. The default is for records from before the second patch."""


INSTALLATION = Format(
    "install-setup", 1, Installation, "Run `rdna1fix rollback`, and install again."
)
BASELINE_FORMAT = Format("stock-baseline", 1, Baseline, "Delete it.")
