"""Which packages of the environment that failed come along to a new venv, and which cannot."""

import re
from collections.abc import Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.probes.distributions import (
    Distribution,
    condas_own,
    links_to_torch,
    read_distributions,
)
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.scripts import prefix_of
from rdna1fix.probes.tree import Tree

_FOR_OLD_TORCH = "they were compiled for the old PyTorch"
_STAYING = {
    r"torch|torchvision|torchaudio|pip": "the new venv has its own",
    r"(pytorch-)?triton(-rocm|-xpu)?|(nvidia|cuda|rocm|amd-torch\w*)-.*|rocm|amdsmi|aotriton": (
        "they belong to the old PyTorch"
    ),
    r"xformers|flash-attn": _FOR_OLD_TORCH,
}


@frozen
class LeftBehind:
    name: str
    version: str
    reason: str


@frozen
class OldEnvironment:
    prefix: str = ""
    python_version: str | None = None
    carry: tuple[Distribution, ...] = ()
    left_behind: tuple[LeftBehind, ...] = ()


def installed_in(python: str, env: Mapping[str, str]) -> tuple[Distribution, ...]:
    return read_distributions(read_interpreter(Tree(), python, env).sites)


def requirements(lines: Iterable[str], python_version: str | None) -> Iterator[Requirement]:
    """Those that hold without an extra."""
    given = {"extra": "", **({"python_version": python_version} if python_version else {})}
    for line in lines:
        with debug.ignoring(ValueError):
            requirement = Requirement(line)
            if requirement.marker is None or requirement.marker.evaluate(given):
                requirement.name = canonicalize_name(requirement.name)
                yield requirement


def is_the_systems(package: Distribution) -> bool:
    return package.site.startswith("/usr/lib")


def _why_not(package: Distribution, needed: set[str]) -> str:
    for names, reason in _STAYING.items():
        if re.fullmatch(names, package.key):
            return reason
    if is_the_systems(package) and not package.files and package.key not in needed:
        return "they are the distribution's, and nothing of yours requires them"
    return _FOR_OLD_TORCH if links_to_torch(package) else ""


def read_old_environment(python: str, env: Mapping[str, str]) -> OldEnvironment:
    interpreter = read_interpreter(Tree(), python, env)
    prefix, packages = prefix_of(interpreter.executable), read_distributions(interpreter.sites)
    lines = (line for one in packages if not is_the_systems(one) for line in one.requires)
    needed = {one.name for one in requirements(lines, interpreter.version)}
    reasons = [(package, _why_not(package, needed)) for package in packages]
    reasons += [(one, "they are conda's, and no Python packages") for one in condas_own(prefix)]
    return OldEnvironment(
        prefix,
        interpreter.version,
        tuple(package for package, reason in reasons if not reason),
        tuple(LeftBehind(one.name, one.version, reason) for one, reason in reasons if reason),
    )
