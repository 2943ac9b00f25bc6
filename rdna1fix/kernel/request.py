"""What the user asked to be built."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rdna1fix.diagnosis.hardware import RDNA1_IDS
from rdna1fix.dkms_templates.builder.recipe import Strategy
from rdna1fix.errors import BadInput

#: The RX 5600 XT and the other Navi 10 consumer cards.
DEFAULT_DEVICE_ID = 0x731F


@dataclass(frozen=True)
class Request:
    """A kernel, where its source comes from, and what to patch it with."""

    kernel: str
    source: Path | None = None
    fetch: bool = False
    patches: tuple[Path, ...] = ()
    strategy: Strategy = "auto"
    device_ids: tuple[int, ...] = (DEFAULT_DEVICE_ID,)
    debug_info: bool = False
    stock: Path | None = None
    """The distribution's module, where it is not installed in its usual place."""
    cache: Path | None = None
    """Where sources are unpacked and fetched to, if not the user's cache."""


def device_ids(others: Iterable[int]) -> tuple[int, ...]:
    """The default id and these, which must be RDNA1's."""
    chosen = {DEFAULT_DEVICE_ID, *others}
    if foreign := sorted(chosen - RDNA1_IDS):
        raise BadInput(
            f"{foreign[0]:#06x} is not the PCI id of an RDNA1 card.",
            f"These are: {', '.join(f'{known:#06x}' for known in sorted(RDNA1_IDS))}.",
        )
    return tuple(sorted(chosen))
