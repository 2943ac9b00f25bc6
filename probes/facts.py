"""Define the records for a machine's hardware, driver and environment."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from rdna1fix.distros import Family, family_of
from rdna1fix.frozen import frozen

Flavour = Literal["in-tree", "amdgpu-dkms", "rdna1fix"]
OriginKind = Literal["shell", "environment", "systemd", "activation", "app"]
"""The kind of file that sets a variable. We never edit the files of an `app`."""
Platform = Literal["linux", "windows", "macos", "wsl"]
Complaint = Literal["no-avx", "out-of-memory", "wrong-output"]
Access = Literal["ok", "absent", "denied", "blocked"]
"""`denied` by the node's permissions; `blocked` by a container's device rules."""


@frozen
class PciDevice:
    """An AMD GPU on the PCI bus. Sizes are in bytes."""

    slot: str
    device_id: int
    revision: int | None = None
    driver: str | None = None
    render_minor: int | None = None
    vram_total: int | None = None
    vram_used: int | None = None
    vram_visible: int | None = None
    bar_size: int | None = None
    vbios: str | None = None


@frozen
class DeviceNode:
    """A file in /dev, and whether the calling user may read and write it."""

    path: str
    access: Access
    mode: int | None = None
    group: str | None = None
    joined_group: bool = False
    """The user is listed in the node's group, though this login may not have it yet."""


@frozen
class Line:
    """A line of a file. `number` is 0 where the file has only one."""

    path: str
    number: int
    text: str


@frozen
class Driver:
    """The amdgpu driver. `blocks` are the lines that keep it from loading."""

    loaded: bool = False
    version: str | None = None
    dkms_tree: str | None = None
    """AMD's amdgpu-dkms source, if that package is installed."""
    flavour: Flavour = "in-tree"
    blocks: tuple[Line, ...] = ()
    patches: tuple[str, ...] = ()
    """Our patches that are turned on in the running driver."""
    tree_checks_queues: bool | None = None
    """Whether AMD's source checks a queue's sizes; None where there is none to read."""


@frozen
class System:
    """The kernel, the distribution, and the container that they run in."""

    kernel: str | None = None
    distro: str | None = None
    distro_like: tuple[str, ...] = ()
    distro_version: str | None = None
    distro_name: str | None = None
    container: str | None = None
    wsl: bool = False
    immutable: bool = False

    @property
    def family(self) -> Family:
        """The family of distributions that this one belongs to."""
        return family_of(self.distro, *self.distro_like)

    @property
    def is_derivative(self) -> bool:
        """Whether this distribution is built on another, and so has its own version numbers."""
        return (self.distro,) != self.family.ids[:1]


@frozen
class Origin:
    """A place that sets an override. The line holds that assignment alone."""

    variable: str
    value: str
    kind: OriginKind
    line: Line


@frozen
class Environment:
    """The ROCm variables of the shell or process under study, and the places that set them."""

    variables: Mapping[str, str] = field(default_factory=dict)
    origins: tuple[Origin, ...] = ()
    of_process: int | None = None
    programs: tuple[str, ...] = ()
    """The ids of the programs that the process, the app or the compose file is known to be."""


@frozen
class GpuMention:
    """What one place in a pasted text says of a GPU. `shown` is the target that ROCm gave it."""

    printer: str
    """Where the mention comes from: `rocminfo`, `lspci`, `kernel`, `banner`, `target` or `prose`.

    It is `aside` for a card that the writer no longer has, or that is somebody else's.
    """
    line: Line
    name: str | None = None
    shown: str | None = None
    device_id: int | None = None
    slot: str | None = None
    node: int | None = None
    units: int | None = None
    fine_grained: bool | None = None


#: The key in `PastedReport.quotes` of the line that has the kernel's version.
KERNEL_QUOTE = "kernel"


@frozen
class PastedReport:
    """A pasted text that describes a machine.

    `quotes` has the line of the text for each file or variable that a finding may cite.
    """

    name: str
    gpus: tuple[GpuMention, ...] = ()
    quotes: Mapping[str, Line] = field(default_factory=dict)
    programs: tuple[str, ...] = ()
    """The ids of the programs that the text names."""
    stated_platform: Platform | None = None
    """The operating system that the text gives in a field of a form."""
    spoken_platforms: tuple[Platform, ...] = ()
    complaint: Complaint | None = None

    @property
    def has_rocminfo(self) -> bool:
        """Whether the text has rocminfo's output for a GPU."""
        return any(gpu.printer == "rocminfo" for gpu in self.gpus)
