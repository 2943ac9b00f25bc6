"""Prepare an installed PyTorch to be laid over other environments. See probes/python/overlay.py."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rdna1fix import storage
from rdna1fix.fix.packages import requirements
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.package_metadata import Distribution

#: These packages are always taken from the build, even if the owner has them too.
PYTORCHS_OWN = re.compile(r"torch(vision|audio)?|rocm|(amd|rocm|nvidia|cuda)-.*|.*triton(-rocm)?")


def _entries(package: Distribution) -> set[str]:
    """Return the names that the package has put directly into site-packages."""
    return {file.partition("/")[0] for file in package.files} - {"..", "__pycache__"}


def _link_into(folder: Path, site: Path, entries: Iterable[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for entry in entries:
        if not (folder / entry).is_symlink():
            (folder / entry).symlink_to(site / entry)


def write_layout(
    build: Path, python: str, packages: Sequence[Distribution], asked_for: Sequence[str]
) -> None:
    """Write the files by which the overlay finds the build's packages.

    `python` is the build's version of Python. `asked_for` are the requirements that installed it.
    """
    site = Path(packages[0].site)
    rows = [["python", python], ["last", str(site)]]
    others = set()
    for package in packages:
        if PYTORCHS_OWN.fullmatch(package.key):
            group = "torch"
        else:
            group = package.key
            others.add(package.key)
        _link_into(build / "first" / group, site, _entries(package))
        rows.append(["has", package.key])
        rows += [["module", entry.partition(".")[0]] for entry in sorted(_entries(package))]
    lines = [*asked_for, *(line for package in packages for line in package.requires)]
    for needed in (one for one in requirements(lines, python) if one.name in others):
        rows += [["needs", needed.name, one.operator, one.version] for one in needed.specifier]
    (build / "seen").mkdir(exist_ok=True)
    storage.write_synced(build / "layout", overlay.text_of("layout", rows))
