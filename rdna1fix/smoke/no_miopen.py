"""Turn MIOpen off as soon as a program imports PyTorch, which has no variable for that.

rdna1fix copies this file, as sitecustomize.py, into a folder that it puts first on PYTHONPATH.
It runs in the user's own Python, from 3.8.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class Loader:
    """PyTorch's own loader, with one more step at the end."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        module.backends.cudnn.enabled = False


class Finder:
    """It stays in place, for a library may look PyTorch up long before it imports it."""

    asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self.asking:
            return None
        self.asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.asking = False
        if spec and spec.loader:
            spec.loader = Loader(spec.loader)
        return spec


def run_hidden_sitecustomize() -> None:
    """Python loads only the first sitecustomize that it finds, and the user may have another."""
    here = os.path.dirname(os.path.realpath(__file__))
    others = [folder for folder in sys.path if os.path.realpath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def install() -> None:
    try:
        run_hidden_sitecustomize()
    finally:
        if "torch" in sys.modules:
            sys.modules["torch"].backends.cudnn.enabled = False
        else:
            sys.meta_path.insert(0, Finder())


if __name__ == "sitecustomize":
    install()
