"""What a profile does inside a program's own Python, where no variable can do it.

rdna1fix copies this file, as sitecustomize.py, into a folder that it puts first on PYTHONPATH.
In a folder named no-miopen it turns MIOpen off; variables tell it the rest. It needs Python 3.8.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every program
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(os.path.realpath(__file__))
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def after_torch(torch: Any) -> None:
    if os.path.basename(HERE) == "no-miopen":
        torch.backends.cudnn.enabled = False
    if setting := os.environ.get("RDNA1FIX_DETOURS"):
        importlib.import_module("rdna1fix_inside.detours").apply(setting)
    if "RDNA1FIX_CHECK" in os.environ:
        importlib.import_module("rdna1fix_inside.watch").start()


def leave_the_old_environment() -> None:
    """A launcher has started the Python that failed. Give its arguments to the one that passed."""
    python = os.environ.get("RDNA1FIX_NEW_PYTHON")
    is_old = os.path.realpath(sys.prefix) == os.environ.get("RDNA1FIX_OLD_PREFIX")
    if python and is_old and python != sys.executable:
        with open("/proc/self/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read()).split("\0")[1:-1]
        if "rdna1fix" not in map(os.path.basename, arguments[:2]):
            try:
                os.execv(python, [python, *arguments])
            except OSError as error:
                os.write(2, f"rdna1fix: cannot start {python}: {error.strerror}\n".encode())
                os._exit(3)


def keep_the_override_out() -> None:
    """What a launcher has set goes. What the program sets stays in Python, unseen by ROCm."""
    for name in [name for name in os.environ if name.startswith(OVERRIDE)]:
        del os.environ[name]
    real = os.putenv

    def putenv(name: Any, value: Any, /) -> None:
        if not os.fsdecode(name).startswith(OVERRIDE):
            real(name, value)

    os.putenv = putenv


class Loader:
    """PyTorch's own loader, with one more step at the end."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        after_torch(module)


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
    ours = os.path.dirname(HERE)
    others = [folder for folder in sys.path if os.path.dirname(os.path.realpath(folder)) != ours]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def install() -> None:
    leave_the_old_environment()
    if "RDNA1FIX_NO_OVERRIDE" in os.environ:
        keep_the_override_out()
    if "RDNA1FIX_CHECK" in os.environ:
        importlib.import_module("rdna1fix_inside").follow_threads()
    try:
        run_hidden_sitecustomize()
    finally:
        if "torch" in sys.modules:
            after_torch(sys.modules["torch"])
        else:
            sys.meta_path.insert(0, Finder())


if __name__ == "sitecustomize":
    install()
