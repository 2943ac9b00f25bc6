"""The user's PyTorch, the ROCm that it will load, and the GPU code in both."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from os.path import abspath, basename, dirname, join

from rdna1fix import debug
from rdna1fix.elf import Damaged, Elf
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes import rocm_libraries, software
from rdna1fix.probes.environment import find_python
from rdna1fix.probes.gpucode import tensile
from rdna1fix.probes.gpucode.facts import Library
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.library import read_library, role_of, stem
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.links import EnvironmentLink
from rdna1fix.probes.packages import Packages, Torch
from rdna1fix.probes.process import RunningProgram, read_process
from rdna1fix.probes.software import Software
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
    """Libraries of torch's that ask for an executable stack."""
    others: tuple[Software, ...] = ()
    link: EnvironmentLink | None = field(default=None, metadata={"stored": False})
    """The link whose settings the Python applies."""
    is_shared: bool = False
    """Its PyTorch is one that rdna1fix has laid over it."""

    @property
    def built_with(self) -> str | None:
        return self.torch.built_with if self.torch else None

    def has(self, name: str) -> bool:
        return any(other.name == name for other in self.others)


@frozen
class _Folders:
    tree: Tree
    paths: Sequence[str]


@frozen
class _Located:
    tree: Tree
    path: str


def probe_stack(tree: Tree, env: Mapping[str, str], python: str | None, pid: int | None) -> Stack:
    """Inspect the Python in use, or a running process, whose environment `env` then is."""
    process = read_process(tree, pid, env) if pid is not None else None
    system = process.tree if process else tree
    mapped = process.mapped if process else ()
    home, executable = _choose_python(tree, env, python, process)
    interpreter = read_interpreter(home, executable, env) if executable else None
    search_path = [*_imported_from(mapped), *(interpreter.search_path if interpreter else ())]
    packages = Packages(home, search_path)
    torch = packages.torch()
    rocm_torch = torch if torch and torch.is_rocm else None

    sources = [_Folders(system, mapped), *([_bundled(packages, rocm_torch)] if rocm_torch else [])]
    installed = _Folders(system, _files_in(system, software.library_folders(system, env)))
    rocm = _first_of_each([*sources, installed])
    in_use = rocm if rocm_torch else _first_of_each(sources)
    libraries = [
        *_read(home, _own_libraries(packages, rocm_torch) if rocm_torch else ()),
        *(_process_libraries(process) if process else ()),
        *_rocm_libraries(in_use),
        *_tensile_data(in_use.get(_ROCBLAS), packages, rocm_torch, env),
    ]
    for library in libraries:
        if library.problem:
            tree.note(library.path, "unparsable", library.problem)
    runtime, miopen = rocm.get(_RUNTIME), rocm.get(_MIOPEN)
    stated = _stated_release(system, env, rocm_torch)
    return Stack(
        python=executable,
        python_version=interpreter.version if interpreter else None,
        torch=torch,
        numpy_version=packages.version("numpy"),
        glibc_version=software.glibc_version(system),
        runtime_version=_release(runtime, packages, rocm_torch) if runtime else stated,
        runtime_path=runtime.path if runtime else None,
        miopen_version=_release(miopen, packages, rocm_torch) if miopen else stated,
        libraries=tuple(libraries),
        executable_stacks=tuple(_executable_stacks(home, rocm_torch)) if rocm_torch else (),
        others=software.find_others(system, env),
        link=interpreter.link_in_effect if interpreter else None,
        is_shared=bool(interpreter and interpreter.build),
    )


def probe_rocm_stack(tree: Tree, installation: str, python: str) -> Stack:
    """The stack of a test that calls one ROCm installation directly, without PyTorch."""
    packages = Packages(tree, [dirname(dirname(installation))])  # in case it came in a wheel
    files, torch = rocm_libraries.libraries_of(installation), packages.torch()
    releases = {
        name: _release(_Located(tree, path), packages, torch) for name, path in files.items()
    }
    return Stack(
        python=python,
        glibc_version=software.glibc_version(tree),
        runtime_version=releases.get(_RUNTIME),
        runtime_path=files.get(_RUNTIME),
        miopen_version=releases.get(_MIOPEN),
    )


