"""An app that starts from a folder, and an owner's project. `programs.toml` has the apps."""

from collections.abc import Mapping
from dataclasses import field

from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE, relevant
from rdna1fix.probes.facts import Origin


@frozen
class App:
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
    """The file that sets the override for an RDNA1 card, and a pattern of the place."""
    sets: str = ""
    always: bool = True
    """Else it does so only if neither the override nor TORCH_COMMAND is set."""
    torch_command: str = ""
    """What TORCH_COMMAND has before pip's arguments."""
    newest_python: str = "3.99"
    fp32_setting: tuple[str, ...] = ()
    """A JSON file of its own, and the key in it that must be true to keep it from fp16."""
    known_by: tuple[str, ...] = ()
    """How a link knows it, to add `fp32`: its script, a file beside that, and any arguments."""
    requirements: str = ""
    """The file of packages that its owner must install, if it does not install them itself."""
    is_server: bool = True
    """`start` is all that it needs, so `fix` can start it."""


#: What the launchers of the web UIs set the override to.
SPOOF = "10.3.0"


@frozen
class Project:
    """`origins` are its own settings of the override, of which the last holds."""

    folder: str
    python: str | None = None
    app: App | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """ROCm's variables, as the caller's stand after the app's settings file."""
    origins: tuple[Origin, ...] = ()
    launcher: Origin | None = None
    """The setting that its launcher makes for an RDNA1 card."""
    uses_uv: bool = False
    compose_file: str | None = None

    def environment(self, env: Mapping[str, str], navi_1: bool) -> dict[str, str]:
        others = {name: env[name] for name in env.keys() - relevant(env).keys()}
        spoofed = {OVERRIDE: SPOOF} if self.launcher and navi_1 else {}
        return {**others, **self.variables, **spoofed}
