"""Define the packages and commands of openSUSE and SLE."""

from rdna1fix.distros import Family, Fetch

_UNPACK = 'for rpm in $(find . -name "*.rpm"); do rpm2cpio "$rpm" | cpio -id --quiet || exit; done'


class Suse(Family):
    """openSUSE Leap, Tumbleweed and SLE."""

    ids = ("suse", "opensuse", "opensuse-leap", "opensuse-tumbleweed")
    installer = "zypper install"
    build_tools = "make gcc binutils cpio"
    vulkan_driver = "libvulkan_radeon"
    rebuild_initramfs = ("sudo dracut -f",)
    update_grub = ("sudo grub2-mkconfig -o /boot/grub2/grub.cfg",)

    def headers(self, release: str) -> str:
        """Return the devel package for the kernel's flavour."""
        return f"kernel-{release.rpartition('-')[2]}-devel"

    def fetch(self, release: str, package: str, version: str) -> Fetch:
        """Download and unpack kernel-source, and kernel-devel for the Makefiles and headers."""
        build = version or f"{release.rpartition('-')[0]}.1"
        wanted = (f"kernel-source={build}", f"kernel-devel={build}")
        download = ("sh", "-c", 'zypper -n --pkg-cache-dir "$PWD" download "$0" "$1"', *wanted)
        return Fetch([download, ("sh", "-c", _UNPACK)], wanted[0])


FAMILY = Suse()
