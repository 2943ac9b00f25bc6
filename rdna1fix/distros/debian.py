"""Debian."""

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
        return f"linux-headers-{release}"

    def source_package(self, release: str) -> str:
        return "linux-source-" + ".".join(re.findall(r"\d+", release)[:2])

    def fetch(self, release: str, package: str, version: str) -> Fetch:
        wanted = self.source_package(release) + (version and f"={version}")
        unpack = ("sh", "-c", "dpkg-deb -x linux-source-*.deb .")
        return Fetch([("apt-get", "download", wanted), unpack], wanted)


FAMILY = Debian()
