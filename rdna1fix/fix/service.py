"""Add a systemd drop-in to ollama's service, and remove it.

There is no journal entry, because the file has a fixed name.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdna1fix import runner
from rdna1fix.errors import Failed
from rdna1fix.probes.software.ollama import UNIT, Service, unit_folders

#: Drop-ins are read in the order of their names, and the last one wins.
_NAME = "zz-rdna1fix.conf"
_HEADING = "# Written by rdna1fix. `rdna1fix rollback` removes this file."


def drop_in_path(service: Service) -> Path:
    """Return the path of our drop-in for this service."""
    return Path(service.drop_ins, _NAME)


def drop_in_text(variables: Mapping[str, str], unset: Sequence[str]) -> str:
    """Return a drop-in that sets `variables` and removes the variables in `unset`."""
    lines = [_HEADING, "[Service]", f"UnsetEnvironment={' '.join(unset)}"]
    lines += [f"Environment={name}={value}" for name, value in variables.items()]
    return "\n".join(lines) + "\n"


def _as_its_owner(service: Service, *argv: str) -> list[str]:
    if service.of_user or os.geteuid() == 0:
        return list(argv)
    return ["sudo", *argv]


def _reload(service: Service, verb: str) -> list[list[str]]:
    systemctl = ["systemctl"]
    if service.of_user:
        systemctl.append("--user")
    return [
        _as_its_owner(service, *systemctl, "daemon-reload"),
        _as_its_owner(service, *systemctl, verb, UNIT),
    ]


def commands_to_add(service: Service, draft: str) -> list[list[str]]:
    """Return the commands that install the file `draft` as the drop-in, and restart ollama."""
    install = _as_its_owner(service, "install", "-D", "-m644", draft, str(drop_in_path(service)))
    return [install, *_reload(service, "restart")]


def _attend(argv: Sequence[str], env: Mapping[str, str]) -> str:
    """Run a command on the terminal, where sudo can ask for a password. Return its output."""
    with tempfile.TemporaryFile() as said:
        if code := runner.attend(argv, env, said):
            raise Failed(
                f"`{runner.pasteable(argv)}` {runner.ending(code)}.",
                "Repair that and run this again.",
            )
        said.seek(0)
        return said.read().decode(errors="replace")


def add_drop_in(service: Service, text: str, env: Mapping[str, str]) -> None:
    """Install a drop-in with this text, and restart the service."""
    with tempfile.NamedTemporaryFile("w") as draft:
        draft.write(text)
        draft.flush()
        for argv in commands_to_add(service, draft.name):
            _attend(argv, env)


def log_since(service: Service, moment: float, env: Mapping[str, str]) -> str:
    """Return what the service has logged since this Unix time."""
    return _attend(_as_its_owner(service, *service.journalctl(f"--since=@{moment:.3f}")), env)


def remove_drop_ins(dry_run: bool, env: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    """Remove our drop-ins, and return a sentence on each.

    This also works if the service itself has been removed.
    """
    said = []
    for of_user, folders in unit_folders(env).items():
        service = Service(UNIT, f"{folders[0]}/{UNIT}.d", of_user)
        path = drop_in_path(service)
        if not path.exists():
            continue
        if dry_run:
            said.append(f"{path} would be removed, and ollama restarted if it runs.")
            continue
        _attend(_as_its_owner(service, "rm", str(path)), env)
        _attend(
            _as_its_owner(service, "rmdir", "--ignore-fail-on-non-empty", service.drop_ins), env
        )
        try:
            for argv in _reload(service, "try-restart"):
                _attend(argv, env)
            said.append(f"{path} is removed.")
        except Failed as error:
            said.append(f"{path} is removed, but {error.message}")
    return tuple(said)
