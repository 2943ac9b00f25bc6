"""The guards that concern the next boot: its initramfs, its signing keys and its prompt."""

import os
import re
import shlex
import shutil
from pathlib import Path

from rdna1fix.diagnosis.rules.driver import rebuild_initramfs
from rdna1fix.kernel.install import initramfs, layout, tools
from rdna1fix.kernel.install.guards import Guard, install_package
from rdna1fix.probes.facts import System
from rdna1fix.probes.kernels import InstalledKernel, release_order
from rdna1fix.probes.secureboot import SecureBoot
from rdna1fix.probes.tree import Tree
from rdna1fix.text import size

_SCRATCH_IMAGES = 6  # the saved image, the new one, and the new one unpacked
_NO_FRAMEBUFFER = re.compile(
    r"video=(efifb|simplefb):off|initcall_blacklist=\S*(sysfb_init|simpledrm|efifb)\S*"
)
_SERIAL_CONSOLE = re.compile(r"console=(ttyS|ttyUSB|hvc)\d")
_EFI_DRIVERS = ("FB_EFI", "DRM_SIMPLEDRM", "FB_SIMPLE", "DRM_EFIDRM")


def _out_of_reach(text: str, system: System | None) -> Guard:
    remedy = (
        "If the image that boots loads amdgpu, there is no trial until you rebuild it. Do that "
        "after the install, and again after a rollback."
    )
    return Guard("boot-space", None, text, remedy, (rebuild_initramfs(system),) if system else ())


def _no_room(path: Path, free: int, needed: int) -> Guard | None:
    if not initramfs.is_writable(path):
        return Guard("boot-space", False, f"{path.parent} is read-only.", "Mount it for writing.")
    if free < needed:
        text = f"{path.parent} has {size(free)} free, and a new initramfs needs {size(needed)}."
        remedy = "Remove kernels that you no longer boot, through the package manager."
        return Guard("boot-space", False, text, remedy)
    return None


def boot_space(kernel: InstalledKernel | None, system: System | None = None) -> Guard:
    """The initramfs can be rebuilt, and the new one fits beside the old and beside each copy."""
    if kernel is None or (image := kernel.initramfs) is None:
        return _out_of_reach("Found no initramfs to rebuild; it may be a unified image.", system)
    path = Path(image.path)
    copies = initramfs.copies_of(path, kernel.release)
    for place, free in ((path, image.free), *((c, shutil.disk_usage(c).free) for c in copies)):
        if refusal := _no_room(place, free, image.needed):
            return refusal
    if shutil.disk_usage(layout.STATE.parent).free < (scratch := image.size * _SCRATCH_IMAGES):
        text = f"{layout.STATE.parent} needs {size(scratch)} free to rebuild the initramfs."
        return Guard("boot-space", False, text, "Free some space there.")
    if not initramfs.generator_for(path):
        text = f"None of initramfs-tools, dracut and mkinitcpio is there to rebuild {path}."
        return Guard("boot-space", False, text, "Install the one that your distribution uses.")
    if not copies and initramfs.has_boot_loader_hooks():
        return _out_of_reach(f"The boot loader may use an image that it makes from {path}.", system)
    return Guard("boot-space", True, f"{path.parent} has room for a new initramfs.")


def _make_key(signing: SecureBoot, system: System) -> str:
    if system.is_like("ubuntu") and "shim-signed" in signing.key:
        return "sudo update-secureboot-policy --new-key"
    start = "sudo openssl req -new -x509 -nodes -days 36500 -newkey rsa:2048 -outform DER"
    files = ["-keyout", signing.key, "-out", signing.certificate]
    return f"{start} -subj '/CN=DKMS module signing key' {shlex.join(files)}"