def rocm_installations(tree: Tree, env: Mapping[str, str], stack: Stack) -> list[str]:
    """The folders of all the ROCm installations that we know of on this computer."""
    usual = software.library_folders(tree, env)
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
    """The Python and its tree. One that is named is looked for on this computer first."""
    if python is None:
        return (process.tree, process.python) if process else (tree, find_python(None, env, tree))
    if not tree.live:
        live = Tree()
        live.gaps = tree.gaps
        with debug.ignoring(BadInput):
            return live, find_python(python, env, live)
    return tree, find_python(python, env, tree)


def _imported_from(mapped: Iterable[str]) -> list[str]:
    """Where a process has in fact found torch and NumPy, whatever it did to `sys.path`."""
    found = (re.match(r"(.+)/(?:torch/lib|numpy/_?core)/[^/]+$", path) for path in mapped)
    return list(dict.fromkeys(match[1] for match in found if match))


def _files_in(tree: Tree, folders: Iterable[str]) -> list[str]:
    listings = ((folder, tree.names(folder)) for folder in folders)
    return [join(f, name) for f, names in listings for name in names if name.startswith(_FROM_ROCM)]


def _bundled(packages: Packages, torch: Torch) -> _Folders:
    """What a ROCm PyTorch loads before the system's: its own, AMD's wheels', its conda's."""
    folders = [join(torch.folder, "lib"), *(join(sdk, "lib") for sdk in packages.rocm_sdk())]
    prefix = torch.folder.rsplit("/", 4)[0]
    if packages.tree.exists(join(prefix, "conda-meta")):
        folders.append(join(prefix, "lib"))
    return _Folders(packages.tree, _files_in(packages.tree, folders))


def _first_of_each(sources: Iterable[_Folders]) -> dict[str, _Located]:
    found: dict[str, _Located] = {}
    for source in sources:
        for path in source.paths:
            name = stem(path)
            if name in _FROM_ROCM and name not in found and source.tree.exists(path):
                found[name] = _Located(source.tree, path)
    return found


def _release(found: _Located, packages: Packages, torch: Torch | None) -> str | None:
    """The ROCm release of a library. One in a wheel has lost its version from its name."""
    real = found.tree.resolve(found.path)
    if "/_rocm_sdk_" in real:
        return packages.version("rocm_sdk_core") or (torch.built_with if torch else None)
    if torch and real.startswith(packages.tree.resolve(torch.folder) + "/"):
        return torch.built_with
    linked = torch.built_with if torch and found.path.startswith(torch.folder + "/") else None
    return software.rocm_release(found.tree, real) or linked


def _stated_release(system: Tree, env: Mapping[str, str], torch: Torch | None) -> str | None:
    """For a library that was not found. A `+rocm` wheel brings its own; a source build does not."""
    built_with = torch.built_with if torch else None
    if torch and "+rocm" in torch.version:
        return built_with
    return software.stated_release(system, env) or built_with


def _own_libraries(packages: Packages, torch: Torch) -> Iterator[str]:
    """The files in which torch and torchvision keep their own GPU code."""
    lib, names = join(torch.folder, "lib"), packages.tree.names
    yield from [join(lib, name) for name in names(lib) if stem(name) == "libtorch_hip"][:1]
    if vision := packages.folder("torchvision"):
        yield from (join(vision, name) for name in names(vision) if stem(name))


def _read(tree: Tree, paths: Iterable[str]) -> Iterator[Library]:
    return filter(None, (read_library(Files(tree), path, quick=True) for path in paths))


def _process_libraries(process: RunningProgram) -> Iterator[Library]:
    """llama.cpp and ollama have their GPU code in a library of ggml's, or in the program."""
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
    disk = Files(rocblas.tree if rocblas else packages.tree)
    folder = env.get("ROCBLAS_TENSILE_LIBPATH") if rocblas or torch else None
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
