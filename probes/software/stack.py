"""Find the user's PyTorch, the ROCm libraries that it will load, and the GPU code in both.

Each ROCm library is taken from the first of these places that has it:

1. The libraries that the process has loaded, with `--pid`.
2. The folder `lib` of a ROCm PyTorch.
3. AMD's `_rocm_sdk_*` wheels beside that PyTorch.
4. The folder `lib` of its conda environment.
5. The folders of LD_LIBRARY_PATH.
6. The folder `lib` of ROCM_PATH, of /opt/rocm, and of each /opt/rocm*, newest first.
7. The distribution's folders, such as /usr/lib/x86_64-linux-gnu.

No library is loaded to find this out.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from os.path import abspath, basename, dirname, join

from rdna1fix import debug
from rdna1fix.elf import Damaged, Elf
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode import tensile
from rdna1fix.probes.gpucode.facts import Library
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.library import read_library, role_of, stem
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.links import EnvironmentLink
from rdna1fix.probes.python.packages import Packages, Torch
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.software import installations, rocm_libraries
from rdna1fix.probes.software.installations import Software
from rdna1fix.probes.software.process import RunningProgram, read_process
from rdna1fix.probes.tree import Tree

_RUNTIME, _MIOPEN, _ROCBLAS = "libhsa-runtime64", "libMIOpen", "librocblas"
_FROM_ROCM = (_RUNTIME, _MIOPEN, _ROCBLAS, "librocrand")


@frozen
class Stack:
    """The software in use. Versions are strings for `packaging`, or None where unknown."""

    python: str | None = None
    python_version: str | None = None
    torch: Torch | None = None
    numpy_version: str | None = None
    glibc_version: str | None = None
    runtime_version: str | None = None
    """The ROCm release of the runtime that will be loaded: torch's own before the system's."""
    runtime_path: str | None = None
    miopen_version: str | None = None
    """The ROCm release that the MIOpen in use belongs to."""
    libraries: tuple[Library, ...] = ()
    """The needed libraries, and rocBLAS's data."""
    executable_stacks: tuple[str, ...] = ()
    """The libraries of PyTorch that ask for an executable stack."""
    others: tuple[Software, ...] = ()
    link: EnvironmentLink | None = field(default=None, metadata={"stored": False})
    """The link whose settings the Python applies."""
    is_shared: bool = False
    """Whether the PyTorch is a shared one, which rdna1fix has laid over the environment."""

    @property
    def built_with(self) -> str | None:
        """The ROCm release that PyTorch was built with, or None."""
        return self.torch.built_with if self.torch else None

    def has(self, name: str) -> bool:
        """Return whether this other software, such as `ollama`, is installed."""
        return any(other.name == name for other in self.others)


@frozen
class _Candidates:
    """Files of one tree that may be ROCm libraries, in the order of their priority."""

    tree: Tree
    paths: Sequence[str]


@frozen
class _Located:
    tree: Tree
    path: str