def secure_boot(signing: SecureBoot, system: System) -> Guard:
    """The kernel will accept what DKMS signs."""
    if not signing.enforced:
        return Guard("secure-boot", True, "Secure Boot is off, or asks for no signed modules.")
    if signing.enrolled:
        return Guard("secure-boot", True, "Secure Boot is on, and DKMS's key is enrolled.")
    if signing.enrolled is None:
        return Guard("secure-boot", None, "Secure Boot is on; only root can see which keys it has.")
    programs = ("mokutil", *(() if signing.has_certificate else ("openssl",)))
    commands = (
        *(line for p in programs if not tools.find(p) for line in install_package(system, p)),
        *(() if signing.has_certificate else (_make_key(signing, system),)),
        shlex.join(["sudo", "mokutil", "--import", signing.certificate]),
    )
    remedy = (
        "Run the commands below and choose a password for one use. Reboot; on the blue screen "
        "press a key, choose Enroll MOK, Continue and Yes, and type the password (the layout is "
        "US). Then install again."
    )
    text = "Secure Boot is on, and DKMS's signing key is not enrolled."
    return Guard("secure-boot", False, text, remedy, commands)


def _encrypted(tree: Tree, cmdline: str) -> bool:
    uuids = (tree.word(f"/sys/block/{name}/dm/uuid") or "" for name in tree.names("/sys/block"))
    listed = (line.split() for line in (tree.text("/etc/crypttab") or "").splitlines())
    return (
        any(uuid.startswith("CRYPT-LUKS") for uuid in uuids)
        or any(
            words and words[0][0] != "#" and words[2:3] in ([], ["none"], ["-"]) for words in listed
        )
        or bool(re.search(r"\b(rd\.luks\.(uuid|name)|cryptdevice)=", cmdline))
    )


def _early_screen(tree: Tree, kernel: str, cmdline: str) -> bool:
    """Whether the kernel itself can draw on the screen as the firmware left it."""
    config = tree.text(f"/boot/config-{kernel}") or tree.text(
        f"/lib/modules/{kernel}/build/.config"
    )
    efi = tree.exists("/sys/firmware/efi")
    drivers = _EFI_DRIVERS if efi else ("VGA_CONSOLE",)
    built_in = any(f"\nCONFIG_{name}=y" in f"\n{config}" for name in drivers)
    return built_in and not (efi and _NO_FRAMEBUFFER.search(cmdline))


def luks_prompt(tree: Tree, kernel: str) -> Guard:
    """amdgpu no longer loads in the initramfs, so something else must show a passphrase prompt."""
    cmdline = tree.text("/proc/cmdline") or ""
    if not _encrypted(tree, cmdline):
        return Guard("luks-prompt", True, "No disk asks for a passphrase at boot.")
    if _early_screen(tree, kernel, cmdline):
        text = (
            "The firmware's screen will show the LUKS prompt, perhaps at a lower resolution: "
            "look where your boot menu appears."
        )
        return Guard("luks-prompt", True, text)
    if _SERIAL_CONSOLE.search(cmdline):
        return Guard("luks-prompt", None, "Only the serial console will show the LUKS prompt.")
    off = _NO_FRAMEBUFFER.search(cmdline)
    remedy = (
        f"Remove {off[0]} from the kernel command line, and reboot."
        if off
        else "Use a kernel that has efifb or simpledrm built in."
    )
    text = "Without amdgpu in the initramfs, nothing could show the LUKS prompt."
    return Guard("luks-prompt", False, text, remedy)


def newest_kernel(kernels: tuple[InstalledKernel, ...], target: str) -> Guard:
    """The boot loader picks the newest kernel, and the trial needs the target."""
    newer = [k.release for k in kernels if release_order(k.release) > release_order(target)]
    if not newer:
        return Guard("newest-kernel", True, f"{target} is the newest kernel.")
    text = f"A newer kernel, {newer[-1]}, is waiting to boot, and would run its stock driver."
    same = target == os.uname().release
    remedy = "Reboot first, or name it with --kernel." if same else f"Choose {target} at boot."
    return Guard("newest-kernel", None, text, remedy)
