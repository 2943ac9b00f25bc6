"""The sets of PyTorch wheels that a route installs, and the commands that install one by hand."""

import functools
import shlex
from dataclasses import replace
from typing import Any

from rdna1fix import resources
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE
from rdna1fix.probes.stack import Stack

#: Older ones discard a dependency whose name an index's metadata spells otherwise.
SOUND_PIP = "pip>=23.2"


@functools.cache
def route_table() -> dict[str, Any]:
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
    """What installing them takes at its height: about 6 GB, and the download beside it."""

    @property
    def pythons(self) -> str:
        if self.oldest_python == self.newest_python:
            return f"Python {self.oldest_python}"
        return f"Python {self.oldest_python} to {self.newest_python}"

    def up_to(self, python: str) -> "Wheels":
        """For an app that takes no later Python."""
        newest, to_get = (
            python if older_than(python, own) else own
            for own in (self.newest_python, self.python_to_get)
        )
        return replace(self, newest_python=newest, python_to_get=to_get)

    def for_python(self, version: str) -> "Wheels":
        return replace(self, oldest_python=version, newest_python=version, python_to_get=version)

    def fits(self, python_version: str | None) -> bool:
        too_old = older_than(python_version, self.oldest_python)
        return not (
            python_version is None or too_old or older_than(self.newest_python, python_version)
        )

    def need_patching(self, glibc: str | None) -> bool:
        """Whether this glibc refuses their libraries. One that is unknown is taken to be new."""
        limit = self.exec_stack_refused_from_glibc
        return limit is not None and not older_than(glibc, limit)


def wheels_for(route: str, gfx: str) -> Wheels | None:
    entry = dict(route_table()["wheels"].get(route, {}))
    if gfx not in entry.pop("targets", ()):
        return None
    entry["packages"] = tuple(package.format(gfx=gfx) for package in entry["packages"])
    entry["folder"] = entry["folder"].format(gfx=gfx)
    return Wheels(**entry)


def install_commands(wheels: Wheels, stack: Stack) -> tuple[str, ...]:
    """Make a venv, fill it from the one index, and pin it so that pip never replaces its torch."""
    venv = f"~/{wheels.folder}"
    if wheels.fits(stack.python_version):
        make = [f"python{stack.python_version} -m venv {venv}"]
    elif stack.python_version is None and wheels.override is None:
        make = [f"python3 -m venv {venv}"]
    else:
        make = ["pipx install uv", f"uv venv --seed --python {wheels.python_to_get} {venv}"]
    pinned = "-E '^(torch|numpy)'" if wheels.override else "'^torch'"
    pins = f"{venv}/constraints.txt"
    patch = f"patchelf --clear-execstack {venv}/lib/python*/site-packages/torch/lib/lib*hip*.so"
    return (
        *make,
        f". {venv}/bin/activate && pip install {shlex.quote(SOUND_PIP)}",
        f"pip install --index-url {wheels.index} --isolated {shlex.join(wheels.packages)}",
        f"pip freeze | grep {pinned} > {pins}",
        f"pip config --site set install.constraint {pins}",
        *([patch] if wheels.need_patching(stack.glibc_version) else []),
        *([f"export {OVERRIDE}={wheels.override}"] if wheels.override else []),
    )
