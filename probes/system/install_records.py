"""Read the records that `install`, the boot guard and `verify` have written.

docs/install.md has the layout. The boot guard is a shell script, so its records are small files of
words. The other records are JSON.
"""

from typing import TypeVar

from rdna1fix.checks import Check
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.identity import MODULE_FILE, MODULE_VERSION_MARK, PATCH_PARAMETERS, SYSTEM_STATE
from rdna1fix.probes.system.process_stat import read_stat
from rdna1fix.probes.tree import Tree, unsigned
from rdna1fix.storage import Format

T = TypeVar("T")

STATE = f"/{SYSTEM_STATE}"
KERNELS = f"{STATE}/kernels"
JOURNAL = f"{STATE}/journal.json"
SETUP = f"{STATE}/setup.json"
ROLLED_BACK = f"{STATE}/rolled-back.json"
RELEASE_FILE = "/proc/sys/kernel/osrelease"
THIS_BOOT = "/run/rdna1fix"

RUNNING_VERSION = "/sys/module/amdgpu/version"
MODULE = "/sys/module/amdgpu"
MODULES = "/lib/modules"
DKMS_TREE = "/var/lib/dkms"
#: Where the distributions' DKMS puts modules, below a kernel's folder.
DESTINATIONS = ("updates/dkms", "updates", "extra")

#: A kept patch that ends this many boots in a row uncleanly is not loaded again.
MAX_STRIKES = 2

_REMEDY = "`rdna1fix rollback` does not need it, and removes it."


@frozen
class Journal:
    """A change that has begun and not ended. Each step is listed before it is taken."""

    action: str = "install"
    steps: tuple[str, ...] = ()
    reason: str = ""
    pid: int = 0
    process: str = ""
    """Tells that process from a later one with its number: see `process_identity`."""
    kernel: str = ""
    """Set if the change only adds to a finished install, for this kernel. Only that is undone."""


@frozen
class RolledBack:
    """Why and when the last install was undone."""

    reason: str = ""
    time: str = ""


@frozen
class CheckRecord:
    """The checks of the last boot that ran the patched module."""

    boot_id: str = ""
    checks: tuple[Check, ...] = ()


@frozen
class NotBuilt:
    """Why a kernel has no patched module, and whether fetching its source may repair that."""

    reason: str = ""
    fetch_source: bool = False


JOURNAL_FORMAT = Format("install-journal", 1, Journal, _REMEDY)
ROLLED_BACK_FORMAT = Format("rollback-record", 1, RolledBack, _REMEDY)
CHECKS_FORMAT = Format("boot-checks", 1, CheckRecord, _REMEDY)
NOT_BUILT_FORMAT = Format("skipped-build", 1, NotBuilt, _REMEDY)


@frozen
class Load:
    """The last load of our module: `loading`, then `failed` or `running`, and at last `closed`."""

    stage: str = ""
    this_boot: bool = False
    strikes: int = 0
    error: str = ""


@frozen
class KernelTrial:
    """The state of our module on one kernel.

    If it is `armed`, the next boot tries the module once. If it is `kept`, every boot loads it.
    """

    release: str
    armed: bool = False
    armed_this_boot: bool = False
    kept: bool = False
    testing: bool = False
    """The Conv2d test began and gave no verdict."""
    attempt: Load | None = None
    checks: tuple[Check, ...] = ()
    not_built: NotBuilt | None = None


@frozen
class InstallState:
    """The state of our install, on all kernels."""

    installed: bool = False
    journal: Journal | None = None
    busy: bool = False
    """The journal's process still runs."""
    kernels: tuple[KernelTrial, ...] = ()
    stock_because: str | None = None
    """The boot guard's word for why it did not load our module in this boot."""
    rolled_back: RolledBack | None = None

    def of(self, release: str | None) -> KernelTrial | None:
        """Return the state for this kernel release, or None if there is none."""
        return next((trial for trial in self.kernels if trial.release == release), None)


def read_record(tree: Tree, path: str, kind: Format[T]) -> T | None:
    """Read a JSON record. Return None if it is absent or damaged."""
    content = tree.data(path)
    if content is None:
        return None
    try:
        return kind.loads(content, path)
    except BadInput as error:
        tree.note(path, "unparsable", error.message)
        return None


def process_identity(tree: Tree, pid: int) -> str:
    """Return the boot id and the start time of a live process, or "" if it has ended."""
    stat = read_stat(tree, pid)
    if stat and stat.is_alive:
        return f"{boot_id(tree)}/{stat.start}"
    return ""


def _load(content: str | None, boot_id: str | None) -> Load | None:
    if content is None:
        return None
    head, _, error = content.partition("\n")
    words = [*head.split(), "", "", ""]  # A crash may have cut the line short.
    boot, stage, strikes = words[:3]
    count = unsigned(strikes)
    if count is None:
        count = MAX_STRIKES
    return Load(stage, boot == boot_id, count, error.strip())


def _trial(tree: Tree, release: str, boot_id: str | None) -> KernelTrial:
    folder = f"{KERNELS}/{release}"
    token = tree.word(f"{folder}/token")
    checks = read_record(tree, f"{folder}/checks.json", CHECKS_FORMAT)
    return KernelTrial(
        release=release,
        armed=token is not None,
        armed_this_boot=token is not None and token == boot_id,
        kept=tree.exists(f"{folder}/kept"),
        testing=tree.exists(f"{folder}/testing"),
        attempt=_load(tree.text(f"{folder}/attempt"), boot_id),
        checks=checks.checks if checks else (),
        not_built=read_record(tree, f"{folder}/not-built.json", NOT_BUILT_FORMAT),
    )


def probe_install(tree: Tree) -> InstallState:
    """Read the state of our install.

    A journal that cannot be read still counts as an unfinished change.
    """
    if not tree.exists(STATE):
        return InstallState()
    journal = read_record(tree, JOURNAL, JOURNAL_FORMAT)
    if journal is None and tree.exists(JOURNAL):
        journal = Journal()
    busy = False
    if journal and journal.process:
        busy = process_identity(tree, journal.pid) == journal.process
    return InstallState(
        installed=tree.exists(SETUP),
        journal=journal,
        busy=busy,
        kernels=tuple(_trial(tree, release, boot_id(tree)) for release in tree.names(KERNELS)),
        stock_because=tree.word(f"{THIS_BOOT}/stock"),
        rolled_back=read_record(tree, ROLLED_BACK, ROLLED_BACK_FORMAT),
    )


def our_files(tree: Tree) -> tuple[str, ...]:
    """Return the paths of our module for every kernel, also for kernels that were removed."""
    return tuple(
        f"{MODULES}/{release}/{place}/{name}"
        for release in tree.names(MODULES)
        for place in DESTINATIONS
        for name in tree.names(f"{MODULES}/{release}/{place}")
        if name.startswith(f"{MODULE_FILE}.ko")
    )


def running_patches(tree: Tree) -> dict[str, bool]:
    """Return each of our patches that the running driver has, and whether it is turned on."""
    values = {name: tree.word(f"{MODULE}/parameters/{p}") for name, p in PATCH_PARAMETERS.items()}
    return {name: value in ("Y", "1") for name, value in values.items() if value}


def ours_running(tree: Tree) -> bool:
    """Return whether the loaded amdgpu module is ours."""
    return MODULE_VERSION_MARK in (tree.word(RUNNING_VERSION) or "")


def boot_id(tree: Tree) -> str:
    """Return the kernel's id for this boot, or "" if it gives none."""
    return tree.word("/proc/sys/kernel/random/boot_id") or ""
