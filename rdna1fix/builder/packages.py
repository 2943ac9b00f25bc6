"""Ask the package manager which build of the kernel a file belongs to."""

import hashlib
import re
import shutil
from pathlib import Path

from rdna1fix import debug, runner
from rdna1fix.frozen import frozen

_DEBIAN_KERNEL_TEAM = "<debian-kernel@lists.debian.org>"


@frozen
class Package:
    """A source package, and the version that names one build of it."""

    name: str
    version: str


def _ask(*argv: runner.Word) -> str:
    """Return what a program prints, or "" if it is missing or fails."""
    if not shutil.which(argv[0]):
        return ""
    result = runner.run(argv, accept=None)
    if result.code != 0:
        return ""
    return result.stdout.strip()


def _dpkg(path: Path) -> Package | None:
    escaped = re.sub(r"[][*?\\]", r"\\\g<0>", str(path))  # dpkg-query takes a glob pattern.
    listed = _ask("dpkg-query", "-S", escaped)
    if not (name := re.match(r"[a-z0-9][a-z0-9+.-]+(?=[:,])", listed)):
        return None
    words = _ask("dpkg-query", "-W", "-f", "${source:Package} ${source:Version} ", name[0]).split()
    if len(words) < 2:
        return None
    return Package(name=words[0], version=words[1])


def _rpm(path: Path) -> Package | None:
    words = _ask("rpm", "-qf", "--qf", "%{SOURCERPM} %{VERSION}-%{RELEASE} ", path).split()
    if len(words) < 2:
        return None
    name = words[0].rsplit("-", 2)[0]  # The source RPM is NAME-VERSION-RELEASE.src.rpm.
    return Package(name, version=words[1])


def _pacman(path: Path) -> Package | None:
    name = _ask("pacman", "-Qqo", path)
    if not name:
        return None
    words = _ask("pacman", "-Q", name).split()
    if len(words) != 2:
        return None
    return Package(name.removesuffix("-headers"), version=words[1])


def owner(path: Path) -> Package | None:
    """Return the installed package that a file came from, or None."""
    real = path.resolve()
    if real.parts[1:2] not in (("usr",), ("lib",)):
        return None
    return _dpkg(real) or _rpm(real) or _pacman(real)


def is_debians_source_tarball(path: Path) -> bool:
    """Return whether a file is an exact copy of the tarball in Debian's linux-source package.

    That package must be installed, because dpkg's record of it gives the checksum.
    """
    name = re.fullmatch(r"(linux-source-\d+\.\d+)\.tar\.xz", path.name)
    if not name:
        return False
    package = name[1]
    if _DEBIAN_KERNEL_TEAM not in _ask("dpkg-query", "-W", "-f", "${Maintainer}", package):
        return False
    recorded = _ask("dpkg-query", "--control-show", package, "md5sums").splitlines()
    checksum = hashlib.md5(usedforsecurity=False)
    with debug.ignoring(OSError), path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return f"{checksum.hexdigest()}  usr/src/{path.name}" in recorded


def headers_lag(release: str) -> str | None:
    """Describe how the versions of Debian's image and headers differ, or return None.

    They can differ because a point release may keep the kernel's name.
    """
    names = (f"linux-headers-{release}", f"linux-image-{release}")
    rows = _ask("dpkg-query", "-W", "-f", "${db:Status-Abbrev} ${Version}\n", *names).splitlines()
    # The second letter of the status is "n" for not installed, or "c" for configuration only.
    versions = [row.split()[-1] for row in rows if row[1:2] not in ("n", "c")]
    if len(versions) != 2:
        return None
    headers, image = versions
    if image == headers or image.startswith(f"{headers}+"):  # Ubuntu's signed images add +1.
        return None
    return f"its image is package version {image}, and they are {headers}"
