"""Describe the families of Linux distributions. Each file here defines one, as `FAMILY`."""

import functools
import importlib
import os
import re
import shlex
from collections.abc import Sequence

from rdna1fix.frozen import frozen

#: Distributions whose system files are not their owner's to change.
IMMUTABLE = ("nixos", "guix", "steamos", "ubuntu-core", "vanilla")


#: Debian's tarballs of Linux 6.1 and 6.12 are 138 and 153 MB. Those of others are larger.
SOURCE_SIZE = "150 MB or more"


@frozen
class Variant:
    """One way to follow a route: the commands, the evidence that it works, and its source."""

    title: str
    commands: tuple[str, ...]
    evidence: str
    source: str


@frozen
class Fetch:
    """The commands that download a kernel's exact source into an empty folder.

    They change nothing else.
    """

    commands: Sequence[Sequence[str]]
    package: str | None = None
    """A package that installs the source where later builds also find it."""
    refuses_root: bool = False


class Family:
    """A family of distributions, with its package names and commands.

    This base class stands for a distribution that we do not know. Such a one gets advice in words,
    and never the commands of another distribution.
    """

    #: Its `ID` in os-release, then those of related ones. Versions below refer to the first.
    ids: tuple[str, ...] = ()
    installer = ""
    build_tools = vulkan_driver = ""
    rebuild_initramfs: tuple[str, ...] = ()
    update_grub: tuple[str, ...] = ()
    remove_old_kernels = "ls -lhS /boot"
    kernel_hook = "kernel-install"
    #: The key and certificate that its DKMS signs with, and its own command to make them.
    signing_files = ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")
    make_signing_key = ""
    #: Whether a kernel's Makefile tells one build of it from the next.
    makefile_names_build = True
    #: The first version whose glibc refuses an executable stack.
    strict_glibc_from = "0"
    #: Its own builds for RDNA1, each with the version that brought it, if that matters.
    native_builds: tuple[tuple[str, Variant], ...] = ()

    def install(self, packages: str) -> tuple[str, ...]:
        """Return the command that installs these packages, or none if it is not known."""
        if not self.installer or not packages:
            return ()
        return (f"sudo {self.installer} {packages}",)

    def install_headers(self, release: str) -> tuple[str, ...]:
        """Return the command that installs a kernel's headers, or none if it is not known."""
        return self.install(shlex.quote(self.headers(release)))

    def headers(self, release: str) -> str:
        """Return the name of a kernel's headers package, or "" if it is not known."""
        return ""

    def fetch(self, release: str, package: str, version: str) -> Fetch | None:
        """Return how to download a kernel's source, or None if that is not known.

        `package` and `version` name the source package of the headers. They may be empty.
        """
        return None


@functools.cache
def family_of(*ids: str | None) -> Family:
    """Return the family for the `ID` and `ID_LIKE` values of os-release.

    If several match, the most specific one is chosen: Ubuntu, for example, and not Debian.
    """
    matches: list[Family] = []
    for file in sorted(os.listdir(__path__[0])):
        if re.fullmatch(r"[a-z]+\.py", file):
            family = importlib.import_module(f"{__name__}.{file.removesuffix('.py')}").FAMILY
            if set(family.ids) & set(ids):
                matches.append(family)
    return max(matches, key=_inheritance_depth, default=Family())


def _inheritance_depth(family: Family) -> int:
    return len(type(family).__mro__)
