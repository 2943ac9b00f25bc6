"""Write a profile's changes in the syntax of each shell and service manager."""

import os
import shlex
from collections.abc import Callable

from rdna1fix.profiles.changes import Changes

_SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _bash(changes: Changes) -> list[str]:
    """Return lines for bash. Each ends in a semicolon, so an unquoted `eval $(...)` works too."""
    lines = [f"unset {name};" for name in changes.unset]
    for name, value in changes.variables.items():
        lines.append(f"export {name}={shlex.quote(value)};")
    for name, folder in changes.prepend.items():
        lines.append(f'export {name}={shlex.quote(folder)}"${{{name}:+:${name}}}";')
    return lines


def _fish_word(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _fish(changes: Changes) -> list[str]:
    """Return lines for fish.

    A universal variable cannot be hidden in one shell. It is unexported, and keeps its value.
    """
    lines = []
    for name in changes.unset:
        lines.append(f"set -e -g {name}; set -q -U {name}; and set -U -u {name} ${name};")
    for name, value in changes.variables.items():
        lines.append(f"set -gx {name} {_fish_word(value)};")
    for name, folder in changes.prepend.items():
        lines.append(f"set -gx {name} {_fish_word(folder)} ${name};")
    return lines


def _systemd_word(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + "".join(f"\\x{ord(c):02x}" if c < " " else c for c in escaped) + '"'


def _systemd(changes: Changes) -> list[str]:
    """Return a systemd drop-in. A unit cannot add to a variable, so paths are given whole."""
    paths = dict(changes.prepend, PATH=changes.prepend["PATH"] + os.pathsep + _SERVICE_PATH)
    settings = {**changes.variables, **paths}.items()
    return [
        "[Service]",
        *(f"UnsetEnvironment={name}" for name in changes.unset),
        *(f"Environment={_systemd_word(f'{name}={value}')}" for name, value in settings),
    ]


FORMATS: dict[str, Callable[[Changes], list[str]]] = {
    "bash": _bash,
    "fish": _fish,
    "systemd": _systemd,
}


def env_text(changes: Changes, form: str) -> str:
    """Return the changes as text in one of the `FORMATS`."""
    return "\n".join(FORMATS[form](changes))
