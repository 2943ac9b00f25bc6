"""Collect the facts that the guards need beyond those of a diagnosis. Nothing is changed."""

import os
import shutil
from pathlib import Path

from rdna1fix import debug, runner
from rdna1fix.frozen import frozen
from rdna1fix.install import bootfiles, dkms, initramfs, journal, paths, tools
from rdna1fix.probes.facts import Line
from rdna1fix.probes.system.driver import modprobe_rules
from rdna1fix.probes.system.install_records import MODULES
from rdna1fix.probes.system.kernels import InstalledKernel
from rdna1fix.probes.tree import Tree

_PACKAGE_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/rpm/.rpm.lock")
_PACMAN_LOCK = Path("/var/lib/pacman/db.lck")


@frozen
class Host:
    """The facts about this machine that the guards judge.

    `unsafe_folder` and `unsafe_headers` are paths that root relies on and that a user can write.
    `foreign_package` is true if our DKMS package's folder exists but we did not write it.
    `rule_masks` are files that would hide our modprobe rule, because they have its name.
    """

    is_root: bool
    usr_read_only: bool
    has_systemd: bool
    unsafe_folder: Path | None
    unsafe_headers: Path | None
    state_file_system: str
    python: str | None
    programs: frozenset[str]
    foreign_package: bool
    dkms_status: runner.Result | None
    stock_module: str
    modprobe_rules: tuple[Line, ...]
    rule_masks: tuple[Path, ...]
    other_run: bool
    packages_changing: bool


@frozen
class Images:
    """The facts that decide whether a kernel's initramfs can be rebuilt.

    `places` lists the image and each boot loader's copy of it. An entry has the path, the free
    bytes there, and whether that file system is read-only.
    """

    places: tuple[tuple[Path, int, bool], ...]
    scratch_free: int
    has_generator: bool
    has_boot_loader_hooks: bool


@frozen
class EarlyBoot:
    """The facts that decide whether a passphrase prompt can be shown without amdgpu."""

    cmdline: str
    crypttab: str
    has_luks_disk: bool
    efi: bool
    kernel_config: str


def _packages_changing() -> bool:
    """Return whether a package manager holds its lock."""
    held = Tree().text("/proc/locks") or ""
    for path in _PACKAGE_LOCKS:
        with debug.ignoring(OSError):
            lock = os.stat(path)
            if f"{os.major(lock.st_dev):02x}:{os.minor(lock.st_dev):02x}:{lock.st_ino} " in held:
                return True
    return _PACMAN_LOCK.exists()


def _read_only(path: Path | str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def probe_host(kernel: str, have_lock: bool) -> Host:
    """Collect the facts for the guards. `have_lock` says that this run holds our lock."""
    ours = (paths.HOME, paths.STATE, paths.PACKAGE, paths.RULE, paths.GUARD_UNIT)
    masks = (Path(top, "modprobe.d", paths.RULE.name) for top in ("/etc", "/run"))
    return Host(
        is_root=os.geteuid() == 0,
        usr_read_only=_read_only("/usr"),
        has_systemd=any(Path(top, "systemd/systemd").exists() for top in ("/usr/lib", "/lib")),
        unsafe_folder=next((place for place in ours if not tools.only_root_writes(place)), None),
        unsafe_headers=tools.unsafe_headers(kernel),
        state_file_system=tools.ask("stat", "-f", "-c", "%T", paths.STATE.parent),
        python=bootfiles.system_python(),
        programs=frozenset(filter(tools.find, ("mokutil", "openssl"))),
        foreign_package=paths.PACKAGE.exists() and not dkms.is_our_package(paths.PACKAGE),
        dkms_status=tools.run("dkms", "status", accept=None) if tools.find("dkms") else None,
        stock_module=tools.ask("modinfo", "-k", kernel, "-n", "amdgpu"),
        modprobe_rules=tuple(modprobe_rules(Tree())),
        rule_masks=tuple(tools.present(masks)),
        other_run=not have_lock and journal.is_locked(),
        packages_changing=_packages_changing(),
    )


def probe_images(kernel: InstalledKernel | None) -> Images | None:
    """Collect the facts about a kernel's initramfs, or return None if it has none."""
    if kernel is None or kernel.initramfs is None:
        return None
    image = Path(kernel.initramfs.path)
    every = (image, *initramfs.copies_of(image, kernel.release))
    return Images(
        places=tuple((path, shutil.disk_usage(path).free, _read_only(path)) for path in every),
        scratch_free=shutil.disk_usage(paths.STATE.parent).free,
        has_generator=initramfs.generator_for(image) is not None,
        has_boot_loader_hooks=any(Path("/etc/initramfs/post-update.d").glob("*")),
    )


def probe_early_boot(tree: Tree, kernel: str) -> EarlyBoot:
    """Collect the facts about encrypted disks and the early console."""
    uuids = (tree.word(f"/sys/block/{name}/dm/uuid") or "" for name in tree.names("/sys/block"))
    config = tree.text(f"/boot/config-{kernel}") or tree.text(f"{MODULES}/{kernel}/build/.config")
    return EarlyBoot(
        cmdline=tree.text("/proc/cmdline") or "",
        crypttab=tree.text("/etc/crypttab") or "",
        has_luks_disk=any(uuid.startswith("CRYPT-LUKS") for uuid in uuids),
        efi=tree.exists("/sys/firmware/efi"),
        kernel_config=config or "",
    )
