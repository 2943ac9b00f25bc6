"""Ubuntu, and those that are built on it."""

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
    ids = ("ubuntu",)
    signing_files = ("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der")
    make_signing_key = "sudo update-secureboot-policy --new-key"
    makefile_names_build = False
    strict_glibc_from = "25.04"
    native_builds = (("26.04", _PYTORCH), ("23.10", _ROCBLAS))

    def fetch(self, release: str, package: str, version: str) -> Fetch:
        """HWE kernels have no linux-source package, so take the source package by private lists."""
        by_image = (f"linux-image-unsigned-{release}",)
        wanted = ("--only-source", f"{package}={version}") if package else by_image
        lists = [("sh", "-c", _LIST), ("mkdir", "-p", "lists/partial"), (*_PRIVATE_APT, "update")]
        installable = f"{self.source_package(release)}.0={version}" if package == "linux" else None
        return Fetch([*lists, (*_PRIVATE_APT, "source", *wanted)], installable)


FAMILY = Ubuntu()
