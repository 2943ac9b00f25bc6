"""Find the files of GPU code for `audit`, in the places that a user names or on the machine.

A file that the user names is always read. In a folder or a wheel, only these are considered:

- programs, which are the files whose names have no dot;
- libraries (`.so`), code objects, bundles and archives (`.hsaco`, `.co`, `.hipfb`, `.bundle`, `.o`,
  `.out`, `.kpack`);
- wheels (`.whl`), which are read without being unpacked;
- Tensile's indexes and MIOpen's `.kdb` files, whose targets are taken from their names.

For a Python, that search covers the packages whose names begin with `torch`, `_rocm_sdk` or
`llama_cpp`, and the system's libraries that its PyTorch loads. If nothing is named, it covers the
active Python, ROCm, the distribution's ROCm libraries, ollama and llama.cpp.

library.py lists the forms of GPU code that are read.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os.path import basename, dirname, isdir

from rdna1fix import debug
from rdna1fix.elf import Damaged
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode import tensile
from rdna1fix.probes.gpucode.facts import Library
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.library import read_library
from rdna1fix.probes.gpucode.wheel import WheelFiles
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.packages import Packages
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.software.installations import find_others
from rdna1fix.probes.software.stack import probe_stack
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

MAX_FILES = 2_000_000


#: Programs, which have no ending; libraries, code objects and archives; Tensile's indexes.
_CANDIDATE = re.compile(
    r"[^.]+|.+\.(?:so(?:\.\d+)*|hsaco|co|hipfb|bundle|o|out|kpack|kdb|whl)|TensileLibrary.*"
)
_GPU_PACKAGES = ("torch", "_rocm_sdk", "llama_cpp")
_PSEUDO_FILE_SYSTEMS = ("/proc", "/sys", "/dev")


@frozen
class Found:
    """A library that was found, and the `Files` through which it can be read again."""

    files: Files
    library: Library


def survey(
    paths: Sequence[str], python: str | None, env: Mapping[str, str], progress: Progress
) -> list[Found]:
    """Find the GPU code in these places and this Python.

    With neither, search all that is installed.
    """
    search = _Survey(env, progress)
    search.add_named(paths)
    if python or not paths:
        search.add_python(python)
    if not (python or paths):
        search.add_installed()
    return search.found


class _Survey:
    def __init__(self, env: Mapping[str, str], progress: Progress) -> None:
        self._env, self._progress = env, progress
        self._tree = Tree()
        self._disk = Files(self._tree)
        self._wheels = WheelFiles(self._disk)
        self._members: dict[str, list[str]] = {}
        self._seen: set[str] = set()
        self.found: list[Found] = []

    def add_named(self, names: Sequence[str]) -> None:
        for name in names:
            if not os.path.exists(name):
                raise BadInput(
                    f"{name} does not exist.",
                    "Name a library, a folder, a Python environment or a wheel. "
                    "To audit all that is installed, name nothing.",
                )
        paths = [os.path.abspath(name) for name in names]
        wheels = [path for path in paths if _is_wheel(path) or self._is_zip(path)]
        self._open_wheels(wheels, named=True)
        for path in sorted(paths, key=isdir):
            if isdir(path):
                if _is_venv(path):
                    self.add_python(path)
                self._add_place(path)
            elif path in wheels:
                self._add_wheel(path, named=True)
            elif re.fullmatch(r"python[\d.]*t?", basename(path)):
                self.add_python(path)
            else:
                self._add_file(path)

    def add_python(self, python: str | None) -> None:
        """Add a Python's GPU packages, and the system's libraries if its PyTorch loads those."""
        executable = find_python(python, self._env)
        if executable is None:
            return
        interpreter = read_interpreter(self._tree, executable, self._env)
        for library in probe_stack(self._tree, self._env, executable, None).libraries:
            if library.role == "tensile":
                self._add_tensile(self._disk, library.path)
            elif self._is_new(self._disk, library.path):
                self.found.append(Found(self._disk, library))
        for path in Packages(self._tree, interpreter.search_path).starting_with(*_GPU_PACKAGES):
            self._add_place(path)

    def add_installed(self) -> None:
        for installation in find_others(self._tree, self._env):
            for path in installation.paths:
                self._add_place(path)
                if installation.name == "ROCm" and os.path.islink(f"{path}/lib"):
                    self._add_place(f"{path}/lib")

    def _is_zip(self, path: str) -> bool:
        with debug.ignoring(Damaged), self._disk.open(path) as span:
            return span.peek(0, 4) == b"PK\3\4"
        return False

    def _is_new(self, files: Files, path: str) -> bool:
        real = files.resolve(path)
        new = real not in self._seen
        self._seen.add(real)
        return new

    def _add_file(self, path: str) -> None:
        name, disk = basename(path), self._disk
        if not self._is_new(disk, path):
            return
        library: Library | None
        if name.endswith(".kdb"):
            library = tensile.read_databases(path, [name])
        elif tensile.is_index(name):
            library = tensile.read_index(disk, path)
        else:
            library = read_library(disk, path, named=True)
        assert library is not None
        self.found.append(Found(disk, replace(library, named=True)))
        if library.role == "rocblas" and disk.exists(data := tensile.find_folder(disk, path)):
            self._add_tensile(disk, data)

    def _add_place(self, place: str) -> None:
        paths = list(self._walk(place)) if isdir(place) else [place]
        wheels = list(filter(_is_wheel, paths))
        self._open_wheels(wheels, named=False)
        self._add_all(self._disk, (path for path in paths if not path.endswith(".whl")))
        for wheel in wheels:
            self._add_wheel(wheel, named=False)

    def _walk(self, top: str) -> Iterator[str]:
        """Yield the files that could hold GPU code. Links to folders are not followed."""
        folders, count = [top], 0
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
            except OSError as error:
                problem = f"cannot be read: {error.strerror}"
                unread = Library(folder, problem=problem, named=folder == top)
                self.found.append(Found(self._disk, unread))
                continue
            count += len(entries)
            if count > MAX_FILES:
                raise BadInput(f"{top} holds over {MAX_FILES:,} files.", "Name a smaller folder.")
            inner = (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
            folders += [path for path in inner if path not in _PSEUDO_FILE_SYSTEMS][::-1]
            yield from (
                e.path for e in entries if _CANDIDATE.fullmatch(e.name) and os.path.isfile(e)
            )

    def _add_all(self, files: Files, paths: Iterable[str]) -> None:
        databases = defaultdict(list)
        data: dict[str, None] = {}
        for path in paths:
            name = basename(path)
            if name.endswith(".kdb"):
                databases[dirname(path)].append(name)
            elif tensile.is_tensile(name):
                data[tensile.folder_of(path)] = None
            elif (library := read_library(files, path)) and self._is_new(files, path):
                self.found.append(Found(files, library))
                if library.role == "rocblas" and not library.problem:
                    data[tensile.find_folder(files, path)] = None
        for folder in data:
            self._add_tensile(files, folder)
        for folder, names in databases.items():
            if self._is_new(files, f"{folder}/*.kdb"):
                self.found.append(Found(files, tensile.read_databases(folder, names)))

    def _add_tensile(self, files: Files, folder: str) -> None:
        if not self._is_new(files, folder):
            return
        data = tensile.read_folder(files, folder)
        self.found.append(Found(files, data))
        if files is self._disk:  # in a wheel this would mean inflating gigabytes
            for path in tensile.code_files(files, folder):
                library = read_library(files, path)
                if library and library.problem:
                    self.found.append(Found(files, replace(library, role=data.role)))

    def _open_wheels(self, wheels: Iterable[str], named: bool) -> None:
        """Open all these wheels before any is read. A library in one may have code in another."""
        for wheel in wheels:
            if self._is_new(self._disk, wheel):
                try:
                    self._members[wheel] = self._wheels.add(wheel)
                except Damaged as error:
                    unread = Library(wheel, problem=str(error), named=named)
                    self.found.append(Found(self._disk, unread))

    def _add_wheel(self, wheel: str, named: bool) -> None:
        if wheel not in self._members:
            return
        paths = [path for path in self._members.pop(wheel) if _CANDIDATE.fullmatch(basename(path))]
        first = len(self.found)
        self._add_all(self._wheels, self._counted(f"Reading {basename(wheel)}", paths))
        inside = [found.library for found in self.found[first:]]
        if named and all(library.role == "other" for library in inside):
            own = [replace(library, named=True) for library in inside]
            own = own or [Library(wheel, named=True)]
            self.found[first:] = [Found(self._wheels, library) for library in own]

    def _counted(self, what: str, paths: Sequence[str]) -> Iterator[str]:
        for done, path in enumerate(paths):
            self._progress(what, done, len(paths))
            yield path


def _is_venv(folder: str) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg") and os.access(f"{folder}/bin/python", os.X_OK)


def _is_wheel(path: str) -> bool:
    return path.endswith((".whl", ".zip")) and not isdir(path)