def probe_stack(tree: Tree, env: Mapping[str, str], python: str | None, pid: int | None) -> Stack:
    """Inspect the Python in use, or a running process, whose environment `env` then is."""
    process = None
    system = tree
    mapped: tuple[str, ...] = ()
    if pid is not None:
        process = read_process(tree, pid, env)
        system, mapped = process.tree, process.mapped

    python_tree, executable = _choose_python(tree, env, python, process)
    stack = Stack(python=executable)
    search_path = _imported_from(mapped)
    if executable:
        interpreter = read_interpreter(python_tree, executable, env)
        search_path += interpreter.search_path
        stack = replace(
            stack,
            python_version=interpreter.version,
            link=interpreter.link_in_effect,
            is_shared=bool(interpreter.build),
        )
    packages = Packages(python_tree, search_path)
    torch = packages.torch()
    rocm_torch = torch if torch and torch.is_rocm else None

    sources = [_Candidates(system, mapped)]
    libraries: list[Library] = []
    executable_stacks: tuple[str, ...] = ()
    if rocm_torch:
        sources.append(_bundled(packages, rocm_torch))
        libraries += _read(python_tree, _own_libraries(packages, rocm_torch))
        executable_stacks = tuple(_executable_stacks(python_tree, rocm_torch))
    installed = _Candidates(system, _files_in(system, installations.library_folders(system, env)))
    rocm = _first_of_each([*sources, installed])
    # Without a ROCm PyTorch, only the libraries that a process has loaded are known to be used.
    in_use = rocm if rocm_torch else _first_of_each(sources)
    if process:
        libraries += _process_libraries(process)
    libraries += _rocm_libraries(in_use)
    libraries += _tensile_data(in_use.get(_ROCBLAS), packages, rocm_torch, env)
    for library in libraries:
        if library.problem:
            tree.note(library.path, "unparsable", library.problem)

    stated = _stated_release(system, env, rocm_torch)

    def release_of(name: str) -> str | None:
        if name in rocm:
            return _release(rocm[name], packages, rocm_torch)
        return stated

    runtime = rocm.get(_RUNTIME)
    return replace(
        stack,
        torch=torch,
        numpy_version=packages.version("numpy"),
        glibc_version=installations.glibc_version(system),
        runtime_version=release_of(_RUNTIME),
        runtime_path=runtime.path if runtime else None,
        miopen_version=release_of(_MIOPEN),
        libraries=tuple(libraries),
        executable_stacks=executable_stacks,
        others=installations.find_others(system, env),
    )


def probe_rocm_stack(tree: Tree, installation: str, python: str) -> Stack:
    """Return the stack of a test that calls one ROCm installation directly, without PyTorch."""
    packages = Packages(tree, [dirname(dirname(installation))])  # in case it came in a wheel
    files, torch = rocm_libraries.libraries_of(installation), packages.torch()
    releases = {
        name: _release(_Located(tree, path), packages, torch) for name, path in files.items()
    }
    return Stack(
        python=python,
        glibc_version=installations.glibc_version(tree),
        runtime_version=releases.get(_RUNTIME),
        runtime_path=files.get(_RUNTIME),
        miopen_version=releases.get(_MIOPEN),
    )


def rocm_installations(tree: Tree, env: Mapping[str, str], stack: Stack) -> list[str]:
    """Return the folders of all the ROCm installations that we can find on this computer."""
    usual = installations.library_folders(tree, env)
    found = [folder for folder in usual if rocm_libraries.library_in(folder, rocm_libraries.HIP)]
    places = [path for other in stack.others if other.name == "ollama" for path in other.paths]
    if stack.python:
        packages = Packages(tree, read_interpreter(tree, stack.python, env).search_path)
        places += packages.rocm_sdk()[:1]
    found += filter(None, map(rocm_libraries.find_installation, places))
    return list({tree.resolve(folder): folder for folder in found}.values())


def _choose_python(
    tree: Tree, env: Mapping[str, str], python: str | None, process: RunningProgram | None
) -> tuple[Tree, str | None]:
    """Return the Python's tree and its path. A named one is looked for on this computer first."""
    if python is None:
        if process:
            return process.tree, process.python
        return tree, find_python(None, env, tree)
    if not tree.live:
        live = Tree()
        live.gaps = tree.gaps
        with debug.ignoring(BadInput):
            return live, find_python(python, env, live)
    return tree, find_python(python, env, tree)


def _imported_from(mapped: Iterable[str]) -> list[str]:
    """Return where a process has in fact found torch and NumPy, whatever its `sys.path` is."""
    found = (re.match(r"(.+)/(?:torch/lib|numpy/_?core)/[^/]+$", path) for path in mapped)
    return list(dict.fromkeys(match[1] for match in found if match))


def _files_in(tree: Tree, folders: Iterable[str]) -> list[str]:
    listings = ((folder, tree.names(folder)) for folder in folders)
    return [join(f, name) for f, names in listings for name in names if name.startswith(_FROM_ROCM)]


