"""The kernel that we build for: its headers, configuration, tools and stock module."""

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
    """The version at the head of a kernel's top Makefile, such as 6.12.122 or 7.0.0-rc3."""
    try:
        text = ctext.read(makefile)
    except OSError:
        debug.swallowed()
        return None
    fields = dict(reversed(re.findall(r"^([A-Z]+)[ \t]*:?=[ \t]*(\S*)", text, re.M)))
    numbers = [fields.get(name, "") for name in ("VERSION", "PATCHLEVEL", "SUBLEVEL")]
    if not (numbers[0].isdecimal() and numbers[1].isdecimal()):
        return None
    candidate = re.search(r"rc\d+", fields.get("EXTRAVERSION", ""))
    return ".".join(n or "0" for n in numbers) + (f"-{candidate[0]}" if candidate else "")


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
        return self.root / "lib/modules" / self.release

    @property
    def headers(self) -> Path:
        return self.headers_at or self.modules / "build"

    @property
    def has_headers(self) -> bool:
        return (self.headers / "Makefile").is_file() and bool(self.config)

    @property
    def series(self) -> str:
        return ".".join(re.findall(r"\d+", self.release)[:2])

    @functools.cached_property
    def config(self) -> Mapping[str, str]:
        for name in (".config", "include/config/auto.conf"):
            if (self.headers / name).is_file():
                text = ctext.read(self.headers / name)
                return dict(re.findall(r'^(CONFIG_\w+)="?(.*?)"?$', text, re.M))
        return {}

    @functools.cached_property
    def top(self) -> Path:
        """The folder of the headers' real Makefile: Debian and SUSE split their headers in two."""
        makefile = self.headers / "Makefile"
        text = ctext.read(makefile) if makefile.is_file() else ""
        included = re.findall(r"^include (\S+)/Makefile$", text, re.M)
        places = [self.headers, *(self.headers / p for p in included), self.modules / "source"]
        return next((p for p in places if makefile_version(p / "Makefile")), self.headers)

    @property
    def version(self) -> str | None:
        """The upstream version. Debian's 6.1.0-59 is really 6.1.195."""
        return makefile_version(self.top / "Makefile")

    @functools.cached_property
    def package(self) -> packages.Package | None:
        """What the headers were built from. A signed image names another source package."""
        return packages.owner(self.top / "Makefile") if self.has_headers else None

    @property
    def toolchain(self) -> tuple[str, ...]:
        """Arguments that have make use the kernel's own compiler, where that is installed."""
        if "CONFIG_CC_IS_CLANG" in self.config:
            return ("LLVM=1",) if "CONFIG_LD_IS_LLD" in self.config else ("CC=clang",)
        compiler = self.config.get("CONFIG_CC_VERSION_TEXT", "").partition(" ")[0]
        usable = re.fullmatch(r"[\w.+-]*gcc[\w.+-]*", compiler) and shutil.which(compiler)
        return (f"CC={compiler}",) if usable else ()

    def missing_tools(self) -> list[str]:
        named = self.toolchain[0].removeprefix("CC=") if self.toolchain else "gcc"
        needed = ["clang", "ld.lld"] if named == "LLVM=1" else [named]
        return [tool for tool in ("make", *needed, "ld") if not shutil.which(tool)]

    def stock_modules(self) -> Iterator[Path]:
        """Where the distribution's amdgpu is, or where DKMS has moved it."""
        usual = self.modules / "kernel/drivers/gpu/drm/amd/amdgpu"
        moved = self.root.glob(f"var/lib/dkms/*/original_module/{self.release}/*")
        for folder in (usual, *sorted(moved)):
            files = (folder / f"amdgpu.ko{suffix}" for suffix in _COMPRESSIONS)
            yield from filter(os.path.isfile, files)

    def require_buildable(self) -> None:
        """Refuse a kernel without its own headers, or a machine without tools."""
        if not self.has_headers:
            raise Refused(
                f"The headers of kernel {self.release} are not installed.",
                "Install your distribution's headers package for that kernel.",
            )
        if lag := packages.headers_lag(self.release):
            raise Refused(
                f"The headers of kernel {self.release} are of another build: {lag}.",
                "Bring both packages to one version.",
            )
        if missing := self.missing_tools():
            raise Refused(f"These build tools are missing: {', '.join(missing)}.", "Install them.")


def with_headers(root: Path = Path("/")) -> list[Kernel]:
    names = sorted(path.name for path in root.glob("lib/modules/*"))
    kernels = (Kernel(name, root) for name in names if RELEASE.fullmatch(name))
    return [kernel for kernel in kernels if kernel.has_headers]
