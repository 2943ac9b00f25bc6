"""A way to run PyTorch: an interpreter, and the variables to set and to unset."""

import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from rdna1fix import storage
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import HOOK_VARIABLES, NO_MIOPEN, SITE, TORCH

MIOPEN_DB = "MIOPEN_USER_DB_PATH"
MIOPEN_CACHE = "MIOPEN_CUSTOM_CACHE_DIR"
#: These variables only make MIOpen talk, so they are no part of a profile.
LOGGING = ("MIOPEN_LOG_", "MIOPEN_ENABLE_LOGGING")

_PACKAGE = Path(__file__).parents[1]
_SITECUSTOMIZE = b"from rdna1fix_inside import hook\n\nhook.start_as_sitecustomize()\n"
NO_MIOPEN_FOLDER = "no-miopen"
#: The hook's folder, by whether MIOpen stays on. It keeps working after rdna1fix is removed.
_HOOK_FOLDERS = {True: "hook", False: NO_MIOPEN_FOLDER}


@frozen
class Setup:
    """With `miopen` false, PyTorch is kept from MIOpen by a hook on PYTHONPATH."""

    python: str
    variables: Mapping[str, str] = field(default_factory=dict)
    unset: tuple[str, ...] = ()
    name: str = ""
    miopen: bool = True
    rocm: str = ""
    """A folder of ROCm libraries. If it is set, the test calls those, and leaves PyTorch out."""

    @property
    def build(self) -> str:
        """The folder of its shared PyTorch. Empty if the Python has its own."""
        return self.variables.get(TORCH, "")

    @property
    def pytorch(self) -> str:
        """Tells one installation of PyTorch from another."""
        return self.build or self.python

    def _with_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in self.unset}
        if not self.miopen and SITE in self.variables:  # a link may be what finds the hook
            kept[NO_MIOPEN] = "1"
        return kept | dict(self.variables)

    def hook(self, env: Mapping[str, str]) -> Path | None:
        """The hook's folder, if it has work to do."""
        idle = self.miopen and not self._with_variables(env).keys() & set(HOOK_VARIABLES)
        return None if idle else storage.data_dir(env) / _HOOK_FOLDERS[self.miopen]

    def write_hook(self, env: Mapping[str, str]) -> None:
        if folder := self.hook(env):
            write_hook_into(folder)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        result, hook = self._with_variables(env), self.hook(env)
        if hook or hooks_in(result):
            others = [folder for folder in _python_path(result) if folder not in hooks_in(result)]
            result.pop("PYTHONPATH", None)
            if path := [str(hook), *others] if hook else others:
                result["PYTHONPATH"] = os.pathsep.join(path)
        return result


def _python_path(env: Mapping[str, str]) -> list[str]:
    return env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []


def hooks_in(env: Mapping[str, str]) -> list[str]:
    ours = [("rdna1fix", name) for name in _HOOK_FOLDERS.values()]
    return [folder for folder in _python_path(env) if Path(folder).parts[-2:] in ours]


def write_hook_into(folder: Path) -> None:
    """Each file is written after those that it imports, so Python can start at any moment."""
    sources = sorted((_PACKAGE / "check/inside").glob("*.py"))
    sources += [_PACKAGE / "probes/overlay.py", _PACKAGE / "profiles/hook.py"]
    files = {folder / "rdna1fix_inside" / source.name: source.read_bytes() for source in sources}
    for place, content in {**files, folder / "sitecustomize.py": _SITECUSTOMIZE}.items():
        if not place.is_file() or place.read_bytes() != content:
            storage.write_synced(place, content)
