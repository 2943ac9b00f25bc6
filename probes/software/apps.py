"""Describe apps that start from a folder, and owners' projects.

The apps themselves are listed in `programs.toml`.
"""

from collections.abc import Mapping
from dataclasses import field

from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Origin
from rdna1fix.probes.settings.variables import OVERRIDE, relevant


@frozen
class App:
    """How to recognise, start and configure one app, such as ComfyUI."""

    name: str
    marks: tuple[str, ...]
    """Paths that its folder has, or with `bin/` its Python environment."""
    start: tuple[str, ...]
    fp32: str
    """The argument that keeps it from fp16."""
    venvs: tuple[str, ...] = ()
    """Where its Python is, if not where any project's is."""
    settings: str = ""
    """The shell file that its launcher reads, and that is the owner's to change."""
    launcher: str = ""
    """The file that sets the override for an RDNA1 card."""
    sets: str = ""
    """A pattern whose first group is the place in `launcher` that sets the override."""
    always: bool = True
    """If false, the launcher sets it only when neither the override nor TORCH_COMMAND is set."""
    torch_command: str = ""
    """What TORCH_COMMAND has before pip's arguments."""
    newest_python: str = "3.99"
    fp32_setting: tuple[str, ...] = ()
    """A JSON file of its own, and the key in it that must be true to keep it from fp16."""
    known_by: tuple[str, ...] = ()
    """How a link recognises the app: its script, a file beside that, and any arguments."""
    requirements: str = ""
    """The file of packages that its owner must install, if it does not install them itself."""
    is_server: bool = True
    """Whether `start` is the whole command, so that `fix` can start the app."""


#: What the launchers of the web UIs set the override to.
SPOOF = "10.3.0"


@frozen
class Project:
    """The folder of an app or a program, with its Python and its settings."""

    folder: str
    python: str | None = None
    app: App | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """The ROCm variables that are set once the app's settings file has been read."""
    origins: tuple[Origin, ...] = ()
    """The places in the project that set the override. The last one takes effect."""
    launcher: Origin | None = None
    """The setting that its launcher makes for an RDNA1 card."""
    uses_uv: bool = False
    compose_file: str | None = None

    def environment(self, env: Mapping[str, str], navi_1: bool) -> dict[str, str]:
        """Return the variables that the app will run under, if it is started with `env`."""
        result = {name: env[name] for name in env.keys() - relevant(env).keys()}
        result.update(self.variables)
        if self.launcher and navi_1:
            result[OVERRIDE] = SPOOF
        return result
