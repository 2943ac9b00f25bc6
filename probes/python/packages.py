"""Find the packages that a Python would import, and read their versions without importing."""

import re
from collections.abc import Sequence
from os.path import join

from rdna1fix.frozen import frozen
from rdna1fix.probes.python.interpreter import constants
from rdna1fix.probes.tree import Tree

_NUMBERS = re.compile(r"\d{1,4}(?:\.\d{1,4}){1,2}", re.ASCII)


def _numbers(version: object) -> str | None:
    if isinstance(version, str) and (match := _NUMBERS.match(version)):
        return match[0]
    return None


@frozen
class Torch:
    """An installed PyTorch, with the versions that its `version.py` states."""

    folder: str
    version: str
    hip: str | None = None
    cuda: str | None = None
    rocm: str | None = None

    @property
    def built_with(self) -> str | None:
        """The ROCm release that it was built with; None for a CPU or CUDA build."""
        local = re.search(r"\+rocm(?:sdk)?(.+)", self.version)
        hip = ".".join((self.hip or "").split(".")[:2])  # its third number counts builds
        return _numbers(self.rocm) or _numbers(local and local[1]) or _numbers(hip)

    @property
    def release(self) -> str | None:
        """Its version's numbers alone, such as `2.0.0` for a nightly build of that."""
        return _numbers(self.version)

    @property
    def is_rocm(self) -> bool:
        """Whether this is a ROCm build."""
        return bool(self.hip or self.built_with)


class Packages:
    """The packages in the folders of one `sys.path`."""

    def __init__(self, tree: Tree, search_path: Sequence[str]) -> None:
        self.tree = tree
        self._names = {site: tree.names(site) for site in search_path}

    def folder(self, package: str) -> str | None:
        """Return a package's folder. One that an uninstall has left empty is passed over."""
        for site, names in self._names.items():
            marks = (join(site, package, name) for name in ("__init__.py", "version.py", "_C.so"))
            if package in names and any(map(self.tree.exists, marks)):
                return join(site, package)
        return None

    def version(self, package: str) -> str | None:
        """Return the numbers of a package's version, from its record's name or `version.py`."""
        record = re.compile(rf"{package}-(.+)\.(?:dist|egg)-info", re.IGNORECASE)
        folder = self.folder(package)
        for site, names in self._names.items():
            if folder in (None, join(site, package)):
                versions = [match[1] for match in map(record.fullmatch, names) if match]
                if len(versions) == 1:
                    return _numbers(versions[0])
        if folder is None:
            return None
        stated = constants(self.tree.data(join(folder, "version.py")))
        return _numbers(stated.get("version") or stated.get("__version__"))

    def torch(self) -> Torch | None:
        """Return the PyTorch that `import torch` would give."""
        folder = self.folder("torch")
        if folder is None:
            return None
        path = join(folder, "version.py")
        source = self.tree.data(path, required=True)
        stated = {k: v[:100] for k, v in constants(source).items() if isinstance(v, str)}
        if "__version__" not in stated:
            if source is not None:
                self.tree.note(path, "unparsable", "it states no version")
            return None
        version = stated["__version__"]
        return Torch(folder, version, stated.get("hip"), stated.get("cuda"), stated.get("rocm"))

    def rocm_sdk(self) -> list[str]:
        """Return the folders of AMD's ROCm wheels."""
        return self.starting_with("_rocm_sdk_core", "_rocm_sdk_libraries")

    def starting_with(self, *prefixes: str) -> list[str]:
        """Return the files and folders whose names start with one of these prefixes."""
        listings = self._names.items()
        return [join(site, n) for site, names in listings for n in names if n.startswith(prefixes)]
