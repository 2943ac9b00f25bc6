"""The installed kernels, their initramfs images, and the room that is left beside those."""

import os
import re

from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree

MODULES = "/lib/modules"
_MARGIN = 8 << 20


@frozen
class Initramfs:
    """An image, and the free bytes of the file system that holds it."""

    path: str
    size: int
    free: int

    @property
    def needed(self) -> int:
        """The room for a new image, which is written before the old one goes."""
        return self.size + self.size // 10 + _MARGIN


@frozen
class InstalledKernel:
    """A kernel whose modules are there."""

    release: str
    initramfs: Initramfs | None = None


def release_order(release: str) -> list[int]:
    """A key that sorts kernel releases from old to new."""
    return [int(number[:9]) for number in re.findall("[0-9]+", release)]


def find_initramfs(tree: Tree, release: str) -> Initramfs | None:
    """A kernel's image, by the names of Debian, Fedora, SUSE, Arch and `kernel-install`."""
    places = [f"/boot/initrd.img-{release}", f"/boot/initramfs-{release}.img"]
    places.append(f"/boot/initrd-{release}")
    if package := tree.word(f"{MODULES}/{release}/pkgbase"):
        places.append(f"/boot/initramfs-{package}.img")
    if machine := tree.word("/etc/machine-id"):
        places += [f"{top}/{machine}/{release}/initrd" for top in ("/boot", "/efi", "/boot/efi")]
    for path in places:
        try:
            size, disk = os.path.getsize(tree.locate(path)), os.statvfs(tree.locate(path))
        except (OSError, ValueError):
            continue
        return Initramfs(path, size, disk.f_bavail * disk.f_frsize)
    return None


def probe_kernels(tree: Tree) -> tuple[InstalledKernel, ...]:
    """From old to new. A folder that only headers or DKMS keep alive is no kernel."""
    images = {release: find_initramfs(tree, release) for release in tree.names(MODULES)}
    return tuple(
        InstalledKernel(release, images[release])
        for release in sorted(images, key=release_order)
        if images[release] or tree.exists(f"{MODULES}/{release}/kernel")
    )
