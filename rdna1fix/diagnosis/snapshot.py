"""Prepare a machine's facts for sharing, and load them from a snapshot or an example."""

import os
from collections.abc import Iterable
from pathlib import Path

from rdna1fix import resources
from rdna1fix.diagnosis.redaction import redact, scrubber
from rdna1fix.errors import BadInput
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.system.personal_names import probe_personal
from rdna1fix.probes.tree import Tree
from rdna1fix.storage import Format

SNAPSHOT = Format(
    "snapshot", 1, Machine, "Ask for the whole file that `rdna1fix snapshot --output FILE` wrote."
)

MAX_NODES = 4096
_EXAMPLES = resources.PACKAGE / "examples"


def shareable(machine: Machine, root: Path | None = None) -> Machine:
    """Return the facts without anything personal of the machine that they were read from."""
    return redact(machine, probe_personal(Tree(root), os.environ))


def shareable_lines(lines: Iterable[str]) -> list[str]:
    """Return these lines without secrets or anything personal of this machine."""
    return list(map(scrubber(probe_personal(Tree(), os.environ)), lines))


def load_snapshot(path: Path | str) -> Machine:
    """Load the facts that `rdna1fix snapshot` saved, or raise `BadInput`."""
    machine = SNAPSHOT.load(Path(path))
    if max(len(machine.nodes), len(machine.pci), len(machine.devices)) > MAX_NODES:
        raise BadInput(f"The snapshot {path} has more than {MAX_NODES} devices.", SNAPSHOT.remedy)
    if not (machine.system.kernel or machine.pci or machine.nodes or machine.gaps):
        raise BadInput(f"The snapshot {path} holds no facts of a machine.", SNAPSHOT.remedy)
    return machine


def load_example(name: str) -> Machine:
    """Load one of the bundled made-up machines, or raise `BadInput`."""
    names = sorted(path.stem for path in _EXAMPLES.glob("*.json"))
    if name not in names:
        raise BadInput(f"There is no example called {name!r}.", f"Try: {', '.join(names)}.")
    return load_snapshot(_EXAMPLES / f"{name}.json")
