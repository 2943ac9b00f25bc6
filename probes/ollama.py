"""ollama's service: the variables that its unit gives it, and what it logged since it started."""

from collections.abc import Mapping
from os.path import join

from rdna1fix import debug, runner, storage
from rdna1fix.errors import Rdna1fixError
from rdna1fix.faults import LogEvent
from rdna1fix.faults.clues import MACHINE_OUTPUT, UNRECOGNISED
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import relevant
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.tree import Tree
from rdna1fix.text import regex

UNIT = "ollama.service"
JOURNAL = "ollama's journal"

_SYSTEMS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_DIRECTIVE = regex(r"(?m)^[ \t]*(Environment|EnvironmentFile|UnsetEnvironment) *=((?:\\\n|.)*)")
_ASSIGNMENT = regex(r"""(?<![^\s"'=])(\w+)(?:=["']?([^\s"']*))?""")


@frozen
class Service:
    """`settings` are ROCm's variables, each with the line that gives it."""

    unit: str
    drop_ins: str
    """The folder for the owner's own."""
    of_user: bool = False
    settings: tuple[Origin, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return {origin.variable: origin.value for origin in self.settings}

    def journalctl(self, *options: str) -> list[str]:
        unit = "--user-unit" if self.of_user else "--unit"
        return ["journalctl", f"{unit}={UNIT}", "--quiet", "--no-pager", "--output=cat", *options]


def _origins(path: str, content: str, start: int, end: int) -> dict[str, Origin]:
    found = list(_ASSIGNMENT.finditer(content, start, end))
    wanted = relevant({match[1]: "" for match in found})
    return {
        m[1]: Origin(
            m[1], m[2] or "", "systemd", Line(path, content.count("\n", 0, m.end()) + 1, m[0])
        )
        for m in found
        if m[1] in wanted and "#" not in content[content.rfind("\n", 0, m.end()) + 1 : m.end()]
    }


def _settings(tree: Tree, files: list[str]) -> tuple[Origin, ...]:
    """systemd's order: each kind of line adds to its list, or empties it if it is blank."""
    lists: dict[str, dict[str, Origin]] = {}
    for path in files:
        content = tree.text(path) or ""
        for line in _DIRECTIVE.finditer(content):
            kind, value = line[1], line[2].strip()
            if kind == "EnvironmentFile":
                read = tree.text(value.lstrip("-")) or "" if value else ""
                added = _origins(value.lstrip("-"), read, 0, len(read))
            else:
                added = _origins(path, content, *line.span(2))
            lists[kind] = lists.get(kind, {}) | added if value else {}
    given = lists.get("Environment", {}) | lists.get("EnvironmentFile", {})
    return tuple(
        one for name, one in given.items() if name not in lists.get("UnsetEnvironment", ())
    )


def unit_folders(env: Mapping[str, str]) -> dict[bool, list[str]]:
    """By whether they are the user's. The first of each outranks the others."""
    own = str(storage.config_dir(env).parent / "systemd/user")
    return {True: [own], False: [f"{place}/systemd/system" for place in _SYSTEMS]}


def probe_service(tree: Tree, env: Mapping[str, str]) -> Service | None:
    for of_user, folders in unit_folders(env).items():
        units = [join(folder, UNIT) for folder in folders if tree.exists(join(folder, UNIT))]
        if units and tree.data(units[0]):  # one that is masked is empty
            extras = [join(folder, f"{UNIT}.d") for folder in folders]
            named = {n: join(f, n) for f in reversed(extras) for n in tree.names(f)}
            files = [units[0], *(named[name] for name in sorted(named) if name.endswith(".conf"))]
            return Service(units[0], extras[0], of_user, _settings(tree, files))
    return None


def events_of(log: str) -> tuple[LogEvent, ...]:
    """Of its last start. A failed download or request there is not about the card."""
    from rdna1fix.faults.scan import scan

    since_start = log[log.rfind("\n", 0, max(log.rfind('msg="server config"'), 0)) + 1 :]
    events = scan([since_start.encode()], JOURNAL)
    return tuple(event for event in events if event.kind not in (UNRECOGNISED, MACHINE_OUTPUT))


def probe_journal(tree: Tree, service: Service) -> tuple[LogEvent, ...]:
    log = ""
    with debug.ignoring(Rdna1fixError):
        log = runner.run(service.journalctl("--boot", "--lines=5000"), timeout=5).stdout
    if not log:
        tree.note(JOURNAL, "not-permitted", "or it has not run in this boot")
    return events_of(log)
