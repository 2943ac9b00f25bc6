"""Make a small venv for a project whose own environment cannot use a build.

That happens when the owner has no environment, or when the build needs another version of Python.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.fix import pip
from rdna1fix.fix.builds import UNFINISHED, Build, numbered_folders
from rdna1fix.fix.packages import OldEnvironment
from rdna1fix.fix.pythons import WITHOUT_PIP, lasting_path
from rdna1fix.frozen import frozen
from rdna1fix.probes.python.links import LINK_FILE
from rdna1fix.profiles.links import link_text, new_link_folder, write_settings
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup

#: Release 3a3aa62 made larger venvs in the same folder, with these same marks.
FINISHED, CARRIED = ".rdna1fix-finished", ".rdna1fix-carried"
#: The venv has no pip of its own. This script runs the build's.
_PIP_SCRIPT = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'


@frozen
class OwnVenv:
    """A venv that rdna1fix makes for one project.

    It sees the packages of the system Python `base`, or it gets copies of the packages of `old`.
    """

    folder: Path
    build: Build
    purpose: str
    """Its Python version and its project. A later run finds the venv by this text."""
    base: str = ""
    old: OldEnvironment | None = None

    @property
    def python(self) -> str:
        """Return the path of the venv's interpreter."""
        return str(self.folder / "bin/python")

    @property
    def site(self) -> str:
        """Return the path of the venv's site-packages."""
        return str(self.folder / f"lib/python{self.build.python_version}/site-packages")

    @property
    def finished(self) -> bool:
        """Return whether the venv is complete, and its interpreter still exists."""
        return (self.folder / FINISHED).exists() and os.path.exists(self.python)

    @property
    def make(self) -> tuple[str, ...]:
        """Return the command that makes the empty venv."""
        python = lasting_path(self.base or self.build.python, self.build.python_version)
        options = [WITHOUT_PIP]
        if self.base:
            options.append("--system-site-packages")
        return (python, "-m", "venv", *options, str(self.folder))


def venvs_dir(env: Mapping[str, str]) -> Path:
    """Return the folder that holds our venvs."""
    return storage.data_dir(env) / "venvs"


def is_ours(folder: Path | str) -> bool:
    """Return whether rdna1fix made the venv in this folder."""
    return any(Path(folder, mark).is_file() for mark in (FINISHED, UNFINISHED))


def _is_free(folder: Path, purpose: str) -> bool:
    """Return whether the folder is absent, is unfinished, or was made for this purpose."""
    if (folder / FINISHED).is_file():
        made_for = os.fsdecode((folder / FINISHED).read_bytes())
        return made_for == purpose and (folder / "bin/python").exists()
    return not os.path.lexists(folder) or (folder / UNFINISHED).exists()


def plan_own_venv(
    build: Build, project: str, base: str, old: OldEnvironment | None, env: Mapping[str, str]
) -> OwnVenv:
    """Choose the folder for a project's venv. Nothing is written."""
    purpose = f"Python {build.python_version} for {project or 'anything'}"
    candidates = numbered_folders(venvs_dir(env), build.wheels.folder)
    folder = next(one for one in candidates if _is_free(one, purpose))
    return OwnVenv(folder, build, purpose, base, old)


def make_own_venv(venv: OwnVenv, setup: Setup, env: Mapping[str, str]) -> None:
    """Make the venv, with a link that applies this set-up.

    Through the link, the venv's pip finds PyTorch installed.
    """
    if venv.finished:
        return
    shutil.rmtree(venv.folder, ignore_errors=True)
    storage.write_synced(venv.folder / UNFINISHED, venv.purpose)
    runner.run(venv.make, env=pip.environment(env))
    storage.write_synced(venv.folder / "bin/pip", _PIP_SCRIPT, 0o755)
    link = new_link_folder(env)
    write_settings(link, [Profile(setup)], env)
    storage.write_synced(Path(venv.site, LINK_FILE), link_text(link, LINK_FILE, env))
    os.sync()
    (venv.folder / UNFINISHED).rename(venv.folder / FINISHED)
    storage.sync_dir(venv.folder)
