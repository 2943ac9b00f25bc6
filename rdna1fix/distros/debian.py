"""Define the packages and commands of Debian."""

import re

from rdna1fix.distros import Family, Fetch, Variant

ROCBLAS = Variant(
    "The distribution's rocBLAS and hipBLAS (for llama.cpp and your own HIP code; no PyTorch)",
    ("sudo apt install hipcc librocblas-dev libhipblas-dev", "rdna1fix audit"),
    "Debian's have gfx1010 code and are reported to pass their tests. The audit shows if they "
    "have your card's.",
    "https://github.com/ROCm/ROCm/issues/2527",
)


class Debian(Family):
    """Debian, and the distributions that use its kernel packages."""

    ids = ("debian",)
    installer = "apt install"
    build_tools = "build-essential xz-utils zstd"
    vulkan_driver = "mesa-vulkan-drivers"
    rebuild_initramfs = ("sudo update-initramfs -u",)
    update_grub = ("sudo update-grub",)
    remove_old_kernels = "sudo apt autoremove --purge"
    kernel_hook = "postinst"
    strict_glibc_from = "13"
    native_builds: tuple[tuple[str, Variant], ...] = (("13", ROCBLAS),)

    def headers(self, release: str) -> str:
        """Return the headers package, which is named for the whole release."""
        return f"linux-headers-{release}"

    def source_package(self, release: str) -> str:
        """Return the package that has the kernel's source, such as linux-source-6.12."""
        return "linux-source-" + ".".join(re.findall(r"\d+", release)[:2])

    def fetch(self, release: str, package: str, version: str) -> Fetch:
        """Download the linux-source package, and unpack it without installing it."""
        wanted = self.source_package(release)
        if version:
            wanted += f"={version}"
        unpack = ("sh", "-c", "dpkg-deb -x linux-source-*.deb .")
        return Fetch([("apt-get", "download", wanted), unpack], wanted)


FAMILY = Debian()
