"""The files that root runs from a copy, on the system's Python and its standard library alone."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from rdna1fix import storage
from rdna1fix.resources import PACKAGE

_BASE = ("__init__", "codec", "debug", "errors", "frozen", "identity", "runner", "storage", "text")

#: All the Python that runs at boot: the checks of a patched driver.
AT_BOOT = [
    *_BASE,
    *(
        "checks",
        "cli/__init__",
        "cli/at_boot",
        "trial/__init__",
        "trial/checks",
        "install/__init__",
        "install/records",
    ),
    *("faults/__init__", "faults/crashes", "faults/kernel_log", "faults/matching"),
    "faults/message",
    *("probes/__init__", "probes/installed", "probes/kfd", "probes/running", "probes/tree"),
]
#: What `status`, `verify` and `rollback` add when their owner starts them, and the kernel hook.
ON_REQUEST = [
    *("credentials", "ownership", "faults/endings"),
    *("faults/catalogue", "faults/driver_messages"),
    *("progress", "cli/standalone", "report/__init__", "report/layout", "report/trial"),
    "report/terminal",
    *(
        "diagnosis/__init__",
        "diagnosis/finding",
        "diagnosis/patch_status",
        "install/tester",
        "trial/update",
    ),
    *("trial/verify", "install/dkms", "install/initramfs", "install/journal"),
    *("install/paths", "install/permits", "install/tools", "install/undo"),
    *("builder/__init__", "builder/ctext", "builder/packages", "builder/target"),
    *("probes/environment", "probes/past_tests", "probes/kernels", "probes/secureboot"),
    *("profiles/__init__", "profiles/setups"),
    *("smoke/__init__", "smoke/worker_process", "smoke/marks", "smoke/plan", "smoke/refusals"),
    *("smoke/results", "smoke/supervisor", "smoke/worker", "smoke/workloads"),
    *("probes/rocm_libraries", "smoke/workers", "smoke/rocm_calls", "smoke/rocm_reference"),
    *("smoke/rocm_worker", "smoke/rocm_workloads"),
]
#: What DKMS runs.
BUILDER = [*_BASE, "elf", "builder/*"]


def files(names: Sequence[str]) -> list[Path]:
    return [path for name in names for path in sorted(PACKAGE.glob(f"{name}.*")) if path.is_file()]


def digest(names: Sequence[str]) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files(names)))).hexdigest()[:12]


def copy(names: Sequence[str], folder: Path) -> None:
    """Make `folder` a place to import these from, with nothing left of an earlier copy."""
    copies = {folder / "rdna1fix" / path.relative_to(PACKAGE): path for path in files(names)}
    for place, path in copies.items():
        storage.write_synced(place, path.read_bytes())
    for stale in {*folder.glob("rdna1fix/**/*.*")} - copies.keys():
        stale.unlink()
