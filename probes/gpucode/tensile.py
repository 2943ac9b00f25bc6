"""Read the targets of Tensile's data and of MIOpen's databases from their file names.

Tensile's data holds the matrix kernels of rocBLAS and hipBLASLt.
"""

import re
from collections.abc import Iterable
from os.path import basename, dirname, join

from rdna1fix.probes.gpucode.facts import Bundles, Library, Role
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.targets import PROCESSOR, in_file_name, processor

_INDEX = re.compile(rf"TensileLibrary(?:_(?:lazy_)?({PROCESSOR})[^_.]*)?\.(?:dat|yaml)(?:\.zlib)?")
_TARGET_FOLDER = re.compile(rf"(?:{PROCESSOR})(?:[-:]xnack[+-])?")
_DATABASE = re.compile(r"(gfx(?:1\d{3}|[89][0-9a-f]{2})).*\.kdb")
_OPTIONAL = {"hipblaslt", "hipsparselt"}


def is_tensile(name: str) -> bool:
    """Return whether a file of this name belongs to Tensile's data."""
    return name.startswith(("TensileLibrary", "Kernels.so-"))


def is_index(name: str) -> bool:
    """Return whether this is one of Tensile's indexes, which choose kernels and hold no code."""
    return is_tensile(name) and name.endswith((".dat", ".yaml", ".zlib"))


def folder_of(path: str) -> str:
    """Return the folder of Tensile data that a file belongs to.

    Some such folders have a subfolder for each target.
    """
    parent = dirname(path)
    if _TARGET_FOLDER.fullmatch(basename(parent)):
        return dirname(parent)
    return parent


def find_folder(files: Files, rocblas: str) -> str:
    """Return where this rocBLAS library looks for its data, whether or not the data is there."""
    base = dirname(files.resolve(rocblas))
    versions = (join(version, "library") for version in files.listing(join(base, "rocblas")))
    major = basename(files.resolve(rocblas)).partition(".so.")[2].partition(".")[0]
    by_version = sorted(versions, key=lambda place: f"/rocblas/{major}." not in place)  # Debian
    places = [join(base, "rocblas/library"), *by_version, join(base, "library")]
    places += [join(dirname(base), "rocblas/lib/library")]  # ROCm up to 5.1
    found = next(filter(None, map(files.listing, places)), None)
    return dirname(found[0]) if found else places[0]


def _parts(files: Files, folder: str) -> list[list[str]]:
    paths = files.listing(folder)
    return [paths, *(files.listing(p) for p in paths if _TARGET_FOLDER.fullmatch(basename(p)))]


def code_files(files: Files, folder: str) -> list[str]:
    """Return the code objects in a folder of Tensile data."""
    return [p for part in _parts(files, folder) for p in part if p.endswith((".co", ".hsaco"))]


def read_folder(files: Files, folder: str) -> Library:
    """Return the targets for which rocBLAS finds an index in this folder.

    Code without an index does not count, because rocBLAS aborts without one.
    """
    targets: set[str] = set()
    notes = []
    for paths in _parts(files, folder):
        for path in paths:
            index = _INDEX.fullmatch(basename(path))
            if not index or not files.exists(path):
                continue
            target = index[1]
            if not target:  # All targets share this index.
                targets |= _coded(paths)
                continue
            targets.add(target)
            real = in_file_name(basename(files.resolve(path)))
            if real and processor(real) != target:
                notes.append(f"the index for {target} is only a link to {real}'s")
    if not files.listing(folder):
        notes.append("the folder is missing or empty")
    optional = not _OPTIONAL.isdisjoint(folder.split("/")[-3:])
    role: Role = "hipblaslt" if optional else "tensile"
    return Library(
        folder, role, _one_bundle(targets), note="; ".join(notes) or None, is_folder=True
    )


def read_index(files: Files, path: str) -> Library:
    """Return the targets of one index.

    An index that all targets share stands for the code in its folder.
    """
    target = in_file_name(basename(path))
    targets = {target} if target else _coded(files.listing(dirname(path)))
    return Library(path, "tensile", _one_bundle(targets))


def read_databases(path: str, names: Iterable[str]) -> Library:
    """Return the targets of MIOpen's `.kdb` files of these names."""
    matches = filter(None, map(_DATABASE.fullmatch, names))
    bundles = _one_bundle({match[1] for match in matches})
    return Library(path, "kdb", bundles, is_folder=not path.endswith(".kdb"))


def _coded(paths: Iterable[str]) -> set[str]:
    names = (basename(path) for path in paths if path.endswith((".co", ".hsaco")))
    return set(filter(None, map(in_file_name, names)))


def _one_bundle(targets: set[str]) -> tuple[Bundles, ...]:
    if not targets:
        return ()
    return (Bundles(tuple(sorted(targets))),)
