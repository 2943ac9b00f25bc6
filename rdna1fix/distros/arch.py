"""Define the packages and commands of Arch and of the distributions that are based on it."""

import re

from rdna1fix.distros import Family, Fetch, Variant

_PACKAGES = "https://gitlab.archlinux.org/archlinux/packaging/packages"
_PYTORCH = Variant(
    "Arch's own PyTorch",
    ("sudo pacman -S --needed python-pytorch-rocm python-torchvision-rocm", "rdna1fix audit"),
    "One owner trained MNIST on it as gfx1010 in July 2025.",
    "https://github.com/ROCm/ROCm/issues/887",
)


def _flavour(release: str) -> str:
    """Return the kernel's flavour, such as `-lts`. It follows the package's number in a release."""
    return re.sub(r"^.*-\d+(?:\.\d+)?(?=-|$)", "", release)


class Arch(Family):
    """Arch Linux, and relatives such as Manjaro and CachyOS."""

    ids: tuple[str, ...] = ("arch",)
    installer = "pacman -S --needed"
    build_tools = "base-devel git"
    vulkan_driver = "vulkan-radeon"
    rebuild_initramfs = ("sudo mkinitcpio -P",)
    update_grub = ("sudo grub-mkconfig -o /boot/grub/grub.cfg",)
    kernel_hook = "pacman"
    native_builds = (("", _PYTORCH),)

    def headers(self, release: str) -> str:
        """Return the headers package for the kernel's flavour."""
        if release.endswith("-MANJARO"):
            return f"linux{''.join(release.split('.')[:2])}-headers"
        return f"linux{_flavour(release)}-headers"

    def fetch(self, release: str, package: str, version: str) -> Fetch | None:
        """Clone Arch's recipe for the kernel, and let makepkg download and patch the source."""
        if re.search("MANJARO|cachyos", release):  # Arch has no recipe for their kernels
            return None
        tag = version or re.sub(r"-(?=[a-z])", ".", release.removesuffix(_flavour(release)))
        recipe = f"{_PACKAGES}/{package or f'linux{_flavour(release)}'}.git"
        clone = ("git", "clone", "--depth=1", f"--branch={tag}", recipe, ".")
        unpack = ("makepkg", "--nobuild", "--nodeps", "--skippgpcheck")
        return Fetch([clone, unpack], refuses_root=True)


FAMILY = Arch()
