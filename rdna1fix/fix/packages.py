"""Find which of the owner's packages their program will still have, and test their imports."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rdna1fix import debug, runner
from rdna1fix.frozen import frozen
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.executables import prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.package_metadata import (
    Distribution,
    condas_own,
    read_distributions,
)
from rdna1fix.probes.settings.variables import HIP_VISIBLE
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

_IMPORTER = Path(__file__).with_name("importer.py")
_FOR_OLD_TORCH = "they were compiled for the old PyTorch"
_REPLACED = {
    r"torch|torchvision|torchaudio": "the card's PyTorch takes their place",
    r"(pytorch-)?triton(-rocm|-xpu)?|(nvidia|cuda|rocm|amd-torch\w*)-.*|rocm|aotriton": (
        "they belong to the old PyTorch"
    ),
}


@frozen
class LeftBehind:
    """A package that the program will not have with the new PyTorch, and the reason."""

    name: str
    version: str
    reason: str


@frozen
class OldEnvironment:
    """The owner's packages, divided into those that stay in use and the rest.

    With `is_copied`, they are copied to a venv of another Python. Otherwise they stay in place.
    """

    prefix: str = ""
    python_version: str | None = None
    carry: tuple[Distribution, ...] = ()
    left_behind: tuple[LeftBehind, ...] = ()
    is_copied: bool = False


def installed_in(python: str, env: Mapping[str, str]) -> tuple[Distribution, ...]:
    """Return the packages that are installed for this Python."""
    return read_distributions(read_interpreter(Tree(), python, env).sites)


def requirements(lines: Iterable[str], python_version: str | None) -> Iterator[Requirement]:
    """Yield the requirements in these lines that apply when no extra is asked for."""
    given = {"extra": ""}
    if python_version:
        given["python_version"] = python_version
    for line in lines:
        with debug.ignoring(ValueError):
            requirement = Requirement(line)
            if requirement.marker is None or requirement.marker.evaluate(given):
                requirement.name = canonicalize_name(requirement.name)
                yield requirement


def is_the_systems(package: Distribution) -> bool:
    """Return whether the Linux distribution installed this package."""
    return package.site.startswith("/usr/lib")


def _why_not_used(package: Distribution) -> str:
    for names, reason in _REPLACED.items():
        if re.fullmatch(names, package.key):
            return reason
    is_hidden = package.record and overlay.modules_to_hide(package.key, package.record)
    if not is_hidden:
        return ""
    return _FOR_OLD_TORCH


def _why_not_copied(package: Distribution, needed: set[str]) -> str:
    if package.key == "pip":
        return "the new venv has its own"
    if not (package.version or package.files):
        return "they work only in their old place"
    if is_the_systems(package) and not package.files and package.key not in needed:
        return "they are the distribution's, and nothing of yours requires them"
    return ""


def read_old_environment(python: str, env: Mapping[str, str], is_copied: bool) -> OldEnvironment:
    """Read this Python's packages, and decide which can be used with the new PyTorch."""
    interpreter = read_interpreter(Tree(), python, env)
    prefix, packages = prefix_of(interpreter.executable), read_distributions(interpreter.sites)
    reasons = [(package, _why_not_used(package)) for package in packages]
    if is_copied:
        lines = (line for one in packages if not is_the_systems(one) for line in one.requires)
        needed = {one.name for one in requirements(lines, interpreter.version)}
        reasons = [(one, reason or _why_not_copied(one, needed)) for one, reason in reasons]
    of_conda = ""
    if is_copied:
        of_conda = "they are conda's, and are not Python packages"
    reasons += [(one, of_conda) for one in condas_own(prefix)]
    return OldEnvironment(
        prefix,
        interpreter.version,
        tuple(package for package, reason in reasons if not reason),
        tuple(LeftBehind(one.name, one.version, reason) for one, reason in reasons if reason),
        is_copied,
    )


def _module(package: Distribution) -> str | None:
    """Return the module to import for a package: the one of its name, or its only package.

    Any other file may be a program, which an import would run.
    """
    name = package.key.replace("-", "_")
    tops = {
        file.partition("/")[0]
        for file in package.files
        if file.count("/") == 1 and file.endswith("/__init__.py")
    }
    if name in tops or f"{name}.py" in package.files:
        return name
    if len(tops) == 1:
        return tops.pop()
    return None


def import_failures(
    python: str, packages: Iterable[Distribution], env: Mapping[str, str], progress: Progress
) -> list[str]:
    """Import each package with the GPUs hidden. Return a sentence for each that fails."""
    modules = list(dict.fromkeys(filter(None, map(_module, packages))))
    failures = []

    def on_line(line: str) -> None:
        name, _, cause = line.partition("\t")
        if name in modules:
            progress(f"Importing {name}", modules.index(name), len(modules))
            if cause:
                failures.append(f"{name} does not import: {cause}")

    hidden = {**env, HIP_VISIBLE: "-1", "PYTHONDONTWRITEBYTECODE": "1"}
    runner.stream([python, _IMPORTER, *modules], on_line, cwd=prefix_of(python), env=hidden)
    return failures
