"""Define the records that say what a file of GPU code holds."""

from typing import Literal

from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode.targets import processor

Role = Literal[
    "torch", "torchvision", "ggml", "rocblas", "tensile", "rocrand", "hipblaslt", "kdb", "other"
]
"""What a file is for. `tensile` is rocBLAS's folder of data; `kdb`, MIOpen's prebuilt kernels."""


@frozen
class Bundles:
    """A count of the bundles that have code for exactly these targets, such as `gfx1010:xnack-`."""

    targets: tuple[str, ...] = ()
    count: int = 1


@frozen
class Library:
    """A file of GPU code, or a folder that counts as one. A wheel's member is `WHEEL/MEMBER`."""

    path: str
    role: Role = "other"
    bundles: tuple[Bundles, ...] = ()
    problem: str | None = None
    """Why it could not be read to its end."""
    note: str | None = None
    named: bool = False
    """The user named this very file."""
    is_folder: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        """The processors that any bundle has code for: sorted, without features."""
        names = {processor(target) for group in self.bundles for target in group.targets}
        return tuple(sorted(names))


@frozen
class GpuFunction:
    """One GPU function, and how many unsafe instructions of each kind it has."""

    name: str
    dot_product: int
    flat_offset: int


@frozen
class Hazards:
    """The unsafe instructions in one library. With a `problem`, only a part was counted."""

    code_objects: int = 0
    dot_product: int = 0
    flat_offset: int = 0
    worst: tuple[GpuFunction, ...] = ()
    problem: str | None = None
