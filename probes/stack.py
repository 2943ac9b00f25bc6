"""The user's PyTorch, the ROCm that it will load, and the GPU code in both."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rdna1fix.probes.gpucode.facts import Library
from rdna1fix.probes.tree import Tree


@dataclass(frozen=True)
class Torch:
    """A PyTorch, as its `version.py` describes it."""

    folder: str
    version: str
    hip: str | None = None
    cuda: str | None = None
    rocm: str | None = None

    @property
    def built_with(self) -> str | None:
        """The ROCm release that it was built with; None for a CPU or CUDA build."""
        local = re.search(r"\+rocm(?:sdk)?(\d{1,2}\.[\d.]*\d)", self.version)
        hip = re.match(r"\d+\.\d+", self.hip or "")
        return self.rocm or (local and local[1]) or (hip and hip[0]) or None


@dataclass(frozen=True)
class Installation:
    """GPU software outside Python: `ollama`, `llama.cpp`, `ROCm` or `distribution`."""

    name: str
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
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
    others: tuple[Installation, ...] = ()

    @property
    def built_with(self) -> str | None:
        """The ROCm release that torch was built with; None without a ROCm PyTorch."""
        return self.torch.built_with if self.torch else None

    def has(self, name: str) -> bool:
        """Whether an installation of this name is present."""
        return any(other.name == name for other in self.others)


def probe_stack(tree: Tree, env: Mapping[str, str], python: str | None, pid: int | None) -> Stack:
    """Inspect the Python in use, or a running process."""
    return Stack()
