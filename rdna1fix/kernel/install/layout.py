"""Every place that an install touches. The names are fixed, so undoing needs no record of them."""

from pathlib import Path

from rdna1fix.identity import DKMS_PACKAGE, VERSION
from rdna1fix.probes import trial

#: Root's programs are looked for here, never on the caller's PATH.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

HOME = Path("/usr/lib/rdna1fix")
LIBRARY = HOME / "python"
GUARD = HOME / "boot-guard"
VERIFY_SCRIPT = HOME / "verify"

SOURCES = Path("/usr/src")
PACKAGE = SOURCES / f"{DKMS_PACKAGE}-{VERSION}"
PACKAGE_DRAFT = SOURCES / f".{DKMS_PACKAGE}-draft"

#: Not in /etc, which dracut leaves out of a generic image. It sorts last, so the owner's rules win.
RULE = Path("/lib/modprobe.d/zz-rdna1fix.conf")

_SYSTEMD = Path("/etc/systemd/system")
HOLD_UNIT = _SYSTEMD / "rdna1fix-hold.service"
GUARD_UNIT = _SYSTEMD / "rdna1fix-guard.service"
CHECK_UNIT = _SYSTEMD / "rdna1fix-check.service"
UNITS = (HOLD_UNIT, GUARD_UNIT, CHECK_UNIT)
#: The links that enable units, and their targets.
WANTS = {
    _SYSTEMD / "sysinit.target.wants" / GUARD_UNIT.name: GUARD_UNIT,
    _SYSTEMD / "multi-user.target.wants" / CHECK_UNIT.name: CHECK_UNIT,
}

# Each sorts after the hooks of DKMS and of the initramfs.
DEBIAN_HOOKS = (
    Path("/etc/kernel/postinst.d/zzz-rdna1fix"),
    Path("/etc/kernel/header_postinst.d/zzz-rdna1fix"),
)
KERNEL_INSTALL_HOOK = Path("/etc/kernel/install.d/99-rdna1fix.install")
PACMAN_HOOK = Path("/etc/pacman.d/hooks/zzz-rdna1fix.hook")
HOOKS = (*DEBIAN_HOOKS, KERNEL_INSTALL_HOOK, PACMAN_HOOK)

STATE = Path(trial.STATE)
JOURNAL = Path(trial.JOURNAL)
SETUP = Path(trial.SETUP)
ROLLED_BACK = Path(trial.ROLLED_BACK)
KERNELS = Path(trial.KERNELS)
BASELINE = STATE / "baseline.json"
NEW_FOLDERS = STATE / "new-folders.json"
SAVED_IMAGES = STATE / "initramfs"
KEPT_SOURCES = STATE / "sources"
SOURCE_DRAFT = KEPT_SOURCES / ".draft"
WORK = STATE / "work"
CACHE = Path("/var/cache/rdna1fix")

THIS_BOOT = Path(trial.THIS_BOOT)
LOCK = Path("/run/rdna1fix.lock")
