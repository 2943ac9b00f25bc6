"""Each distribution's commands for a kernel's headers, build tools and exact source."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from rdna1fix.dkms_templates.builder.target import Kernel
from rdna1fix.probes.facts import System

Command = tuple[str, ...]

_ARCH_PACKAGES = "https://gitlab.archlinux.org/archlinux/packaging/packages"
_UBUNTU_LIST = (
    "apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' "
    "'Origin: Ubuntu' 'Identifier: Packages' | sort -u > src.list"
)
_PRIVATE_APT = (
    *("-oDir::Etc::SourceList=./src.list", "-oDir::Etc::SourceParts=/dev/null"),
    *("-oDir::State::Lists=./lists", "-oDir::Cache=./"),
)


@dataclass(frozen=True)
class Advice:
    """Commands for one kernel. `fetch` runs in an empty folder, and needs no root."""

    headers: str
    tools: str
    fetch: tuple[Command, ...]
    install_source: str | None = None
    """Puts the source where builds for later kernels find it too."""


def _debian(kernel: Kernel) -> Advice:
    pin = f"={kernel.package.version}" if kernel.package else ""
    package = f"linux-source-{kernel.series}{pin}"
    return Advice(
        f"sudo apt-get install linux-headers-{kernel.release}",
        "sudo apt-get install build-essential xz-utils zstd",
        (("apt-get", "download", package), ("sh", "-c", "dpkg-deb -x linux-source-*.deb .")),
        f"sudo apt-get install {package}",
    )


def _ubuntu(kernel: Kernel) -> Advice:
    """HWE kernels have no linux-source package, so take the source package, with private lists."""
    package = kernel.package
    wanted: Command = (f"linux-image-unsigned-{kernel.release}",)
    if package:
        wanted = ("--only-source", f"{package.name}={package.version}")
    is_ga = package and package.name == "linux"
    return Advice(
        f"sudo apt-get install linux-headers-{kernel.release}",
        "sudo apt-get install build-essential xz-utils zstd",
        (
            ("sh", "-c", _UBUNTU_LIST),
            ("mkdir", "-p", "lists/partial"),
            ("apt-get", *_PRIVATE_APT, "update"),
            ("apt-get", *_PRIVATE_APT, "source", *wanted),
        ),
        f"sudo apt-get install linux-source-{kernel.series}.0={package.version}"
        if package and is_ga
        else None,
    )


def _fedora(kernel: Kernel) -> Advice:
    """Koji keeps every build; the repositories keep only the newest."""
    build = f"kernel-{kernel.release.removesuffix('.x86_64')}"
    download = ("koji", "download-build", "--arch=src", build)
    return Advice(
        f"sudo dnf install kernel-devel-{kernel.release}",
        "sudo dnf install make gcc binutils rpm-build koji",
        (
            download if shutil.which("koji") else ("dnf", "download", "--source", build),
            ("sh", "-c", 'rpmbuild -rp --nodeps --define "_topdir $PWD" kernel-*.src.rpm'),
        ),
    )


def _arch(kernel: Kernel) -> Advice:
    flavour = re.search(r"-(lts|zen|hardened|rt)$", kernel.release)
    name = f"linux{flavour[0] if flavour else ''}"
    version = re.sub(r"-(?=[a-z])", ".", kernel.release.removesuffix(name.removeprefix("linux")))
    if kernel.package:
        name, version = kernel.package.name, kernel.package.version
    return Advice(
        f"sudo pacman -S --needed {name}-headers",
        "sudo pacman -S --needed base-devel git",
        (
            (
                "git",
                "clone",
                "--depth=1",
                f"--branch={version}",
                f"{_ARCH_PACKAGES}/{name}.git",
                ".",
            ),
            ("makepkg", "--nobuild", "--nodeps", "--skippgpcheck"),
        ),
    )


def _suse(kernel: Kernel) -> Advice:
    version, _, flavour = kernel.release.rpartition("-")
    package = f"kernel-source={kernel.package.version if kernel.package else version + '.1'}"
    return Advice(
        f"sudo zypper install kernel-{flavour}-devel",
        "sudo zypper install make gcc binutils",
        (
            ("sh", "-c", 'zypper -n --pkg-cache-dir "$PWD" download "$0"', package),
            ("sh", "-c", "rpm2cpio */noarch/kernel-source-*.rpm | cpio -id --quiet"),
        ),
        f"sudo zypper install {package}",
    )


#: Ubuntu comes first, since it and its offspring also call themselves like Debian.
_FAMILIES: dict[tuple[str, ...], Callable[[Kernel], Advice]] = {
    ("ubuntu",): _ubuntu,
    ("debian",): _debian,
    ("fedora", "rhel"): _fedora,
    ("arch",): _arch,
    ("suse", "opensuse", "opensuse-leap", "opensuse-tumbleweed"): _suse,
}


def advice(system: System, kernel: Kernel) -> Advice | None:
    """The commands, if we know the distribution."""
    return next((make(kernel) for ids, make in _FAMILIES.items() if system.is_like(*ids)), None)
