"""Describe the PyTorch wheels that each route installs, and the commands to do it by hand."""

import functools
import shlex
from dataclasses import replace
from typing import Any

from rdna1fix import resources
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import OVERRIDE
from rdna1fix.probes.software.stack import Stack

#: An older pip discards a dependency whose name is spelled differently in the index's metadata.
SOUND_PIP = "pip>=23.2"


@functools.cache
def route_table() -> dict[str, Any]:
    """Return the contents of routes.toml."""
    return resources.read_toml("diagnosis/routes.toml")


@frozen
class Wheels:
    """Packages that belong together, and the one index that they may come from."""

    index: str
    packages: tuple[str, ...]
    oldest_python: str
    newest_python: str
    python_to_get: str
    folder: str
    override: str | None = None
    exec_stack_refused_from_glibc: str | None = None
    disk_bytes: int = 8 << 30
    """The most disk space that installing takes: about 6 GB, and the download beside it."""

    @property
    def pythons(self) -> str:
        """The versions of Python that the wheels are for, in words."""
        if self.oldest_python == self.newest_python:
            return f"Python {self.oldest_python}"
        return f"Python {self.oldest_python} to {self.newest_python}"

    def up_to(self, python: str) -> "Wheels":
        """Return these wheels for an app that works with no later Python than this one."""

        def capped(version: str) -> str:
            return python if older_than(python, version) else version

        return replace(
            self, newest_python=capped(self.newest_python), python_to_get=capped(self.python_to_get)
        )

    def for_python(self, version: str) -> "Wheels":
        """Return these wheels for exactly this version of Python."""
        return replace(self, oldest_python=version, newest_python=version, python_to_get=version)

    def fits(self, python_version: str | None) -> bool:
        """Return whether there are wheels for this version of Python."""
        if python_version is None:
            return False
        too_old = older_than(python_version, self.oldest_python)
        too_new = older_than(self.newest_python, python_version)
        return not (too_old or too_new)

    def need_patching(self, glibc: str | None) -> bool:
        """Return whether this glibc refuses their libraries. Unknown means a new glibc."""
        limit = self.exec_stack_refused_from_glibc
        return limit is not None and not older_than(glibc, limit)


def wheels_for(route: str, gfx: str) -> Wheels | None:
    """Return the wheels of a route for a target, or None if there are none."""
    entry = dict(route_table()["wheels"].get(route, {}))
    if gfx not in entry.pop("targets", ()):
        return None
    entry["packages"] = tuple(package.format(gfx=gfx) for package in entry["packages"])
    entry["folder"] = entry["folder"].format(gfx=gfx)
    return Wheels(**entry)


def install_commands(wheels: Wheels, stack: Stack) -> tuple[str, ...]:
    """Return the commands that make a venv and install the wheels in it.

    They also pin the versions, so that pip never replaces that PyTorch.
    """
    venv = f"~/{wheels.folder}"
    if wheels.fits(stack.python_version):
        make = [f"python{stack.python_version} -m venv {venv}"]
    elif stack.python_version is None and wheels.override is None:
        make = [f"python3 -m venv {venv}"]
    else:
        make = ["pipx install uv", f"uv venv --seed --python {wheels.python_to_get} {venv}"]
    pinned = "-E '^(torch|numpy)'" if wheels.override else "'^torch'"
    pins = f"{venv}/constraints.txt"
    commands = [
        *make,
        f". {venv}/bin/activate && pip install {shlex.quote(SOUND_PIP)}",
        f"pip install --index-url {wheels.index} --isolated {shlex.join(wheels.packages)}",
        f"pip freeze | grep {pinned} > {pins}",
        f"pip config --site set install.constraint {pins}",
    ]
    if wheels.need_patching(stack.glibc_version):
        libraries = f"{venv}/lib/python*/site-packages/torch/lib/lib*hip*.so"
        commands.append(f"patchelf --clear-execstack {libraries}")
    if wheels.override:
        commands.append(f"export {OVERRIDE}={wheels.override}")
    return tuple(commands)
