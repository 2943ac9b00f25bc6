"""Bring the owner's packages to a venv of another Python version. The old environment is only read.

A package of pure Python is copied. That takes no network, and keeps editable, git and private
installs as they are. Any other is installed again, from where it came.
"""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from rdna1fix import debug, storage
from rdna1fix.fix import pip
from rdna1fix.fix.own_venvs import CARRIED, OwnVenv
from rdna1fix.fix.packages import import_failures, installed_in, is_the_systems, requirements
from rdna1fix.probes.python.executables import SHEBANG
from rdna1fix.probes.python.package_metadata import Distribution
from rdna1fix.progress import Progress


def _can_copy(package: Distribution, python_version: str) -> bool:
    try:
        suits = f"{python_version}.99" in SpecifierSet(package.pythons)
    except InvalidSpecifier:
        debug.swallowed()
        suits = True
    is_portable = package.is_pure or package.editable
    return suits and is_portable and any("-info/" not in name for name in package.files)


def _metadata_last(name: str) -> tuple[bool, bool]:
    return "-info/" in name, name.endswith("/METADATA")


def _copy(package: Distribution, venv: OwnVenv) -> None:
    """Copy a package's files into the venv.

    The metadata is copied last, so that an interrupted copy is made again.
    """
    top = str(venv.folder) + "/"
    start = f"#!/bin/sh\n'''exec' {shlex.quote(venv.python)} \"$0\" \"$@\"\n' '''\n"
    for name in sorted(package.files, key=_metadata_last):
        source, target = Path(package.site, name), Path(os.path.normpath(Path(venv.site, name)))
        if source.is_dir() and not package.version:  # a loose package, or an unpacked egg
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        elif source.is_file() and str(target).startswith(top) and not target.is_symlink():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            target.chmod(source.stat().st_mode & 0o755 | 0o200)
            if target.parent == venv.folder / "bin":
                script = SHEBANG.sub(lambda _: os.fsencode(start), target.read_bytes())
                target.write_bytes(script)


def _fetch(
    installer: pip.Installer, wanted: Sequence[tuple[Distribution, str]]
) -> Iterator[tuple[Distribution, str]]:
    """Install the packages, and yield each one that fails with its cause.

    If the list fails, each half is tried by itself, until the failing packages are found.
    """
    if not wanted:
        return
    cause = installer.install([requirement for _, requirement in wanted])
    if not cause:
        return
    if len(wanted) == 1:
        package, _ = wanted[0]
        yield package, cause
        return
    half = len(wanted) // 2
    yield from _fetch(installer, wanted[:half])
    yield from _fetch(installer, wanted[half:])


def _install(installer: pip.Installer, packages: Sequence[Distribution]) -> Iterator[str]:
    """Install the same versions again, and yield a sentence for each package where that fails."""
    exact = [(one, one.address or f"{one.name}=={one.version}") for one in packages]
    for package, cause in list(_fetch(installer, exact)):
        if package.address or installer.install([package.name]):
            yield f"{package.name} {package.version} could not be installed: {cause}"
        else:
            yield f"{package.name} is in another version, as {package.version} is not available."


def _not_required(packages: Sequence[Distribution]) -> list[Distribution]:
    """Return the packages that no other one requires. Importing them imports the rest."""
    required = {one.name for package in packages for one in requirements(package.requires, None)}
    return [one for one in packages if one.key not in required and not is_the_systems(one)]


def carry(venv: OwnVenv, env: Mapping[str, str], progress: Progress) -> list[str]:
    """Bring the owner's packages into the venv, and return a sentence on each problem.

    A second call brings only the packages that are still missing.
    """
    env = pip.environment(env)
    present = {package.key for package in installed_in(venv.python, env)}
    if venv.old is None:
        return []
    wanted = [one for one in venv.old.carry if one.key not in present]
    if not wanted:
        return []
    copies = {one.key: one for one in wanted if _can_copy(one, venv.build.python_version)}
    for number, package in enumerate(copies.values()):
        progress("Copying your packages", number, len(copies))
        _copy(package, venv)
    installer = pip.Installer(venv.python, env, progress, any(p.installer == "uv" for p in wanted))
    others = [one for one in wanted if one.key not in copies]
    notes = [f"{one.name} could not be installed." for one in others if not one.version]
    notes += _install(installer, [one for one in others if one.version])
    brought = {one.key for one in _not_required(wanted) if one.version}
    chosen = [one for one in installed_in(venv.python, env) if one.key in brought]
    notes += import_failures(venv.python, chosen, env, progress)
    os.sync()
    if not (venv.folder / CARRIED).exists():  # its time tells what the owner has added since
        storage.write_synced(venv.folder / CARRIED, "")
    return notes
