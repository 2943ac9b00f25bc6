"""Define the saved profile, which is a set-up that passed the test, and check it on loading."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rdna1fix import debug, storage, text
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import PciDevice
from rdna1fix.probes.hardware.pci import probe_pci
from rdna1fix.probes.python.executables import packages_of, prefix_of
from rdna1fix.probes.python.packages import Torch
from rdna1fix.probes.software.rocm_libraries import fingerprint
from rdna1fix.probes.system.install_records import RELEASE_FILE, RUNNING_VERSION
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.setups import Setup

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
NEEDS = ("inference", "training", "fp16")
_REMEDY = "Repair it, or forget it with `rdna1fix fallback --reset`."


@frozen
class TestedOn:
    """The card, kernel and software on which a profile passed its test."""

    card: str = "none"
    kernel: str = "unknown"
    torch: str = "not found"
    rocm: str = ""
    """The fingerprint of the ROCm libraries, where those were tested in place of PyTorch."""


@frozen
class Profile:
    """A saved set-up that passed the test. The names of its fields are keys of a stored file.

    `route` is the id of the route that it came from. `summary` is the test's summary.
    """

    setup: Setup
    route: str = ""
    need: str = "training"
    summary: str = ""
    proven: str = ""
    """The date of the test. It is empty if only a self-test ran."""
    ground: TestedOn = TestedOn()
    """What it was tested on."""
    project: str = ""
    """The folder that it is for. The default profile has none."""
    replaces: str = ""
    """The Python that failed."""
    start: str = ""
    """The line that starts the owner's program under it."""
    torch_from: tuple[str, ...] = ()
    """pip's arguments for its PyTorch, if we installed that."""
    fp32: bool = False
    """Its app has to be kept from fp16."""
    detours_for: str = ""
    """The PyTorch for which its detours were found."""
    link: str = ""
    """The folder with the settings of its environment's link, if it has one."""
    app: str = ""
    compared: str = ""
    """How much of the owner's program was compared. Empty if only the smoke test ran."""
    former_folders: tuple[str, ...] = ()
    """Where its project was before it was moved. The journal of edits may name those."""
    project_inode: int = 0
    """It tells the project's folder from a new one of the same name."""

    @property
    def whose(self) -> str:
        """Return a name for the profile's project, for use in a sentence."""
        return self.project or "your default profile"


PROFILE = storage.Format("profile", 1, Profile, _REMEDY)


def _card(device: PciDevice) -> str:
    revision = "" if device.revision is None else f" rev {device.revision:02x}"
    memory = f" with {text.size(device.vram_total)}" if device.vram_total else ""
    return f"{device.device_id:#06x}{revision}{memory} at {device.slot}"


def tested_on(
    gpus: Sequence[PciDevice], kernel: str | None, driver: str | None, torch: Torch | None
) -> TestedOn:
    """Describe the cards, the kernel and PyTorch.

    Every AMD GPU is listed, because a new one can shift the numbers by which the card is chosen.
    """
    kernel = kernel or TestedOn.kernel
    if driver:
        kernel += f" with amdgpu {driver}"
    return TestedOn(
        card=" and ".join(map(_card, gpus)) or TestedOn.card,
        kernel=kernel,
        torch=torch.version if torch else TestedOn.torch,
    )


def _is_passable(value: str) -> bool:
    try:
        return b"\0" not in os.fsencode(value)
    except UnicodeError:
        debug.swallowed()
        return False


def _faults(profile: Profile) -> Iterator[str]:
    """Yield each value in an edited profile that no shell or process could take."""
    setup = profile.setup
    if profile.need not in NEEDS:
        yield "need should be one of " + ", ".join(NEEDS)
    for name in (*setup.variables, *setup.unset):
        if not VARIABLE_NAME.fullmatch(name):
            yield f"{name!r} is not a variable's name"
    for name, value in {**setup.variables, "python": setup.python}.items():
        if not _is_passable(value):
            yield f"{name} holds a character that no program can be given"
    if not os.path.isabs(setup.python):
        yield "python should be a full path"


def read_profile(path: Path) -> Profile:
    """Read a profile's file. Raise `BadInput` if it cannot be used."""
    profile = PROFILE.load(path)
    if fault := next(_faults(profile), None):
        raise BadInput(f"Cannot use the profile {path}: {fault}.", _REMEDY)
    return profile


def serves(profile: Profile, python: str | None) -> bool:
    """Return whether the profile is for this Python's environment."""
    own = map(prefix_of, filter(None, (profile.setup.python, profile.replaces)))
    return python is not None and prefix_of(python) in own


def drift(profile: Profile, env: Mapping[str, str]) -> list[str]:
    """Return a warning for each thing that has changed since the profile was tested."""
    tree, setup, then = Tree(), profile.setup, profile.ground
    torch = None
    if shutil.which(setup.python):
        torch = packages_of(setup.python, setup.environment(env)).torch()
    gpus = probe_pci(tree, by_udev=False)
    now = tested_on(gpus, tree.word(RELEASE_FILE), tree.word(RUNNING_VERSION), torch)
    parts = [("The card", then.card, now.card), ("The kernel", then.kernel, now.kernel)]
    if setup.rocm:
        parts.append((f"ROCm in {setup.rocm}", then.rocm, fingerprint(setup.rocm)))
    else:
        parts.append(("PyTorch", then.torch, now.torch))
    warnings = []
    if profile.detours_for and profile.detours_for != now.torch:
        warnings.append(
            f"The detours are out of date. They were found for PyTorch {profile.detours_for}. "
            "Find new ones with `rdna1fix check --repair -- COMMAND`."
        )
    for part, old, new in parts:
        if old != new:
            warnings.append(
                f"{part} has changed since the profile was proven: it was {old}, and is now {new}."
            )
    return warnings
