"""Define the packages and commands of Fedora, RHEL and RHEL's rebuilds."""

from rdna1fix.distros import Family, Fetch, Variant

_PYTORCH = Variant(
    "Fedora's own PyTorch",
    ("sudo dnf install python3-torch", "rdna1fix audit --python /usr/bin/python3"),
    "It is built with ROCm. We know of no report from an RDNA1 owner; the audit shows whether it "
    "has the card's code.",
    "https://github.com/major/fedora-rpm-specs",
)


class Fedora(Family):
    """Fedora, RHEL and RHEL's rebuilds."""

    ids = ("fedora", "rhel")
    installer = "dnf install"
    #: The kernel's spec needs git and the Python macros even to unpack.
    build_tools = "make gcc binutils rpm-build git-core python3-rpm-macros python3-devel koji"
    vulkan_driver = "mesa-vulkan-drivers"
    rebuild_initramfs = ("sudo dracut -f",)
    update_grub = ("sudo grub2-mkconfig -o /boot/grub2/grub.cfg",)
    strict_glibc_from = "42"
    native_builds = (("40", _PYTORCH),)

    def headers(self, release: str) -> str:
        """Return the kernel-devel package of this release."""
        return f"kernel-devel-{release}"

    def fetch(self, release: str, package: str, version: str) -> Fetch:
        """Download the source RPM and unpack it.

        Koji is preferred because it keeps every Fedora build. The repositories keep only the
        newest.
        """
        import shutil  # here, so that `diagnose` starts without it

        download: tuple[str, ...] = ("dnf", "download", "--source")
        if ".fc" in release and shutil.which("koji"):
            download = ("koji", "download-build", "--arch=src")
        build = f"kernel-{release.removesuffix('.x86_64')}"
        unpack = ("sh", "-c", 'rpmbuild -rp --nodeps --define "_topdir $PWD" kernel-*.src.rpm')
        return Fetch([(*download, build), unpack])


FAMILY = Fedora()
