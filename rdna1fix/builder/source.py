"""Open or copy a driver's source, and tell whether it belongs to a given kernel."""

import functools
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from rdna1fix import debug, text
from rdna1fix.builder import archive, ctext, packages
from rdna1fix.builder.target import Kernel, makefile_version
from rdna1fix.errors import BadInput, Refused
from rdna1fix.frozen import frozen
from rdna1fix.storage import Format

DRIVER = "drivers/gpu/drm/amd"
UNPACKED_BYTES = 700 << 20

_WANTED = ("Makefile", "debian*/changelog", "debian/debian.env", DRIVER)
#: Debian's tarball has no debian/ folder, so only these are needed from it.
_WANTED_FROM_DEBIAN = ("Makefile", DRIVER)
#: Hidden files, and files that a build makes.
_PRODUCTS = re.compile(r"\..*|.*\.(?:o|a|ko|mod|mod\.c|d|dwo|order|symvers|ko\.\w+)")
_ORIGIN_FILE = "rdna1fix-origin.json"


@frozen
class _CopiedFrom:
    package_version: str | None = None


_ORIGIN = Format(
    "source-origin", 1, _CopiedFrom, "Delete its folder, and give or fetch the source again."
)


@frozen
class Source:
    """The source of the driver: a kernel tree, or AMD's amdgpu-dkms tree.

    `origin` is the path that the user knows. `tree` is the same folder, or for a tarball the folder
    that it was unpacked to.
    """

    origin: Path
    tree: Path
    kind: Literal["kernel", "amdgpu-dkms"]
    package_version: str | None = None

    @property
    def prefix(self) -> str:
        """Return the path of the driver's folder below the top of the tree."""
        return DRIVER if self.kind == "kernel" else "amd"

    @property
    def driver(self) -> Path:
        """Return the driver's folder."""
        return self.tree / self.prefix

    @functools.cached_property
    def version(self) -> str | None:
        """Return the Linux version in the top Makefile, or None."""
        return makefile_version(self.tree / "Makefile")

    def read(self, path: str) -> str | None:
        """Return the text of a file below the driver's folder, or None if it does not exist."""
        file = self.driver / path
        return ctext.read(file) if file.is_file() else None


def files_below(folder: Path) -> Iterator[str]:
    """Yield the relative paths of a folder's files, except hidden files and build products."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        below = os.path.relpath(parent, folder).removeprefix(".")
        yield from (os.path.join(below, n) for n in sorted(names) if not _PRODUCTS.fullmatch(n))


def free_space(folder: Path) -> tuple[Path, int]:
    """Return the nearest folder on this path that exists, and its free bytes."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    return existing, shutil.disk_usage(existing).free


def no_room(what: str, needed: int, folder: Path, free: int) -> Refused:
    """Return the error for a disk that has too little space."""
    return Refused(
        f"{what} needs {text.size(needed)} in {folder}, which has {text.size(free)} free.",
        "Free some space, or point XDG_CACHE_HOME and TMPDIR at a larger disk.",
    )


def require_room(folder: Path, needed: int, what: str) -> None:
    """Raise `Refused` if the folder's disk has fewer than `needed` bytes free."""
    existing, free = free_space(folder)
    if free < needed:
        raise no_room(what, needed, existing, free)


def is_unpacked(path: Path, cache: Path) -> bool:
    """Return whether `open_source` can open this path without unpacking anything."""
    return not path.is_file() or os.path.isdir(archive.entry(path, _WANTED, cache))


def open_source(path: Path, cache: Path) -> Source:
    """Open a kernel tree, a tarball of one, or AMD's amdgpu-dkms tree.

    The needed part of a tarball is unpacked into `cache`.
    """
    if not (path.is_dir() or path.is_file()):
        raise BadInput(f"There is no source at {path}.", "Check the path given to --source.")
    path = path.absolute()
    if not is_unpacked(path, cache):
        require_room(cache, min(UNPACKED_BYTES, 200 * path.stat().st_size), "Unpacking the source")
    if path.is_dir():
        top = path
        possible_trees = [top]
    else:
        top = archive.unpack(path, _WANTED, cache, _WANTED_FROM_DEBIAN)
        possible_trees = [top, *sorted(top.iterdir())]
    for tree in possible_trees:
        if (tree / DRIVER).is_dir():
            return Source(path, tree, "kernel", _package_version(path, tree))
    if (top / "amd/amdkfd").is_dir():
        return Source(path, top, "amdgpu-dkms")
    raise BadInput(
        f"{path} is not a kernel's source: it has neither {DRIVER} nor amd/amdkfd.",
        "Give the top folder of a kernel tree, a tarball of one, or an amdgpu-dkms tree. "
        "A headers package is not enough.",
    )


