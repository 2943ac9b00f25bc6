"""Take what is personal out of the facts, without changing the findings that they give."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from rdna1fix import codec
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.visibility import uuid
from rdna1fix.probes.hardware.kfd import KfdNode
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.settings.variables import ROCR_VISIBLE, VISIBILITY
from rdna1fix.probes.system.personal_names import Personal

# These names identify nobody, and the facts need them with their usual meaning.
_COMMON_NAMES = (
    "root user admin localhost linux debian ubuntu fedora arch suse dev sys proc etc usr lib bin "
    "opt run var boot tmp amd amd64 amdgpu gpu kfd dri dkms rocm torch python ollama docker "
    "podman render video generic error none true false"
)
# Fields that hold one of a few known words.
_FIXED_FIELDS = ("kind", "role", "access", "flavour", "state", "driver", "distro", "targets")
_ANY_HOME = r"(?:/var|/usr)?/home/[^/\s:'\"]+|/root|(?:/mnt/\w)?/Users/[^/:'\"]+"
_UUID = re.compile(r"GPU-[0-9a-f]+(?:-[0-9a-f]+)*", re.IGNORECASE)


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"


def scrubber(personal: Personal) -> Callable[[str], str]:
    """Return a function that takes secrets, home paths and names out of a text."""

    def whole(names: frozenset[str]) -> re.Pattern[str]:
        rare = [
            name for name in names if len(name) > 1 and name.lower() not in _COMMON_NAMES.split()
        ]
        return re.compile(rf"(?<![^\W_])(?:{_any_of(rare)})(?![^\W_])", re.IGNORECASE)

    homes = re.compile(rf"(?:{_any_of(personal.homes)}|(?<![\w.]){_ANY_HOME})(?![\w.-])")
    hosts, users = whole(personal.hosts), whole(personal.users)

    def scrub(text: str) -> str:
        text = without_secrets(text)
        text = homes.sub("~", text)
        text = hosts.sub("HOST", text)
        return users.sub("USER", text)

    return scrub


def _stand_ins(nodes: tuple[KfdNode, ...], name: str) -> dict[int, int]:
    """Return a small number for each serial number. Equal ones stay equal, and 0 stays 0."""
    serials = dict.fromkeys(node.properties[name] for node in nodes if node.properties.get(name))
    return {serial: number for number, serial in enumerate(serials, 1)}


def _without_serials(machine: Machine) -> Machine:
    stand_ins = {name: _stand_ins(machine.nodes, name) for name in ("unique_id", "hive_id")}

    def renumbered(node: KfdNode) -> KfdNode:
        properties = dict(node.properties)
        for name, numbers in stand_ins.items():
            if properties.get(name) in numbers:
                properties[name] = numbers[properties[name]]
        return replace(node, properties=properties)

    def rewritten(name: str, value: str) -> str:
        """Replace each UUID in a variable's value, so that it still selects the same GPU."""

        def stand_in(match: re.Match[str]) -> str:
            given = match[0]
            if name == ROCR_VISIBLE:  # ROCr ignores case, and HIP does not.
                given = "GPU-" + given[4:].lower()
            chosen = [n for old, n in stand_ins["unique_id"].items() if uuid(old).startswith(given)]
            unclear = not chosen or (len(chosen) > 1 and name == ROCR_VISIBLE)
            return "GPU-unknown" if unclear else uuid(chosen[0])

        if name in VISIBILITY:
            return _UUID.sub(stand_in, value)
        return _UUID.sub("GPU-unknown", value)

    variables = {name: rewritten(name, v) for name, v in machine.environment.variables.items()}
    return replace(
        machine,
        nodes=tuple(map(renumbered, machine.nodes)),
        environment=replace(machine.environment, variables=variables),
        log_events=tuple(replace(e, text=rewritten("", e.text)) for e in machine.log_events),
    )


def redact(machine: Machine, personal: Personal) -> Machine:
    """Return the facts without serial numbers, secrets, home paths and names."""
    document = codec.to_json(_without_serials(machine))
    return codec.from_json(Machine, codec.each_text(document, scrubber(personal), _FIXED_FIELDS))
