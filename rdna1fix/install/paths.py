"""Name every path that an install touches. They are fixed, so a rollback needs no list of them."""

from pathlib import Path

from rdna1fix import identity
from rdna1fix.identity import DKMS_PACKAGE, VERSION
from rdna1fix.probes.system import install_records

HOME = Path("/usr/lib/rdna1fix")
GUARD = HOME / "boot-guard"
VERIFY_SCRIPT = HOME / "verify"

SOURCES = Path("/usr/src")
PACKAGE = SOURCES / f"{DKMS_PACKAGE}-{VERSION}"
PACKAGE_DRAFT = SOURCES / f".{DKMS_PACKAGE}-draft"

#: Our modprobe rule. It is not in /etc, because dracut leaves /etc out of a generic image.
#: Its name sorts last, so the owner's rules win.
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

#: The kernel hooks of each package system. Each sorts after those of DKMS and the initramfs.
HOOKS_OF = {
    "postinst": [Path(f"/etc/kernel/{kind}postinst.d/zzz-rdna1fix") for kind in ("", "header_")],
    "kernel-install": [Path("/etc/kernel/install.d/99-rdna1fix.install")],
    "pacman": [Path("/etc/pacman.d/hooks/zzz-rdna1fix.hook")],
}
HOOKS = [hook for hooks in HOOKS_OF.values() for hook in hooks]

STATE = Path(install_records.STATE)
JOURNAL = Path(install_records.JOURNAL)
#: The record of the installation (`records.Installation`).
SETUP = Path(install_records.SETUP)
ROLLED_BACK = Path(install_records.ROLLED_BACK)
KERNELS = Path(install_records.KERNELS)
BASELINE = STATE / "baseline.json"
NEW_FOLDERS = STATE / "new-folders.json"
SAVED_IMAGES = STATE / "initramfs"
KEPT_SOURCES = Path("/", identity.KEPT_SOURCES)
SOURCE_DRAFT = KEPT_SOURCES / ".draft"
WORK = STATE / "work"
CACHE = Path("/var/cache/rdna1fix")

THIS_BOOT = Path(install_records.THIS_BOOT)
LOCK = Path("/run/rdna1fix.lock")
