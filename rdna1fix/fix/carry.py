"""Bring the old environment's packages into a new venv. The old one is only read.

A package is copied where its files suit the new Python. That takes no network, and keeps editable,
git and private installs as they are. Any other is installed again, from where it came.
"""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from rdna1fix import debug, runner, storage
from rdna1fix.errors import Refused
from rdna1fix.fix import pip
from rdna1fix.fix.packages import installed_in, is_the_systems, requirements
from rdna1fix.fix.venvs import Venv
from rdna1fix.probes.distributions import Distribution
from rdna1fix.probes.environment import HIP_VISIBLE
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.scripts import SHEBANG
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

_CARRIED = ".rdna1fix-carried"
_IMPORTER = Path(__file__).with_name("importer.py")
_OF_TORCH = ("torchvision", "torchaudio")


def _can_copy(package: Distribution, old: str | None, new: str | None) -> bool:
    """What conda compiled needs conda's libraries."""
    try:
        suits = old == new or f"{new}.99" in SpecifierSet(package.pythons)
    except InvalidSpecifier:
        debug.swallowed()
        suits = True
    is_portable = (
        package.is_pure or package.editable or (old == new and package.installer != "conda")
    )
    return suits and is_portable and any("-info/" not in name for name in package.files)


def _copy(package: Distribution, site: str, venv: Venv) -> None:
    """Its metadata comes last, so that a copy which was cut short is made again."""
    top = str(venv.folder) + "/"
    start = f"#!/bin/sh\n'''exec' {shlex.quote(venv.python)} \"$0\" \"$@\"\n' '''\n"
    for name in sorted(package.files, key=lambda n: ("-info/" in n, n.endswith("/METADATA"))):
        source, target = Path(package.site, name), Path(os.path.normpath(Path(site, name)))
        if source.is_file() and str(target).startswith(top) and not target.is_symlink():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            target.chmod(source.stat().st_mode & 0o755 | 0o200)
            if target.parent == venv.folder / "bin":
                script = SHEBANG.sub(lambda _: os.fsencode(start), target.read_bytes())
                target.write_bytes(script)


def _fetch(
    installer: pip.Installer, wanted: Sequence[tuple[Distribution, str]]
) -> Iterator[tuple[Distribution, str]]:
    """Yield those that fail, with the cause. They are found by halving."""
    if wanted and (cause := installer.install([requirement for _, requirement in wanted])):
        if half := len(wanted) // 2:
            yield from (*_fetch(installer, wanted[:half]), *_fetch(installer, wanted[half:]))
        else:
            yield wanted[0][0], cause


def _install(installer: pip.Installer, packages: Sequence[Distribution]) -> Iterator[str]:
    exact = [(one, one.address or f"{one.name}=={one.version}") for one in packages]
    for package, cause in list(_fetch(installer, exact)):
        if package.address or installer.install([package.name]):
            yield f"{package.name} {package.version} could not come: {cause}"
        else:
            yield f"{package.name} came in another version, as {package.version} is not to be had."


def _module(package: Distribution) -> str | None:
    """The one that is named after it, or its only package. Any other file may be a program."""
    name = package.key.replace("-", "_")
    tops = {
        file.partition("/")[0]
        for file in package.files
        if file.count("/") == 1 and file.endswith("/__init__.py")
    }
    if name in tops or f"{name}.py" in package.files:
        return name
    return tops.pop() if len(tops) == 1 else None


def _import_failures(
    venv: Venv, brought: set[str], env: Mapping[str, str], progress: Progress
) -> Iterator[str]:
    """Import PyTorch's companions and the packages that no other requires, with no GPU in sight."""
    now = installed_in(venv.python, env)
    required = {one.name for package in now for one in requirements(package.requires, None)}
    chosen = [one for one in now if one.key in _OF_TORCH or one.key in brought - required]
    modules = list(dict.fromkeys(filter(None, map(_module, chosen))))
    failures: dict[str, str] = {}

    def on_line(line: str) -> None:
        name, _, cause = line.partition("\t")
        if name in modules:
            progress(f"Importing {name}", modules.index(name), len(modules))
            failures.update({name: cause} if cause else {})

    hidden = {**env, HIP_VISIBLE: "-1", "PYTHONDONTWRITEBYTECODE": "1"}
    runner.stream([venv.python, _IMPORTER, *modules], on_line, cwd=venv.folder, env=hidden)
    if "torchvision" in failures:
        raise Refused(f"torchvision does not import in {venv.folder}: {failures['torchvision']}")
    yield from (f"{name} does not import: {cause}" for name, cause in failures.items())


def carry(venv: Venv, env: Mapping[str, str], progress: Progress) -> list[str]:
    """Say what did not come as it was. A second time, only what is missing is brought."""
    env, is_first = pip.environment(env), not (venv.folder / _CARRIED).exists()
    new = read_interpreter(Tree(), venv.python, env)
    present = {package.key: package for package in installed_in(venv.python, env)}
    own = (line for one in present.values() for line in one.requires)
    limits = list(requirements([*own, *venv.wheels.packages], new.version))
    notes, wanted = [], []
    for package in venv.old.carry:
        there = present.get(package.key)
        if there is None:
            wanted.append(package)
        elif is_first and there.version != package.version:
            specifiers = (one.specifier for one in limits if one.name == package.key)
            if all(pip.admits(specifier, package.version) for specifier in specifiers):
                wanted.append(package)
            else:
                notes.append(
                    f"{there.name} is {there.version}: PyTorch cannot use {package.version}."
                )
    if not (wanted or is_first):
        return []
    copies: list[Distribution] = []
    others: list[Distribution] = []
    for one in wanted:
        (copies if _can_copy(one, venv.old.python_version, new.version) else others).append(one)
    installer = pip.Installer(venv.python, env, progress, any(p.installer == "uv" for p in wanted))
    installer.uninstall([one.name for one in copies if one.key in present])
    for number, package in enumerate(copies):
        progress("Copying your packages", number, len(copies))
        _copy(package, new.sites[0], venv)
    notes += _install(installer, others)
    brought = {one.key for one in wanted if not is_the_systems(one)}
    notes += _import_failures(venv, brought, env, progress)
    os.sync()
    storage.write_synced(venv.folder / _CARRIED, "")
    return notes
