"""List and copy the code that root runs. It needs only the system's Python, and no package."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from rdna1fix import storage
from rdna1fix.resources import PACKAGE


def _names(text: str) -> list[str]:
    return text.split()


_BASE = _names("__init__ codec debug errors frozen identity runner storage text")

#: All the Python that runs at boot: the checks of a patched driver.
AT_BOOT = _BASE + _names("""
    checks
    cli/__init__ cli/at_boot
    faults/__init__ faults/crashes faults/kernel_log faults/matching faults/message
    install/__init__ install/records
    probes/__init__ probes/hardware/__init__ probes/hardware/kfd probes/system/__init__
    probes/system/install_records probes/system/process_stat probes/tree
    trial/__init__ trial/checks
""")
#: What `status`, `verify` and `rollback` add when their owner starts them, and the kernel hook.
ON_REQUEST = _names("""
    credentials ownership progress
    builder/__init__ builder/ctext builder/packages builder/target
    cli/standalone
    diagnosis/__init__ diagnosis/finding diagnosis/patch_status
    faults/catalogue faults/driver_messages faults/endings
    install/dkms install/initramfs install/journal install/paths install/permits install/tester
    install/tools install/undo
    probes/logs/__init__ probes/logs/past_tests probes/settings/__init__ probes/settings/variables
    probes/software/__init__ probes/software/rocm_libraries probes/system/kernels
    probes/system/secure_boot
    profiles/__init__ profiles/setups
    report/__init__ report/layout report/terminal report/trial
    smoke/__init__ smoke/marks smoke/plan smoke/refusals smoke/results smoke/rocm_calls
    smoke/rocm_reference smoke/rocm_worker smoke/rocm_workloads smoke/supervisor smoke/worker
    smoke/worker_process smoke/workers smoke/workloads
    trial/update trial/verify
""")
#: What DKMS runs.
BUILDER = _BASE + _names("elf builder/*")


def files(names: Sequence[str]) -> list[Path]:
    """Return the paths of the modules in one of those lists."""
    return [path for name in names for path in sorted(PACKAGE.glob(f"{name}.*")) if path.is_file()]


def digest(names: Sequence[str]) -> str:
    """Return a short text that changes whenever one of these modules changes."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, files(names)))).hexdigest()[:12]


def copy(names: Sequence[str], folder: Path) -> None:
    """Make `folder` a place to import these from, with nothing left of an earlier copy."""
    copies = {folder / "rdna1fix" / path.relative_to(PACKAGE): path for path in files(names)}
    for place, path in copies.items():
        storage.write_synced(place, path.read_bytes())
    for stale in {*folder.glob("rdna1fix/**/*.*")} - copies.keys():
        stale.unlink()
