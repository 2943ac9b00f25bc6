"""Find the GPU software outside Python, and tell which release a library belongs to."""

import os
import re
from collections.abc import Iterator, Mapping
from os.path import basename, dirname, join

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree

SYSTEM_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib")

_ROCM_LIBRARY = re.compile(r"lib(roc|hip|rccl|MIOpen|torch_hip).*\.so.*|rocblas|hipblaslt")
_LLAMA_PROGRAMS = ("llama-server", "llama-cli", "llama")
_RELEASE = r"\d{1,2}\.\d{1,3}(?:\.\d{1,3})?"


@frozen
class Software:
    """`ollama`, `llama.cpp`, `ROCm` or `distribution`, and the places that may hold its code."""

    name: str
    paths: tuple[str, ...] = ()


def _path_list(env: Mapping[str, str], name: str) -> list[str]:
    return [folder for folder in env.get(name, "").split(":") if folder.startswith("/")]


def rocm_roots(tree: Tree, env: Mapping[str, str]) -> list[str]:
    """Return the folders of AMD's own ROCm installations, with the one in use first."""
    versioned = [name for name in tree.names("/opt") if name.startswith("rocm")]
    versioned.sort(key=lambda name: [int(n) for n in re.findall(r"\d+", name)], reverse=True)
    roots = [*_path_list(env, "ROCM_PATH"), "/opt/rocm", *(f"/opt/{name}" for name in versioned)]
    roots = [tree.resolve(root) for root in roots if tree.exists(root)]
    return [root for root in dict.fromkeys(roots) if root not in ("/", "/usr")]


def library_folders(tree: Tree, env: Mapping[str, str]) -> list[str]:
    """Return the folders from which a program that bundles no ROCm gets its libraries."""
    own = [join(root, "lib") for root in rocm_roots(tree, env)]
    return [*_path_list(env, "LD_LIBRARY_PATH"), *own, *SYSTEM_FOLDERS]


def find_others(tree: Tree, env: Mapping[str, str]) -> tuple[Software, ...]:
    """Return the installed GPU software other than PyTorch, whether or not it has GPU code."""
    found = [Software("ROCm", (root,)) for root in rocm_roots(tree, env)]
    for name, places in (
        ("distribution", _distribution(tree)),
        ("ollama", _ollama(tree, env)),
        ("llama.cpp", _llama(tree, env)),
    ):
        existing = [tree.resolve(place) for place in places if tree.exists(place)]
        if paths := tuple(dict.fromkeys(existing)):
            found.append(Software(name, paths))
    return tuple(found)


def _programs(tree: Tree, env: Mapping[str, str], *names: str) -> list[str]:
    folders = [*_path_list(env, "PATH"), "/usr/local/bin", "/usr/bin"]
    places = (join(folder, name) for folder in dict.fromkeys(folders) for name in names)
    return [tree.resolve(place) for place in places if tree.exists(place)]


def _distribution(tree: Tree) -> Iterator[str]:
    for folder in SYSTEM_FOLDERS:
        yield from (join(folder, n) for n in filter(_ROCM_LIBRARY.fullmatch, tree.names(folder)))


def _ollama(tree: Tree, env: Mapping[str, str]) -> Iterator[str]:
    for program in _programs(tree, env, "ollama"):
        yield from (join(dirname(dirname(program)), "lib/ollama"), program)
    yield from ("/usr/local/lib/ollama", "/usr/lib/ollama", "/usr/lib64/ollama")
    yield from ("/usr/share/ollama/lib", *_path_list(env, "OLLAMA_LIBRARY_PATH"))


def _llama(tree: Tree, env: Mapping[str, str]) -> Iterator[str]:
    for program in _programs(tree, env, *_LLAMA_PROGRAMS):
        beside = (dirname(program), join(dirname(dirname(program)), "lib"))
        yield from (program, *(join(folder, "libggml-hip.so") for folder in beside))
    for folder in SYSTEM_FOLDERS:
        yield from (join(folder, "ggml"), join(folder, "libggml-hip.so"))


def has_vulkan_driver(tree: Tree, env: Mapping[str, str]) -> bool:
    """Return whether Vulkan's loader will find an AMD or Mesa driver, or is told of a driver."""
    shared = [*_path_list(env, "XDG_DATA_DIRS"), "/etc", "/usr/local/share", "/usr/share"]
    names = (name for folder in shared for name in tree.names(f"{folder}/vulkan/icd.d"))
    is_told = env.get("VK_DRIVER_FILES") or env.get("VK_ICD_FILENAMES")
    return bool(is_told) or any(
        re.fullmatch(r"(radeon|amd)(?!.*(686|32)).*\.json", n) for n in names
    )


def rocm_release(tree: Tree, library: str) -> str | None:
    """Return the ROCm release of a library that came without PyTorch."""
    real = tree.resolve(library)
    if match := re.search(r"\.so\.\d+\.\d+\.(\d{1,2})(0\d)(0\d)$", real):  # AMD's: 60204 is 6.2.4
        return ".".join(str(int(number)) for number in match.groups())
    folder = dirname(real)
    for stated in (_info_version(tree, dirname(folder)), _package_version(tree, real)):
        if stated:
            return stated
    hip = (re.fullmatch(r"libamdhip64\.so\.(\d+\.\d+)\.\d+.*", n) for n in tree.names(folder))
    return next((match[1] for match in hip if match), None)


def stated_release(tree: Tree, env: Mapping[str, str]) -> str | None:
    """Return the release that the system's ROCm states, for when its runtime is not found."""
    stated = (_info_version(tree, root) for root in rocm_roots(tree, env))
    return next(filter(None, stated), None)


def _info_version(tree: Tree, root: str) -> str | None:
    if stated := re.match(_RELEASE, tree.word(join(root, ".info/version")) or "", re.ASCII):
        return stated[0]
    if named := re.fullmatch(f"rocm-({_RELEASE})", basename(root), re.ASCII):
        return named[1]
    return None


def _package_version(tree: Tree, library: str) -> str | None:
    """Return a library's ROCm release from Debian's package, which has the same number."""
    if not library.startswith("/usr/lib/"):
        return None
    return dpkg_version(tree, "libmiopen1" if "MIOpen" in library else "libhsa-runtime64-1")


def dpkg_version(tree: Tree, package: str) -> str | None:
    """Return the upstream version of an installed Debian package."""
    path = "/var/lib/dpkg/status"
    record = (
        rf"Package: {re.escape(package)}\nStatus: \w+ ok installed\n(?:.+\n)*?Version: (?:\d+:)?"
    )
    match = re.search(f"{record}({_RELEASE})".encode(), tree.data(path, limit=64 << 20) or b"")
    return match[1].decode() if match else None


def glibc_version(tree: Tree) -> str | None:
    """Return the version of glibc, or None if it is unknown."""
    if tree.live:
        try:
            return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
        except (OSError, ValueError):
            debug.swallowed()
            return None
    for folder in (*SYSTEM_FOLDERS, "/lib/x86_64-linux-gnu", "/lib64"):
        banner = re.search(rb"release version (\d\.\d+)", tree.data(f"{folder}/libc.so.6") or b"")
        if banner:
            return banner[1].decode()
    return dpkg_version(tree, "libc6")