def _package_version(origin: Path, tree: Path) -> str | None:
    if (tree / _ORIGIN_FILE).is_file():
        return _ORIGIN.load(tree / _ORIGIN_FILE).package_version
    owner = packages.owner(origin if origin.is_file() else origin / "Makefile")
    if owner:
        return owner.version
    return _changelog_version(tree)


def _changelog_version(tree: Path) -> str | None:
    """Return the package version in the changelog of a Debian or Ubuntu tree.

    Ubuntu's git trees keep the changelog in a second folder, which debian.env names.
    """
    folders = ["debian"]
    with debug.ignoring(OSError):
        folders += re.findall(r"^DEBIAN=([\w.-]+)", ctext.read(tree / "debian/debian.env"), re.M)
    for folder in (*folders, "debian.master"):
        with debug.ignoring(OSError), (tree / folder / "changelog").open("rb") as file:
            if entry := re.match(rb"linux[\w.+-]* \(([\w.+~:-]+)\)", file.readline(200)):
                return entry[1].decode()
    return None


def other_build(package_version: str | None, kernel: Kernel) -> str | None:
    """Describe how a source's package version differs from the kernel's, or return None."""
    if package_version and kernel.package and package_version != kernel.package.version:
        return f"is of package version {package_version}, not {kernel.package.version}"
    return None


def mismatch(source: Source, kernel: Kernel) -> str | None:
    """Describe why the source is not this kernel's, or return None if it is.

    AMD's tree adapts itself to any kernel, so it always matches.
    """
    if source.kind == "amdgpu-dkms":
        return None
    if reason := other_build(source.package_version, kernel):
        return reason
    if source.version is None:
        return "has no top Makefile to tell its version"
    if source.version != kernel.version:
        return f"is Linux {source.version}, not {kernel.version}"
    return None


def _as_shipped(tree: Path, below: str = "") -> Iterator[tuple[str, str | None]]:
    """Yield the name of each file with None, and the name of each link with its target.

    A link that leads out of the tree is treated as the file or folder that it points to. Other
    links are kept, because AMD's build edits files in place and reads them through those links.
    """
    for path in sorted((tree / below).iterdir()):
        name, target = os.path.join(below, path.name), Path(os.path.realpath(path))
        if path.is_symlink() and target.is_relative_to(tree):
            yield name, os.path.relpath(target, tree / below)
        elif path.is_dir() and not path.name.startswith(".") and target not in tree.parents:
            yield from _as_shipped(tree, name)
        elif path.is_file() and not _PRODUCTS.fullmatch(path.name):
            yield name, None


def copy(source: Source, folder: Path) -> None:
    """Copy what a build needs to a new folder that only its owner can write."""
    links: dict[str, str | None]
    if source.kind == "kernel":
        names = (f"{DRIVER}/{name}" for name in files_below(source.driver))
        links = dict.fromkeys(["Makefile", *names])
    else:
        links = dict(_as_shipped(source.tree.resolve()))
    for parent in sorted({parent for name in links for parent in Path(name).parents}):
        (folder / parent).mkdir(0o755, parents=True, exist_ok=True)
    for name, link in links.items():
        if link:
            (folder / name).symlink_to(link)
        else:
            shutil.copyfile(source.tree / name, folder / name)
            is_executable = (source.tree / name).stat().st_mode & stat.S_IXUSR
            (folder / name).chmod(0o755 if is_executable else 0o644)
    _ORIGIN.save(folder / _ORIGIN_FILE, _CopiedFrom(source.package_version))
