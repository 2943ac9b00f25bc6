"""Find the libraries of one ROCm installation, by the names of their files. Nothing is loaded."""

import os
import re
import zlib
from glob import escape, glob
from os.path import basename, dirname, join, realpath

from rdna1fix import debug

HIP, ROCBLAS, MIOPEN, RUNTIME = "libamdhip64", "librocblas", "libMIOpen", "libhsa-runtime64"
#: A venv has them deepest, in lib/python3.12/site-packages/torch/lib.
MOST_LEVELS = 5
#: AMD's wheels spread one installation over several packages whose names begin like this.
_WHEEL = "_rocm_sdk_"


def library_in(folder: str, name: str) -> str | None:
    """Return the path of a library that is directly in this folder, or None."""
    paths = sorted(glob(join(escape(folder), f"{name}.so*")))
    named = (path for path in paths if re.fullmatch(rf"{name}\.so[-.\w]*", basename(path)))
    return next(filter(os.path.isfile, named), None)


def _subfolders(folder: str) -> list[str]:
    with debug.ignoring(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    return []


def find_installation(top: str) -> str | None:
    """Return the folder nearest to `top` that has the HIP library.

    That folder's path is our name for the installation.
    """
    level = [os.path.abspath(top)]
    for _ in range(MOST_LEVELS + 1):
        for folder in level:
            if library_in(folder, HIP):
                return folder
        level = [inner for folder in level for inner in _subfolders(folder)]
    return None


def folders_of(installation: str) -> list[str]:
    """Return all the folders in which an installation keeps libraries."""
    package = dirname(installation)
    if not basename(package).startswith(_WHEEL):
        return [installation]
    others = sorted(glob(join(escape(dirname(package)), f"{_WHEEL}*", "lib")))
    return list(dict.fromkeys([installation, *others]))


def libraries_of(installation: str) -> dict[str, str]:
    """Return the path of each library that an installation has, by the library's name."""
    found: dict[str, str] = {}
    for folder in folders_of(installation):
        for name in (HIP, RUNTIME, ROCBLAS, MIOPEN):
            if path := library_in(folder, name):
                found.setdefault(name, path)
    return found


def fingerprint(installation: str) -> str:
    """Return a short text that changes when one of the libraries gets another name or size."""
    files = [realpath(path) for path in libraries_of(installation).values()]
    if not files:
        return "not found"
    sizes = [(basename(path), os.path.getsize(path)) for path in files]
    return f"{basename(files[0])} ({zlib.crc32(ascii(sizes).encode()):08x})"
