"""Define the packages and commands of Ubuntu and of the distributions that are based on it."""

from dataclasses import replace

from rdna1fix.distros import Fetch, Variant
from rdna1fix.distros.debian import ROCBLAS, Debian

_LIST = (
    "apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' "
    "'Origin: Ubuntu' 'Identifier: Packages' | sort -u > src.list"
)
_PRIVATE_APT = (
    *("apt-get", "-oDir::Etc::SourceList=./src.list", "-oDir::Etc::SourceParts=/dev/null"),
    *("-oDir::State::Lists=./lists", "-oDir::Cache=./"),
)
_PYTORCH = Variant(
    "Ubuntu's own PyTorch",
    ("sudo apt install python3-torch-rocm", "rdna1fix audit --python /usr/bin/python3"),
    "We know of no report from an RDNA1 owner; the audit shows whether it has the card's code.",
    "https://packages.ubuntu.com/resolute/python3-torch-rocm",
)
_ROCBLAS = replace(
    ROCBLAS,
    evidence="One owner found no RDNA1 code in Ubuntu 26.04's. The audit shows if yours has it.",
)


class Ubuntu(Debian):
    """Ubuntu, and relatives such as Linux Mint and Pop!_OS."""

    ids = ("ubuntu",)
    signing_files = ("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der")
    make_signing_key = "sudo update-secureboot-policy --new-key"
    makefile_names_build = False
    strict_glibc_from = "25.04"
    native_builds = (("26.04", _PYTORCH), ("23.10", _ROCBLAS))

    def fetch(self, release: str, package: str, version: str) -> Fetch:
        """Download the kernel's source package, because HWE kernels have no linux-source package.

        apt gets private package lists for this, so the system's own lists do not change.
        """
        wanted = [f"linux-image-unsigned-{release}"]
        if package:
            wanted = ["--only-source", f"{package}={version}"]
        lists = [("sh", "-c", _LIST), ("mkdir", "-p", "lists/partial"), (*_PRIVATE_APT, "update")]
        installable = f"{self.source_package(release)}.0={version}" if package == "linux" else None
        return Fetch([*lists, (*_PRIVATE_APT, "source", *wanted)], installable)


FAMILY = Ubuntu()
