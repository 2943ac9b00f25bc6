"""Find the installed kernels, their initramfs images, and the free space beside those."""

import os
import re

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.probes.system.install_records import MODULES
from rdna1fix.probes.tree import Tree

#: Where a boot loader's partitions are mounted.
BOOT_FOLDERS = ("/boot", "/efi", "/boot/efi")

_MARGIN = 8 << 20
_SETUP_BYTES = 0x10400  # the farthest that the header's 16-bit offset reaches, and the text


@frozen
class Initramfs:
    """An image, and the free bytes of the file system that holds it."""

    path: str
    size: int
    free: int

    @property
    def needed(self) -> int:
        """The bytes that a new image needs. It is written before the old one is removed."""
        return self.size + self.size // 10 + _MARGIN


@frozen
class InstalledKernel:
    """A kernel release on disk, and its initramfs if we found that."""

    release: str
    initramfs: Initramfs | None = None


def release_order(release: str) -> list[int]:
    """Return a key that sorts kernel releases from old to new."""
    return [int(number[:9]) for number in re.findall("[0-9]+", release)]


def _release_of(tree: Tree, path: str) -> str | None:
    """Return the release that an x86 kernel's setup header names."""
    place = tree.locate(path)
    try:
        if not place.is_file():
            return None
        with place.open("rb") as file:
            setup = file.read(_SETUP_BYTES)
    except OSError:
        debug.swallowed()
        return None
    if setup[0x202:0x206] != b"HdrS":
        return None
    start = 0x200 + int.from_bytes(setup[0x20E:0x210], "little")
    named = re.match(rb"[0-9][!-~]*", setup[start:])
    return named[0].decode() if named else None


def _images_named_for_package(tree: Tree, release: str) -> list[str]:
    """Return the images that are named for the kernel's package, as on Arch and Manjaro.

    After an upgrade such an image belongs to the new release, so its kernel is checked.
    """
    names = (tree.word(f"{MODULES}/{release}/{file}") for file in ("pkgbase", "kernelbase"))
    return [
        f"/boot/initramfs-{name}.img"
        for name in names
        if name and name.isprintable()
        if _release_of(tree, f"/boot/vmlinuz-{name}") in (None, release)
    ]


def find_initramfs(tree: Tree, release: str) -> Initramfs | None:
    """Find a kernel's initramfs, by the names of Debian, Fedora, SUSE, Arch and kernel-install."""
    places = [f"/boot/initrd.img-{release}", f"/boot/initramfs-{release}.img"]
    places += [f"/boot/initrd-{release}", *_images_named_for_package(tree, release)]
    if machine := tree.word("/etc/machine-id"):
        places += [f"{top}/{machine}/{release}/initrd" for top in BOOT_FOLDERS]
    for path in places:
        try:
            size, disk = os.path.getsize(tree.locate(path)), os.statvfs(tree.locate(path))
        except (OSError, ValueError):
            debug.swallowed()
            continue
        return Initramfs(path, size, disk.f_bavail * disk.f_frsize)
    return None


def probe_kernels(tree: Tree) -> tuple[InstalledKernel, ...]:
    """Return the kernels from old to new.

    A folder with only headers or DKMS modules does not count.
    """
    images = {release: find_initramfs(tree, release) for release in tree.names(MODULES)}
    return tuple(
        InstalledKernel(release, images[release])
        for release in sorted(images, key=release_order)
        if images[release] or tree.exists(f"{MODULES}/{release}/kernel")
    )
