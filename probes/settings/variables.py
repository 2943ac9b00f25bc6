"""Name the variables that ROCm reads, and find the Python that the variables lead to."""

import os
import re
from collections.abc import Mapping
from os.path import join

from rdna1fix.errors import BadInput, Refused
from rdna1fix.probes.tree import Tree

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
OVERRIDE_PATTERN = rf"{OVERRIDE}(?:_[0-9]+)?"
FINE_GRAIN = "HSA_FORCE_FINE_GRAIN_PCIE"
ROCR_VISIBLE = "ROCR_VISIBLE_DEVICES"
HIP_VISIBLE = "HIP_VISIBLE_DEVICES"
CUDA_VISIBLE = "CUDA_VISIBLE_DEVICES"
VISIBILITY = (ROCR_VISIBLE, HIP_VISIBLE, CUDA_VISIBLE)
# These variables are read by our start-up hook, profiles/hook.py.
NO_OVERRIDE = "RDNA1FIX_NO_OVERRIDE"
OLD_PREFIX = "RDNA1FIX_OLD_PREFIX"
NEW_PYTHON = "RDNA1FIX_NEW_PYTHON"
DETOURS = "RDNA1FIX_DETOURS"
CHECK = "RDNA1FIX_CHECK"
#: The folder of a shared PyTorch.
TORCH = "RDNA1FIX_TORCH"
#: The folder of packages of the environment that the shared PyTorch is for.
SITE = "RDNA1FIX_SITE"
NO_MIOPEN = "RDNA1FIX_NO_MIOPEN"
HOOK_VARIABLES = (NO_OVERRIDE, OLD_PREFIX, NEW_PYTHON, DETOURS, CHECK, SITE, TORCH, NO_MIOPEN)

_RELEVANT = re.compile(
    rf"(HSA|MIOPEN|ROCBLAS)_\w+|{ROCR_VISIBLE}|{HIP_VISIBLE}|{CUDA_VISIBLE}"
    r"|GPU_DEVICE_ORDINAL|GLIBC_TUNABLES|ROCM_PATH|PYTORCH_ROCM_ARCH|OLLAMA_VULKAN"
)


def is_override(name: str) -> bool:
    """Return whether a variable is the global override or a per-node one."""
    return re.fullmatch(OVERRIDE_PATTERN, name) is not None


def steers_miopen(name: str) -> bool:
    """Return whether a variable changes which kernels MIOpen picks."""
    return name.startswith(("MIOPEN_DEBUG_", "MIOPEN_FIND_", "MIOPEN_DEVICE_"))


def relevant(env: Mapping[str, str]) -> dict[str, str]:
    """Return only the variables that matter for a diagnosis."""
    return {name: env[name] for name in sorted(env) if _RELEVANT.fullmatch(name)}


def process_environment(tree: Tree, pid: int) -> dict[str, str]:
    """Return the variables that a running process was started with."""
    try:
        content = tree.locate(f"/proc/{pid}/environ").read_bytes()
    except PermissionError as error:
        raise Refused(
            f"Process {pid} belongs to another user, so its variables cannot be read.",
            "Run this command as that user, or as root.",
        ) from error
    except OSError as error:
        raise BadInput(
            f"There is no process {pid}.", "Find its id with `pgrep -a python` or `pgrep ollama`."
        ) from error
    entries = (os.fsdecode(entry).partition("=") for entry in reversed(content.split(b"\0")))
    return {name: value for name, equals, value in entries if equals}  # getenv takes the first


def find_python(
    explicit: str | None, env: Mapping[str, str], tree: Tree | None = None
) -> str | None:
    """Return the named Python, or else that of the active environment, or else that on PATH.

    Links are not followed, because a venv's Python is a link. Raise `BadInput` if the named Python
    does not exist.
    """
    tree = tree or Tree()
    folders = [folder for folder in env.get("PATH", os.defpath).split(":") if folder]
    if explicit is None:
        active = [
            join(env[name], "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)
        ]
        places = [
            join(folder, name) for folder in active + folders for name in ("python", "python3")
        ]
    else:
        places = []
        if "/" not in explicit:
            places += [join(folder, explicit) for folder in folders]
        places += [explicit, join(explicit, "bin/python"), join(explicit, "bin/python3")]
    for place in map(os.path.abspath, places):
        if os.path.isfile(tree.locate(place)) and os.access(tree.locate(place), os.X_OK):
            return place
    if explicit is not None:
        hint = "Name the Python that has your PyTorch, such as venv/bin/python."
        raise BadInput(f"{explicit} is not a Python that can be run.", hint)
    return None
