"""Read all that decides which amdgpu module a boot loads: DKMS, our install, keys and /boot."""

from dataclasses import field

from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import System
from rdna1fix.probes.system.dkms import DkmsEntry, FailedBuild, probe_dkms, probe_failed_builds
from rdna1fix.probes.system.install_records import (
    MODULES,
    InstallState,
    our_files,
    ours_running,
    probe_install,
)
from rdna1fix.probes.system.kernels import InstalledKernel, probe_kernels
from rdna1fix.probes.system.secure_boot import SecureBoot, probe_secure_boot
from rdna1fix.probes.tree import Tree


@frozen
class ModuleState:
    """The amdgpu modules on disk, and what decides which of them is loaded.

    `our_files` are the patched modules. `ours_running` says that one of them is loaded.
    """

    dkms: tuple[DkmsEntry, ...] = ()
    failed_builds: tuple[FailedBuild, ...] = ()
    kernels: tuple[InstalledKernel, ...] = ()
    headers: tuple[str, ...] = ()
    """The releases whose headers are installed."""
    secure_boot: SecureBoot = field(default_factory=SecureBoot)
    install: InstallState = field(default_factory=InstallState)
    our_files: tuple[str, ...] = ()
    ours_running: bool = False

    def kernel(self, release: str | None) -> InstalledKernel | None:
        """Return the installed kernel of this release, or None."""
        return next((kernel for kernel in self.kernels if kernel.release == release), None)


def probe_modules(tree: Tree, system: System) -> ModuleState:
    """Read the state of DKMS, the kernels, Secure Boot and our install."""
    return ModuleState(
        dkms=probe_dkms(tree),
        failed_builds=probe_failed_builds(tree),
        kernels=probe_kernels(tree),
        headers=tuple(k for k in tree.names(MODULES) if tree.exists(f"{MODULES}/{k}/build")),
        secure_boot=probe_secure_boot(tree, system.family.signing_files),
        install=probe_install(tree),
        our_files=our_files(tree),
        ours_running=ours_running(tree),
    )
