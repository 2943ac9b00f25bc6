"""Describe the kernel that we build for: its headers, configuration, tools and stock module."""

import functools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug
from rdna1fix.builder import ctext, packages
from rdna1fix.errors import BadInput, Refused
from rdna1fix.frozen import frozen

RELEASE = re.compile(r"[0-9][A-Za-z0-9._+~-]{0,63}")
_COMPRESSIONS = ("", ".xz", ".zst", ".gz")


def makefile_version(makefile: Path) -> str | None:
    """Return the version in a kernel's top Makefile, such as 6.12.122 or 7.0.0-rc3."""
    try:
        text = ctext.read(makefile)
    except OSError:
        debug.swallowed()
        return None
    assignments = re.findall(r"^([A-Z]+)[ \t]*:?=[ \t]*(\S*)", text, re.M)
    fields = dict(reversed(assignments))  # The first assignment of a name counts.
    numbers = [fields.get(name, "") for name in ("VERSION", "PATCHLEVEL", "SUBLEVEL")]
    if not (numbers[0].isdecimal() and numbers[1].isdecimal()):
        return None
    version = ".".join(number or "0" for number in numbers)
    if release_candidate := re.search(r"rc\d+", fields.get("EXTRAVERSION", "")):
        version += f"-{release_candidate[0]}"
    return version


@frozen
class Kernel:
    """An installed kernel, running or not."""

    release: str
    root: Path = Path("/")
    headers_at: Path | None = None

    def __post_init__(self) -> None:
        if not RELEASE.fullmatch(self.release):
            raise BadInput(
                f"{self.release!r} is not a kernel release.",
                "Give it as `uname -r` prints it; `ls /lib/modules` lists those installed.",
            )

    @property
    def modules(self) -> Path:
        """Return the kernel's folder in /lib/modules."""
        return self.root / "lib/modules" / self.release

    @property
    def headers(self) -> Path:
        """Return the folder of the kernel's headers, whether or not it exists."""
        return self.headers_at or self.modules / "build"

    @property
    def has_headers(self) -> bool:
        """Return whether the headers and their configuration are installed."""
        return (self.headers / "Makefile").is_file() and bool(self.config)

    @property
    def series(self) -> str:
        """Return the first two numbers of the release, such as 6.12."""
        return ".".join(re.findall(r"\d+", self.release)[:2])

    @functools.cached_property
    def config(self) -> Mapping[str, str]:
        """Return the options that are set in the kernel's configuration."""
        for name in (".config", "include/config/auto.conf"):
            if (self.headers / name).is_file():
                text = ctext.read(self.headers / name)
                return dict(re.findall(r'^(CONFIG_\w+)="?(.*?)"?$', text, re.M))
        return {}

    @functools.cached_property
    def top(self) -> Path:
        """Return the folder that has the kernel's real top Makefile.

        Debian and SUSE split their headers into two folders, and one Makefile includes the other.
        """
        makefile = self.headers / "Makefile"
        text = ctext.read(makefile) if makefile.is_file() else ""
        included = re.findall(r"^include (\S+)/Makefile$", text, re.M)
        places = [self.headers, *(self.headers / p for p in included), self.modules / "source"]
        return next((p for p in places if makefile_version(p / "Makefile")), self.headers)

    @property
    def version(self) -> str | None:
        """Return the upstream version. For example, Debian's 6.1.0-59 is Linux 6.1.195."""
        return makefile_version(self.top / "Makefile")

    @functools.cached_property
    def package(self) -> packages.Package | None:
        """Return the source package that the headers were built from, if it is known.

        The headers are asked because a signed image names a different source package.
        """
        if not self.has_headers:
            return None
        return packages.owner(self.top / "Makefile")

    @property
    def toolchain(self) -> tuple[str, ...]:
        """Return the arguments that tell make to use the compiler that built the kernel."""
        if "CONFIG_CC_IS_CLANG" in self.config:
            if "CONFIG_LD_IS_LLD" in self.config:
                return ("LLVM=1",)
            return ("CC=clang",)
        compiler = self.config.get("CONFIG_CC_VERSION_TEXT", "").partition(" ")[0]
        if re.fullmatch(r"[\w.+-]*gcc[\w.+-]*", compiler) and shutil.which(compiler):
            return (f"CC={compiler}",)
        return ()

    def missing_tools(self) -> list[str]:
        """Return the programs that a build needs and that are not installed."""
        if not self.toolchain:
            compilers = ["gcc"]
        elif self.toolchain[0] == "LLVM=1":
            compilers = ["clang", "ld.lld"]
        else:
            compilers = [self.toolchain[0].removeprefix("CC=")]
        return [tool for tool in ("make", *compilers, "ld") if not shutil.which(tool)]

    def stock_modules(self) -> Iterator[Path]:
        """Yield the distribution's amdgpu files, in their usual place or where DKMS moved them."""
        usual = self.modules / "kernel/drivers/gpu/drm/amd/amdgpu"
        moved = self.root.glob(f"var/lib/dkms/*/original_module/{self.release}/*")
        for folder in (usual, *sorted(moved)):
            files = (folder / f"amdgpu.ko{suffix}" for suffix in _COMPRESSIONS)
            yield from filter(os.path.isfile, files)

    def require_buildable(self) -> None:
        """Raise `Refused` if the kernel's exact headers or the build tools are missing."""
        if not self.has_headers:
            raise Refused(
                f"The headers of kernel {self.release} are not installed.",
                "Install your distribution's headers package for that kernel.",
            )
        if lag := packages.headers_lag(self.release):
            raise Refused(
                f"The headers of kernel {self.release} are of another build: {lag}.",
                "Install the same version of the image package and the headers package.",
            )
        if missing := self.missing_tools():
            raise Refused(f"These build tools are missing: {', '.join(missing)}.", "Install them.")


def with_headers(root: Path = Path("/")) -> list[Kernel]:
    """Return the installed kernels that have headers."""
    names = sorted(path.name for path in root.glob("lib/modules/*"))
    kernels = (Kernel(name, root) for name in names if RELEASE.fullmatch(name))
    return [kernel for kernel in kernels if kernel.has_headers]
