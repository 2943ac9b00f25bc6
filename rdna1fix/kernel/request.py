"""Describe the build that the user asked for."""

from collections.abc import Iterable
from pathlib import Path

from rdna1fix.builder.recipe import Strategy
from rdna1fix.diagnosis.hardware import RDNA1_IDS
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen

#: The RX 5600 XT and the other Navi 10 consumer cards.
DEFAULT_DEVICE_ID = 0x731F


@frozen
class Request:
    """The options of one build, as `build-module` and `install` take them."""

    kernel: str
    source: Path | None = None
    fetch: bool = False
    patches: tuple[Path, ...] = ()
    strategy: Strategy | None = None
    device_ids: tuple[int, ...] = (DEFAULT_DEVICE_ID,)
    debug_info: bool = False
    stock: Path | None = None
    """The distribution's module, where it is not installed in its usual place."""
    cache: Path | None = None
    """Where sources are unpacked and fetched to, if not the user's cache."""
    only: tuple[str, ...] = ()
    """The patches of ours to build; if none is named, all that fit the source."""

    def arguments(self) -> list[str]:
        """Return the command-line options that ask for this build."""
        pairs: list[tuple[str, object]] = [("--kernel", self.kernel), ("--source", self.source)]
        pairs += [("--only", name) for name in self.only]
        pairs += [("--patch", path) for path in self.patches]
        pairs += [("--device-id", hex(n)) for n in self.device_ids if n != DEFAULT_DEVICE_ID]
        pairs += [("--strategy", self.strategy), ("--stock", self.stock)]
        words = []
        for option, value in pairs:
            if value:
                words += [option, str(value)]
        if self.fetch:
            words.append("--fetch-source")
        if self.debug_info:
            words.append("--debug-info")
        return words


def device_ids(others: Iterable[int]) -> tuple[int, ...]:
    """Return the default PCI id and the others, sorted. Each must belong to an RDNA1 card."""
    chosen = {DEFAULT_DEVICE_ID, *others}
    if foreign := sorted(chosen - RDNA1_IDS):
        raise BadInput(
            f"{foreign[0]:#06x} is not the PCI id of an RDNA1 card.",
            f"The RDNA1 ids are {', '.join(f'{known:#06x}' for known in sorted(RDNA1_IDS))}.",
        )
    return tuple(sorted(chosen))
