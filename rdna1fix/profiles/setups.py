"""Define a set-up, which is one way to run PyTorch, and write the hook that it needs."""

import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from rdna1fix import storage
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import HOOK_VARIABLES, NO_MIOPEN, SITE, TORCH

MIOPEN_DB = "MIOPEN_USER_DB_PATH"
MIOPEN_CACHE = "MIOPEN_CUSTOM_CACHE_DIR"
#: These variables only turn on MIOpen's log, so they are not part of a profile.
LOGGING = ("MIOPEN_LOG_", "MIOPEN_ENABLE_LOGGING")

_PACKAGE = Path(__file__).parents[1]
_SITECUSTOMIZE = b"from rdna1fix_inside import hook\n\nhook.start_as_sitecustomize()\n"
NO_MIOPEN_FOLDER = "no-miopen"
#: The hook is copied into one of these folders, so it keeps working after rdna1fix is removed.
_HOOK_FOLDER = "hook"


@frozen
class Setup:
    """A Python, with the variables to set and to unset.

    If `miopen` is false, a hook on PYTHONPATH keeps PyTorch from using MIOpen.
    """

    python: str
    variables: Mapping[str, str] = field(default_factory=dict)
    unset: tuple[str, ...] = ()
    name: str = ""
    miopen: bool = True
    rocm: str = ""
    """A folder of ROCm libraries. If it is set, the test calls those, and leaves PyTorch out."""

    @property
    def build(self) -> str:
        """Return the folder of its shared PyTorch, or "" if the Python has its own."""
        return self.variables.get(TORCH, "")

    @property
    def pytorch(self) -> str:
        """Return a path that tells this installation of PyTorch from any other."""
        return self.build or self.python

    def _with_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in self.unset}
        if not self.miopen and SITE in self.variables:  # a link may be what finds the hook
            kept[NO_MIOPEN] = "1"
        return kept | dict(self.variables)

    def hook(self, env: Mapping[str, str]) -> Path | None:
        """Return the hook's folder, or None if this set-up needs no hook."""
        if not self.miopen:
            return storage.data_dir(env) / NO_MIOPEN_FOLDER
        if self._with_variables(env).keys() & set(HOOK_VARIABLES):
            return storage.data_dir(env) / _HOOK_FOLDER
        return None

    def write_hook(self, env: Mapping[str, str]) -> None:
        """Write the hook's files, if this set-up needs them."""
        if folder := self.hook(env):
            write_hook_into(folder)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` with this set-up applied. Its hook replaces any other on PYTHONPATH."""
        result, hook = self._with_variables(env), self.hook(env)
        if hook or hooks_in(result):
            path = [folder for folder in _python_path(result) if folder not in hooks_in(result)]
            if hook:
                path.insert(0, str(hook))
            result.pop("PYTHONPATH", None)
            if path:
                result["PYTHONPATH"] = os.pathsep.join(path)
        return result


def _python_path(env: Mapping[str, str]) -> list[str]:
    if env.get("PYTHONPATH"):
        return env["PYTHONPATH"].split(os.pathsep)
    return []


def hooks_in(env: Mapping[str, str]) -> list[str]:
    """Return the folders on PYTHONPATH that hold our hook."""
    ours = [("rdna1fix", _HOOK_FOLDER), ("rdna1fix", NO_MIOPEN_FOLDER)]
    return [folder for folder in _python_path(env) if Path(folder).parts[-2:] in ours]


def write_hook_into(folder: Path) -> None:
    """Copy the hook and the code that it loads into a folder.

    The hook and sitecustomize.py come last, so that a Python that starts meanwhile finds all that
    they import.
    """
    sources = sorted((_PACKAGE / "check/inside").glob("*.py"))
    sources += [_PACKAGE / "probes/python/overlay.py", _PACKAGE / "profiles/hook.py"]
    files = {folder / "rdna1fix_inside" / source.name: source.read_bytes() for source in sources}
    for place, content in {**files, folder / "sitecustomize.py": _SITECUSTOMIZE}.items():
        if not place.is_file() or place.read_bytes() != content:
            storage.write_synced(place, content)
