"""Read ollama's service: the variables in its unit, and what it has logged since it started."""

import re
from collections.abc import Mapping
from os.path import join

from rdna1fix import debug, runner, storage
from rdna1fix.errors import Rdna1fixError
from rdna1fix.faults import LogEvent
from rdna1fix.faults.clues import MACHINE_OUTPUT, UNRECOGNISED
from rdna1fix.faults.scan import scan
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.settings.variables import relevant
from rdna1fix.probes.tree import Tree

UNIT = "ollama.service"
JOURNAL = "ollama's journal"

_SYSTEMS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_DIRECTIVE = re.compile(
    r"(?m)^[ \t]*(Environment|EnvironmentFile|UnsetEnvironment) *=((?:\\\n|.)*)"
)
_ASSIGNMENT = re.compile(r"""(?<![^\s"'=])(\w+)(?:=["']?([^\s"']*))?""")


@frozen
class Service:
    """ollama's systemd service. `settings` are its ROCm variables, each with its line."""

    unit: str
    drop_ins: str
    """The folder for the drop-in files that the owner adds."""
    of_user: bool = False
    settings: tuple[Origin, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        """The ROCm variables that the service runs under."""
        return {origin.variable: origin.value for origin in self.settings}

    def journalctl(self, *options: str) -> list[str]:
        """Return the command that prints the service's log."""
        unit = "--user-unit" if self.of_user else "--unit"
        return ["journalctl", f"{unit}={UNIT}", "--quiet", "--no-pager", "--output=cat", *options]


def _origins(path: str, content: str, start: int, end: int) -> dict[str, Origin]:
    found = list(_ASSIGNMENT.finditer(content, start, end))
    wanted = relevant({match[1]: "" for match in found})
    origins = {}
    for match in found:
        name, value = match[1], match[2] or ""
        line_start = content.rfind("\n", 0, match.end()) + 1
        is_comment = "#" in content[line_start : match.end()]
        if name in wanted and not is_comment:
            line = Line(path, content.count("\n", 0, match.end()) + 1, match[0])
            origins[name] = Origin(name, value, "systemd", line)
    return origins


def _settings(tree: Tree, files: list[str]) -> tuple[Origin, ...]:
    """Return the variables that these unit files set.

    As in systemd, each kind of line adds to its own list, and a line with no value empties that
    list.
    """
    lists: dict[str, dict[str, Origin]] = {}
    for path in files:
        content = tree.text(path) or ""
        for line in _DIRECTIVE.finditer(content):
            kind, value = line[1], line[2].strip()
            if not value:
                lists[kind] = {}
                continue
            if kind == "EnvironmentFile":
                file = value.lstrip("-")
                text = tree.text(file) or ""
                added = _origins(file, text, 0, len(text))
            else:
                added = _origins(path, content, *line.span(2))
            lists.setdefault(kind, {}).update(added)
    given = lists.get("Environment", {}) | lists.get("EnvironmentFile", {})
    unset = lists.get("UnsetEnvironment", {})
    return tuple(origin for name, origin in given.items() if name not in unset)


def unit_folders(env: Mapping[str, str]) -> dict[bool, list[str]]:
    """Return systemd's folders of units: the user's under True, and the system's under False.

    In each list, an earlier folder takes priority over a later one.
    """
    own = str(storage.config_dir(env).parent / "systemd/user")
    return {True: [own], False: [f"{place}/systemd/system" for place in _SYSTEMS]}


def probe_service(tree: Tree, env: Mapping[str, str]) -> Service | None:
    """Read ollama's unit and its drop-in files. Return None if there is no such service."""
    for of_user, folders in unit_folders(env).items():
        units = [join(folder, UNIT) for folder in folders if tree.exists(join(folder, UNIT))]
        if units and tree.data(units[0]):  # one that is masked is empty
            drop_in_folders = [join(folder, f"{UNIT}.d") for folder in folders]
            drop_ins: dict[str, str] = {}
            for folder in drop_in_folders:
                for name in tree.names(folder):
                    if name.endswith(".conf"):
                        drop_ins.setdefault(name, join(folder, name))
            files = [units[0]] + [drop_ins[name] for name in sorted(drop_ins)]
            return Service(units[0], drop_in_folders[0], of_user, _settings(tree, files))
    return None


def events_of(log: str) -> tuple[LogEvent, ...]:
    """Return the known errors in ollama's log since its last start.

    Other errors, such as a failed download or request, are not about the card.
    """
    last_start = max(log.rfind('msg="server config"'), 0)
    line_start = log.rfind("\n", 0, last_start) + 1
    events = scan([log[line_start:].encode()], JOURNAL)
    return tuple(event for event in events if event.kind not in (UNRECOGNISED, MACHINE_OUTPUT))


def probe_journal(tree: Tree, service: Service) -> tuple[LogEvent, ...]:
    """Read the service's log of this boot, and return the known errors in it."""
    log = ""
    with debug.ignoring(Rdna1fixError):
        log = runner.run(service.journalctl("--boot", "--lines=5000"), timeout=5).stdout
    if not log:
        tree.note(JOURNAL, "not-permitted", "or it has not run in this boot")
    return events_of(log)
