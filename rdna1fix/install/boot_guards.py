"""Check that the next boot will work: its initramfs, its signing keys and its LUKS prompt."""

import re
import shlex
from functools import partial
from pathlib import Path

from rdna1fix.checks import Check, unmet
from rdna1fix.distros import Family
from rdna1fix.install import paths
from rdna1fix.install.host import EarlyBoot, Host, Images
from rdna1fix.probes.system.kernels import InstalledKernel, release_order
from rdna1fix.probes.system.secure_boot import SecureBoot
from rdna1fix.text import size

_SCRATCH_IMAGES = 6  # the saved image, the new one, and the new one unpacked
_NO_FRAMEBUFFER = re.compile(
    r"video=(efifb|simplefb):off|initcall_blacklist=\S*(sysfb_init|simpledrm|efifb)\S*"
)
_SERIAL_CONSOLE = re.compile(r"console=(ttyS|ttyUSB|hvc)\d")
_LUKS_ARGUMENT = re.compile(r"\b(rd\.luks\.(uuid|name)|cryptdevice)=")
_EFI_DRIVERS = ("FB_EFI", "DRM_SIMPLEDRM", "FB_SIMPLE", "DRM_EFIDRM")


def boot_space(kernel: InstalledKernel | None, images: Images | None, family: Family) -> Check:
    """Check that the initramfs can be rebuilt, and that the new image fits beside each old one."""
    refuse = partial(unmet, "boot-space")
    by_hand = (
        "If the image that boots loads amdgpu, there is no trial until you rebuild it. Do that "
        "after the install, and again after a rollback."
    )
    rebuild = family.rebuild_initramfs
    if kernel is None or kernel.initramfs is None or images is None:
        text = "Found no initramfs to rebuild. This kernel may use a unified image."
        return refuse(text, by_hand, *rebuild, ok=None)
    image = kernel.initramfs
    for path, free, read_only in images.places:
        if read_only:
            return refuse(f"{path.parent} is read-only.", "Mount it for writing.")
        if free < image.needed:
            needs = f"a new initramfs needs {size(image.needed)}"
            text = f"{path.parent} has {size(free)} free, and {needs}."
            return refuse(
                text, "Remove kernels that you no longer boot, through the package manager."
            )
    scratch = image.size * _SCRATCH_IMAGES
    if images.scratch_free < scratch:
        text = f"{paths.STATE.parent} needs {size(scratch)} free to rebuild the initramfs."
        return refuse(text, "Free some space there.")
    if not images.has_generator:
        text = f"None of initramfs-tools, dracut and mkinitcpio is there to rebuild {image.path}."
        return refuse(text, "Install the one that your distribution uses.")
    if len(images.places) == 1 and images.has_boot_loader_hooks:
        text = f"The boot loader may use an image that it makes from {image.path}."
        return refuse(text, by_hand, *rebuild, ok=None)
    return Check("boot-space", True, f"{Path(image.path).parent} has room for a new initramfs.")


def _make_key(signing: SecureBoot, family: Family) -> str:
    if family.make_signing_key and signing.key == family.signing_files[0]:
        return family.make_signing_key
    start = "sudo openssl req -new -x509 -nodes -days 36500 -newkey rsa:2048 -outform DER"
    files = ["-keyout", signing.key, "-out", signing.certificate]
    return f"{start} -subj '/CN=DKMS module signing key' {shlex.join(files)}"


def secure_boot(host: Host, signing: SecureBoot, family: Family) -> Check:
    """Check that the kernel will accept a module that DKMS has signed."""
    if not signing.enforced:
        return Check("secure-boot", True, "Secure Boot is off, or asks for no signed modules.")
    if signing.enrolled:
        return Check("secure-boot", True, "Secure Boot is on, and DKMS's key is enrolled.")
    if signing.enrolled is None:
        return Check("secure-boot", None, "Secure Boot is on; only root can see which keys it has.")
    programs = ["mokutil"]
    if not signing.has_certificate:
        programs.append("openssl")
    commands: list[str] = []
    for program in programs:
        if program not in host.programs:
            commands += family.install(program)
    if not signing.has_certificate:
        commands.append(_make_key(signing, family))
    commands.append(shlex.join(["sudo", "mokutil", "--import", signing.certificate]))
    remedy = (
        "Run the commands below, and choose a password that you will need only once. Reboot. On "
        "the blue screen, press a key and choose Enroll MOK, Continue and Yes. Type the password; "
        "the keyboard layout there is US. Then install again."
    )
    text = "Secure Boot is on, and DKMS's signing key is not enrolled."
    return unmet("secure-boot", text, remedy, *commands)


def _asks_for_passphrase(crypttab: str) -> bool:
    """Return whether /etc/crypttab has a disk without a key file, which is its third field."""
    for line in crypttab.splitlines():
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        if len(fields) < 3 or fields[2] in ("none", "-"):
            return True
    return False


def luks_prompt(boot: EarlyBoot) -> Check:
    """Check that a LUKS prompt can be shown, although amdgpu no longer loads in the initramfs."""
    cmdline = boot.cmdline
    asks = _asks_for_passphrase(boot.crypttab)
    if not (boot.has_luks_disk or asks or _LUKS_ARGUMENT.search(cmdline)):
        return Check("luks-prompt", True, "No disk asks for a passphrase at boot.")
    drivers = _EFI_DRIVERS if boot.efi else ("VGA_CONSOLE",)
    built_in = any(f"\nCONFIG_{name}=y" in f"\n{boot.kernel_config}" for name in drivers)
    if built_in and not (boot.efi and _NO_FRAMEBUFFER.search(cmdline)):
        text = (
            "The firmware's screen will show the LUKS prompt, perhaps at a lower resolution: "
            "look where your boot menu appears."
        )
        return Check("luks-prompt", True, text)
    if _SERIAL_CONSOLE.search(cmdline):
        return Check("luks-prompt", None, "Only the serial console will show the LUKS prompt.")
    if option := _NO_FRAMEBUFFER.search(cmdline):
        remedy = f"Remove {option[0]} from the kernel command line, and reboot."
    else:
        remedy = "Use a kernel that has efifb or simpledrm built in."
    text = "Without amdgpu in the initramfs, nothing could show the LUKS prompt."
    return unmet("luks-prompt", text, remedy)


def newest_kernel(kernels: tuple[InstalledKernel, ...], target: str, running: str | None) -> Check:
    """Warn if a newer kernel is installed. The boot loader would start it and not the target."""
    newer = [k.release for k in kernels if release_order(k.release) > release_order(target)]
    if not newer:
        return Check("newest-kernel", True, f"{target} is the newest kernel.")
    text = f"A newer kernel, {newer[-1]}, is waiting to boot, and would run its stock driver."
    if target == running:
        remedy = "Reboot first, or name it with --kernel."
    else:
        remedy = f"Choose {target} at boot."
    return unmet("newest-kernel", text, remedy, ok=None)
