"""All that we know of each family of distributions, in a file each, which names it `FAMILY`."""

import functools
import importlib
import os
import re
import shlex
from collections.abc import Sequence

from rdna1fix.frozen import frozen

#: Distributions whose system files are not their owner's to change.
IMMUTABLE = ("nixos", "guix", "steamos", "ubuntu-core", "vanilla")


#: Debian's tarballs of Linux 6.1 and 6.12 are 138 and 153 MB. Others send theirs less packed.
SOURCE_SIZE = "150 MB or more"


@frozen
class Variant:
    title: str
    commands: tuple[str, ...]
    evidence: str
    source: str


@frozen
class Fetch:
    """Commands that bring a kernel's exact source into an empty folder, and change nothing else."""

    commands: Sequence[Sequence[str]]
    package: str | None = None
    """What puts the source where builds for later kernels find it too."""
    refuses_root: bool = False


class Family:
    """A distribution that we do not know: it gets advice in words, and no command of another's."""

    #: Its `ID` in os-release, then those of its kin. Versions below are of the first alone.
    ids: tuple[str, ...] = ()
    installer = ""
    build_tools = vulkan_driver = ""
    rebuild_initramfs: tuple[str, ...] = ()
    update_grub: tuple[str, ...] = ()
    remove_old_kernels = "ls -lhS /boot"
    kernel_hook = "kernel-install"
    #: The key and certificate with which its DKMS signs, and what makes them if not openssl.
    signing_files = ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")
    make_signing_key = ""
    #: Whether a kernel's Makefile tells one build of it from the next.
    makefile_names_build = True
    #: The first version whose glibc refuses an executable stack.
    strict_glibc_from = "0"
    #: Its own builds for RDNA1, each with the version that brought it, if that matters.
    native_builds: tuple[tuple[str, Variant], ...] = ()

    def install(self, packages: str) -> tuple[str, ...]:
        return (f"sudo {self.installer} {packages}",) if self.installer and packages else ()

    def install_headers(self, release: str) -> tuple[str, ...]:
        return self.install(shlex.quote(self.headers(release)))

    def headers(self, release: str) -> str:
        return ""

    def fetch(self, release: str, package: str, version: str) -> Fetch | None:
        """`package` and `version` are those that the headers were built from, or empty."""
        return None


@functools.cache
def family_of(*ids: str | None) -> Family:
    """By os-release's `ID` and `ID_LIKE`. Of a family and its offspring, the offspring."""
    names = (
        name[:-3] for name in sorted(os.listdir(__path__[0])) if re.fullmatch(r"[a-z]+\.py", name)
    )
    known = (importlib.import_module(f"{__name__}.{name}").FAMILY for name in names)
    matches: list[Family] = [family for family in known if set(family.ids) & set(ids)]
    return max(matches, key=lambda family: len(type(family).__mro__), default=Family())
