"""Find the exact source of a kernel's amdgpu among what is on this machine."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from rdna1fix.builder import packages
from rdna1fix.builder.source import DRIVER, Source, files_below, mismatch, open_source, other_build
from rdna1fix.builder.target import Kernel
from rdna1fix.errors import BadInput, Refused
from rdna1fix.identity import KEPT_SOURCES


def amd_tree(kernel: Kernel) -> Path | None:
    """Return the source of AMD's amdgpu-dkms if this kernel uses that driver, or else None."""
    sources = kernel.root / "usr/src"
    for active in kernel.root.glob(f"var/lib/dkms/amdgpu/kernel-{kernel.release}-*"):
        if active.is_symlink() and active.exists():
            return sources / f"amdgpu-{active.resolve().parents[1].name}"
    folders = (kernel.modules / name for name in ("updates/dkms", "updates", "extra"))
    if any(any(folder.glob("amdgpu.ko*")) for folder in folders):
        trees = [path.parents[1] for path in sources.glob("amdgpu-*/amd/amdkfd")]
        return max(trees, key=_version_numbers, default=None)
    return None


def _version_numbers(tree: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", tree.name)]


def _candidates(kernel: Kernel, hints: Sequence[Path]) -> Iterator[Path]:
    yield kernel.root / KEPT_SOURCES / kernel.release
    yield from hints
    sources = kernel.root / "usr/src"
    for path in sorted(sources.glob(f"linux-source-{kernel.series}*")):
        if re.fullmatch(rf"linux-source-{re.escape(kernel.series)}(\..*)?", path.name):
            yield path
    yield from (
        kernel.top,
        sources / f"linux-{kernel.release}",
        sources / f"linux-{kernel.version}",
    )


def _writable_by_a_user(path: Path) -> bool:
    """Return whether anyone other than root and the current user can change this path."""
    status = path.stat()
    if status.st_uid not in (0, os.geteuid()):
        return True
    if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX:
        return False  # In a sticky folder, others cannot replace our entry.
    if status.st_mode & stat.S_IWOTH:
        return True
    return status.st_gid != 0 and bool(status.st_mode & stat.S_IWGRP)


def exposed(origin: Path) -> Path | None:
    """Return a part of a source that another user could change, or None if there is none."""
    inner = origin
    if (origin / DRIVER).is_dir():
        inner = origin / DRIVER
    files = {inner} | {inner / name for name in files_below(inner)}
    link_targets = {path.resolve() for path in files.union(inner.parents) if path.is_symlink()}
    paths = files | link_targets
    for folder in {path.parent for path in paths}:
        paths.add(folder)
        paths.update(folder.parents)
    writable = [path for path in paths if path.exists() and _writable_by_a_user(path)]
    return min(writable, default=None)


def _judge(path: Path, kernel: Kernel, cache: Path, guarded: bool) -> Source | str:
    """Open a source if it is this kernel's, or else return the reason why it cannot be used."""
    if guarded and (open_part := exposed(path)):
        return f"is not safe for root to build from, since a user can write {open_part}"
    if path.is_file():  # Ask the package manager first, because unpacking is slow.
        owner = packages.owner(path)
        if owner and (reason := other_build(owner.version, kernel)):
            return reason
    try:
        source = open_source(path, cache)
    except BadInput as error:
        return f"cannot be used ({error.message.rstrip('.')})"
    return mismatch(source, kernel) or source


def find(kernel: Kernel, cache: Path, hints: Sequence[Path] = (), guarded: bool = False) -> Source:
    """Return the first source on this machine that is exactly this kernel's, or raise `Refused`.

    `hints` are more places to look. With `guarded`, a source that a user can write is skipped.
    """
    if amd := amd_tree(kernel):
        kept = kernel.root / KEPT_SOURCES / kernel.release
        places = [path for path in (kept, amd) if (path / "amd/amdkfd").is_dir()]
        wanted = f"AMD's amdgpu-dkms ({amd})"
        hint = "Reinstall the amdgpu-dkms package."
    else:
        places = [p for p in _candidates(kernel, hints) if os.path.isfile(p) or _has_driver(p)]
        wanted = f"kernel {kernel.release}"
        hint = f"Fetch it:\n    sudo rdna1fix install --kernel {kernel.release} --fetch-source"
    without_duplicates = {path.resolve(): path for path in places}.values()
    sentences = [f"The exact source of {wanted} is not on this machine."]
    for path in without_duplicates:
        source_or_reason = _judge(path, kernel, cache, guarded)
        if isinstance(source_or_reason, Source):
            return source_or_reason
        sentences.append(f"{path} {source_or_reason}.")
    raise Refused(" ".join(sentences), hint)


def _has_driver(path: Path) -> bool:
    """Return whether a tree has the driver's code. Headers packages have only its Makefiles."""
    return os.path.isfile(path / DRIVER / "amdkfd/kfd_topology.c")
