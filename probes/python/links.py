"""Read the link: the one file by which an environment uses a shared PyTorch and a profile."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from os.path import join

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.probes.python import overlay
from rdna1fix.probes.settings.variables import OVERRIDE, TORCH, is_override, steers_miopen
from rdna1fix.probes.tree import Tree

#: Python reads such files in the order of their names, and ours must come last.
LINK_FILE = "zz-rdna1fix.pth"
FOLDER_LINE = "# Its settings are in: "


@frozen
class EnvironmentLink:
    """A link in an environment, with its settings.

    The settings are stored in our own `folder`. There are none until a route has passed its test.
    """

    file: str
    folder: str
    variables: Mapping[str, str] = field(default_factory=dict)
    unset: tuple[str, ...] = ()
    miopen: bool = True

    @property
    def build(self) -> str:
        """The folder of the shared PyTorch. Empty if the environment keeps its own."""
        return self.variables.get(TORCH, "")

    def dropped_from(self, env: Mapping[str, str]) -> list[str]:
        """Return the names of the variables that the link removes."""
        strays = [name for name in env if is_override(name) or steers_miopen(name)]
        return sorted({OVERRIDE, *strays, *self.unset} - self.variables.keys())

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that ROCm gets once PyTorch is imported."""
        if not self.variables:
            return dict(env)
        dropped = self.dropped_from(env)
        return {name: env[name] for name in env if name not in dropped} | dict(self.variables)


def link_in(sites: Sequence[str]) -> EnvironmentLink | None:
    """Return the first link in these folders of packages, or None."""
    for file in (join(site, LINK_FILE) for site in sites):
        for line in (Tree().text(file) or "").splitlines():
            if line.startswith(FOLDER_LINE):
                return _with_settings(file, overlay.unescaped(line.removeprefix(FOLDER_LINE)))
    return None


def _with_settings(file: str, folder: str) -> EnvironmentLink:
    with debug.ignoring(OSError, ValueError):
        rows = overlay.read_rows("link", join(folder, "settings"))
        variables = {row[1]: row[2] for row in rows if row[0] == "set"}
        unset = tuple(overlay.values_of(rows, "unset"))
        return EnvironmentLink(file, folder, variables, unset, ["no-miopen"] not in rows)
    return EnvironmentLink(file, folder)
