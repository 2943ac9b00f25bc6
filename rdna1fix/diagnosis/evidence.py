"""Build the pieces of evidence and advice that several rules give."""

import shlex
from collections.abc import Iterable

from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.finding import Evidence
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.hardware.kfd import NODES
from rdna1fix.probes.hardware.pci import DEVICES

_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib/", "/run/", "/opt/")


def of_line(line: Line) -> Evidence:
    """Return a line of a file as evidence."""
    if line.number:
        return Evidence(f"{line.path}:{line.number}", line.text)
    return Evidence(line.path, line.text)


def of_node(card: Card, file: str, value: str) -> Evidence:
    """Return a value in one of the files of a card's KFD node as evidence."""
    node = card.node.index if card.node else "*"
    return Evidence(f"{NODES}/{node}/{file}", value)


def of_identity(card: Card) -> Evidence:
    """Return the evidence for which card this is."""
    if card.pci:
        return Evidence(f"{DEVICES}/{card.pci.slot}/device", f"{card.device_id:#06x} ({card.gfx})")
    if number := card.kfd("gfx_target_version"):
        return of_node(card, "properties", f"gfx_target_version {number} ({card.gfx})")
    return of_node(card, "properties", f"device_id {card.device_id} ({card.gfx})")


def _origins(situation: Situation, names: Iterable[str]) -> list[Origin]:
    wanted = set(names)
    return [origin for origin in situation.machine.environment.origins if origin.variable in wanted]


def of_variables(situation: Situation, *names: str) -> tuple[Evidence, ...]:
    """Return these variables with their values, and then each place that sets one of them."""
    values = (Evidence(name, situation.variables[name]) for name in dict.fromkeys(names))
    return (*values, *(of_line(origin.line) for origin in _origins(situation, names)))


def shell_path(path: str) -> str:
    """Quote a path for a shell. A snapshot's `~` is left for the shell to expand."""
    if path.startswith("~/"):
        return "~/" + shlex.quote(path[2:])
    return shlex.quote(path)


def edit_command(line: Line) -> str:
    """Return the command that opens this line's file in an editor."""
    if line.path.startswith(_SYSTEM_FOLDERS):
        return f"sudoedit {shell_path(line.path)}"
    return f"${{EDITOR:-nano}} +{line.number} {shell_path(line.path)}"


def fix_command(situation: Situation) -> str:
    """Return the `fix` command, with the app's folder if there is one."""
    if project := situation.machine.project:
        return f"rdna1fix fix --app {shell_path(project.folder)}"
    return "rdna1fix fix"


def removal(situation: Situation, *names: str) -> tuple[str, ...]:
    """Return commands that unset variables now, and open the files that would set them again."""
    origins, project = _origins(situation, names), situation.machine.project
    if project and any(origin.kind == "app" for origin in origins):
        return (fix_command(situation),)
    edits = (edit_command(origin.line) for origin in origins if origin.kind != "app")
    return (shlex.join(["unset", *dict.fromkeys(names)]), *dict.fromkeys(edits))


def runtime_caveat(situation: Situation) -> str:
    """Return a sentence that says that ROCm's version is unknown, or "" if it is known."""
    if situation.runtime.version:
        return ""
    return " ROCm's version is unknown here, so the newest is assumed."