def _bundled(packages: Packages, torch: Torch) -> _Candidates:
    """Return the libraries that a ROCm PyTorch loads before those of the system."""
    folders = [join(torch.folder, "lib"), *(join(sdk, "lib") for sdk in packages.rocm_sdk())]
    prefix = torch.folder.rsplit("/", 4)[0]  # PREFIX/lib/python3.N/site-packages/torch
    if packages.tree.exists(join(prefix, "conda-meta")):
        folders.append(join(prefix, "lib"))
    return _Candidates(packages.tree, _files_in(packages.tree, folders))


def _first_of_each(sources: Iterable[_Candidates]) -> dict[str, _Located]:
    found: dict[str, _Located] = {}
    for source in sources:
        for path in source.paths:
            name = stem(path)
            if name in _FROM_ROCM and name not in found and source.tree.exists(path):
                found[name] = _Located(source.tree, path)
    return found


def _release(found: _Located, packages: Packages, torch: Torch | None) -> str | None:
    """Return the ROCm release of a library. In a wheel, its file name has no version."""
    real = found.tree.resolve(found.path)
    if "/_rocm_sdk_" in real:
        release = packages.version("rocm_sdk_core")
        if not release and torch:
            return torch.built_with
        return release
    if torch and real.startswith(packages.tree.resolve(torch.folder) + "/"):
        return torch.built_with
    release = installations.rocm_release(found.tree, real)
    if not release and torch and found.path.startswith(torch.folder + "/"):
        return torch.built_with
    return release


def _stated_release(system: Tree, env: Mapping[str, str], torch: Torch | None) -> str | None:
    """Return the release to assume for a library that was not found.

    A `+rocm` wheel brings its own ROCm. A build from source uses the system's.
    """
    if torch is None:
        return installations.stated_release(system, env)
    if "+rocm" in torch.version:
        return torch.built_with
    return installations.stated_release(system, env) or torch.built_with


def _own_libraries(packages: Packages, torch: Torch) -> Iterator[str]:
    """Yield the files in which torch and torchvision keep their own GPU code."""
    lib, names = join(torch.folder, "lib"), packages.tree.names
    for name in names(lib):
        if stem(name) == "libtorch_hip":
            yield join(lib, name)
            break
    if vision := packages.folder("torchvision"):
        yield from (join(vision, name) for name in names(vision) if stem(name))


def _read(tree: Tree, paths: Iterable[str]) -> Iterator[Library]:
    return filter(None, (read_library(Files(tree), path, quick=True) for path in paths))


def _process_libraries(process: RunningProgram) -> Iterator[Library]:
    """Yield the GPU code of llama.cpp or ollama. It is in ggml's library, or in the program."""
    yield from _read(process.tree, (path for path in process.mapped if role_of(path) == "ggml"))
    if process.executable and basename(process.executable).startswith(("llama", "ollama")):
        for program in _read(process.tree, [process.executable]):
            yield replace(program, role="ggml")


def _rocm_libraries(rocm: Mapping[str, _Located]) -> Iterator[Library]:
    for name in (_ROCBLAS, "librocrand"):
        if name in rocm:
            yield from _read(rocm[name].tree, [rocm[name].path])


def _tensile_data(
    rocblas: _Located | None, packages: Packages, torch: Torch | None, env: Mapping[str, str]
) -> Iterator[Library]:
    """Yield rocBLAS's data: from ROCBLAS_TENSILE_LIBPATH, from PyTorch, or beside the library."""
    if not (rocblas or torch):
        return
    disk = Files(rocblas.tree if rocblas else packages.tree)
    folder = env.get("ROCBLAS_TENSILE_LIBPATH")
    if not folder and torch and packages.tree.exists(join(torch.folder, "lib/rocblas/library")):
        disk, folder = Files(packages.tree), join(torch.folder, "lib/rocblas/library")
    if not folder and rocblas:
        folder = tensile.find_folder(disk, rocblas.path)
    if folder:
        yield tensile.read_folder(disk, abspath(folder))


def _executable_stacks(tree: Tree, torch: Torch) -> Iterator[str]:
    disk = Files(tree)
    for path in filter(stem, disk.listing(join(torch.folder, "lib"))):
        with debug.ignoring(Damaged), disk.open(path) as span:
            if Elf(span.read).executable_stack_flags():
                yield path
