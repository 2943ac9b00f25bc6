"""Write the small files that tell the boot guard whether a kernel may load our module.

Each kernel has a folder of them. `token` allows one trial boot. `kept` allows every boot, after the
patch has passed. `testing` forbids a boot while the test runs. `fingerprint` has the hashes of the
two modules that the permission is for.
"""

from pathlib import Path

from rdna1fix import storage
from rdna1fix.errors import Failed
from rdna1fix.install import paths, tools
from rdna1fix.probes.system.install_records import NOT_BUILT_FORMAT, NotBuilt, boot_id
from rdna1fix.probes.tree import Tree


def file(kernel: str, name: str) -> Path:
    """Return the path of one of a kernel's files."""
    return paths.KERNELS / kernel / name


def _fingerprint(kernel: str) -> str:
    return tools.ask("sh", paths.GUARD, "fingerprint", kernel)


def is_intact(kernel: str) -> bool:
    """Return whether the stock module and ours are unchanged since the trial was granted."""
    bound = Tree().word(str(file(kernel, "fingerprint")))
    return bool(bound) and bound == _fingerprint(kernel)


def revoke(kernel: str) -> None:
    """Make the kernel boot its stock driver, and delete the records of its trial."""
    for name in ("token", "kept"):
        tools.remove(file(kernel, name))
    tools.remove(paths.KERNELS / kernel)


def grant(kernel: str) -> None:
    """Allow one boot with the module that is installed now. The token comes last."""
    fingerprint = _fingerprint(kernel)
    if not fingerprint:
        raise Failed(f"The boot guard cannot read the two modules of {kernel}.")
    revoke(kernel)
    storage.write_synced(file(kernel, "fingerprint"), f"{fingerprint}\n")
    storage.write_synced(file(kernel, "token"), f"{boot_id(Tree())}\n")


def decline(kernel: str, why: NotBuilt) -> None:
    """Record why a kernel has no patched module, for `status` to show."""
    NOT_BUILT_FORMAT.save(file(kernel, "not-built.json"), why)
