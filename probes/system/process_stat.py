"""Parse /proc/PID/stat."""

from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree

_STATE, _PARENT, _THREADS, _START = 0, 1, 17, 19  # among the fields that follow the name


@frozen
class ProcessStat:
    """The state of a process. `start` tells it from a later process that has the same id."""

    name: str
    parent: int
    start: str
    is_alive: bool


def read_stat(tree: Tree, pid: int) -> ProcessStat | None:
    """Return the state of a process, or None if there is no such process."""
    content = tree.text(f"/proc/{pid}/stat") or ""
    # The name stands in brackets, and may itself contain brackets and blanks.
    name, _, rest = content.partition("(")[2].rpartition(")")
    fields = rest.split()
    if len(fields) <= _START:
        return None
    has_ended = fields[_STATE] in "ZX" and fields[_THREADS] == "1"  # or other threads still run
    return ProcessStat(name, int(fields[_PARENT]), fields[_START], not has_ended)
