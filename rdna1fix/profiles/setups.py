"""A way to run PyTorch: an interpreter, and the variables to set and to unset."""

import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from rdna1fix import storage
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import HOOK_VARIABLES, OVERRIDE, is_override

MIOPEN_DB = "MIOPEN_USER_DB_PATH"
MIOPEN_CACHE = "MIOPEN_CUSTOM_CACHE_DIR"
#: These variables only make MIOpen talk, so they are no part of a profile.
LOGGING = ("MIOPEN_LOG_", "MIOPEN_ENABLE_LOGGING")

_HOOK_SOURCE = Path(__file__).with_name("hook.py")
_INSIDE = Path(__file__).parents[1] / "check/inside"
#: The hook's folder, by whether MIOpen stays on. It keeps working after rdna1fix is removed.
_HOOK_FOLDERS = {True: "hook", False: "no-miopen"}


@frozen
class Setup:
    """With `miopen` false, PyTorch is kept from MIOpen by a hook on PYTHONPATH."""

    python: str
    variables: Mapping[str, str] = field(default_factory=dict)
    unset: tuple[str, ...] = ()
    name: str = ""
    miopen: bool = True

    @property
    def pytorch(self) -> str:
        """Tells one installation of PyTorch from another."""
        return self.python

    def _with_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in self.unset}
        return kept | dict(self.variables)

    def hook(self, env: Mapping[str, str]) -> Path | None:
        """The hook's folder, if it has work to do."""
        idle = self.miopen and not self._with_variables(env).keys() & set(HOOK_VARIABLES)
        return None if idle else storage.data_dir(env) / _HOOK_FOLDERS[self.miopen]

    def write_hook(self, env: Mapping[str, str]) -> None:
        if folder := self.hook(env):
            copies = {folder / "rdna1fix_inside" / file.name: file for file in _INSIDE.glob("*.py")}
            for place, file in {**copies, folder / "sitecustomize.py": _HOOK_SOURCE}.items():
                if not place.is_file() or place.read_bytes() != file.read_bytes():
                    storage.write_synced(place, file.read_bytes())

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


def as_it_is(python: str, env: Mapping[str, str]) -> Setup:
    """The caller's own, which under `rdna1fix run` is the profile's."""
    first = next(iter(hooks_in(env)), "")
    return Setup(python, miopen=Path(first).name != _HOOK_FOLDERS[False])


def steers_miopen(name: str) -> bool:
    """Whether a variable changes which kernels MIOpen picks."""
    return name.startswith(("MIOPEN_DEBUG_", "MIOPEN_FIND_", "MIOPEN_DEVICE_"))


def without_overrides(python: str, env: Mapping[str, str], name: str = "") -> Setup:
    """The caller's variables, less every override and an earlier profile's hook."""
    gone = {OVERRIDE, *filter(is_override, env), *(env.keys() & set(HOOK_VARIABLES))}
    return Setup(python, unset=tuple(sorted(gone)), name=name)
