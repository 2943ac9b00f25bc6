"""A small venv of ours, for a project that has no environment over which a build can be laid.

That is where the owner has none, or where the build needs another version of Python.
"""

import itertools
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.fix import pip
from rdna1fix.fix.builds import UNFINISHED, Build
from rdna1fix.fix.packages import OldEnvironment
from rdna1fix.fix.pythons import WITHOUT_PIP, lasting
from rdna1fix.frozen import frozen
from rdna1fix.probes.links import LINK_FILE
from rdna1fix.profiles.links import link_text, new_link_folder, write_settings
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup

#: Release 3a3aa62 made larger venvs in the same folder, with these same marks.
FINISHED, CARRIED = ".rdna1fix-finished", ".rdna1fix-carried"
#: Its pip is the build's.
_PIP_SCRIPT = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'


@frozen
class OwnVenv:
    """It sees the packages of the system Python `base`, or gets copies of those of `old`."""

    folder: Path
    build: Build
    purpose: str
    """Whose it is, by which it is known again."""
    base: str = ""
    old: OldEnvironment | None = None

    @property
    def python(self) -> str:
        return str(self.folder / "bin/python")

    @property
    def site(self) -> str:
        return str(self.folder / f"lib/python{self.build.python_version}/site-packages")

    @property
    def finished(self) -> bool:
        return (self.folder / FINISHED).exists() and os.path.exists(self.python)

    @property
    def make(self) -> tuple[str, ...]:
        options = (WITHOUT_PIP, "--system-site-packages") if self.base else (WITHOUT_PIP,)
        return (
            lasting(self.base or self.build.python, self.build.python_version),
            "-m",
            "venv",
            *options,
            str(self.folder),
        )


def venvs_dir(env: Mapping[str, str]) -> Path:
    return storage.data_dir(env) / "venvs"


def is_ours(folder: Path | str) -> bool:
    return any(Path(folder, mark).is_file() for mark in (FINISHED, UNFINISHED))


def _is_free(folder: Path, purpose: str) -> bool:
    """Nothing is there but what we left half-made, or made for this very purpose."""
    if (folder / FINISHED).is_file():
        made_for = os.fsdecode((folder / FINISHED).read_bytes())
        return made_for == purpose and (folder / "bin/python").exists()
    return not os.path.lexists(folder) or (folder / UNFINISHED).exists()


def plan_own_venv(
    build: Build, project: str, base: str, old: OldEnvironment | None, env: Mapping[str, str]
) -> OwnVenv:
    name, purpose = (
        build.wheels.folder,
        f"Python {build.python_version} for {project or 'anything'}",
    )
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    folders = (venvs_dir(env) / one for one in names)
    return OwnVenv(
        next(one for one in folders if _is_free(one, purpose)), build, purpose, base, old
    )


def make_own_venv(venv: OwnVenv, setup: Setup, env: Mapping[str, str]) -> None:
    """With a link that applies this set-up, so that its pip finds PyTorch installed."""
    if venv.finished:
        return
    shutil.rmtree(venv.folder, ignore_errors=True)
    storage.write_synced(venv.folder / UNFINISHED, venv.purpose)
    runner.run(venv.make, env=pip.environment(env))
    storage.write_synced(venv.folder / "bin/pip", _PIP_SCRIPT, 0o755)
    write_settings(link := new_link_folder(env), [Profile(setup)], env)
    storage.write_synced(Path(venv.site, LINK_FILE), link_text(link, LINK_FILE, env))
    os.sync()
    (venv.folder / UNFINISHED).rename(venv.folder / FINISHED)
    storage.sync_dir(venv.folder)
