"""What earlier smoke tests left: the mark of a case that froze the machine, or a refused queue."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from rdna1fix import storage
from rdna1fix.faults import LogEvent
from rdna1fix.faults.endings import went_down
from rdna1fix.frozen import frozen
from rdna1fix.probes.installed import boot_id, read_record
from rdna1fix.probes.tree import Tree


@frozen
class StartedCase:
    """A case that was started and has not ended."""

    combination: str
    """A digest of the card, kernel, interpreter, PyTorch and variables under test."""
    boot_id: str
    case: str
    started: str = ""
    setup: str = ""
    python: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    worker: str = ""
    """The worker's process id and start time, which together name it within one boot."""
    confirmed: bool = False
    """The user has said that the machine did freeze."""
    rocm: str = ""
    """The folder of the ROCm libraries, if those were tested in place of PyTorch."""


@frozen
class Freeze:
    """A mark from another boot. Unless it is `certain`, rdna1fix may only have been killed."""

    path: str
    mark: StartedCase
    certain: bool = True


MARK = storage.Format("mark", 1, StartedCase, "Delete it.")


def marks_dir(env: Mapping[str, str]) -> Path:
    return storage.state_dir(env) / "marks"


def read_marks(tree: Tree, folder: Path) -> dict[str, StartedCase]:
    paths = (f"{folder}/{name}" for name in tree.names(str(folder)) if name.endswith(".json"))
    return {path: mark for path in paths if (mark := read_record(tree, path, MARK))}


def probe_freezes(tree: Tree, env: Mapping[str, str]) -> tuple[Freeze, ...]:
    """Where this user's smoke tests took the machine down, newest first."""
    marks, now = read_marks(tree, marks_dir(env)), boot_id(tree)
    left = []
    for path, mark in marks.items():
        if now and mark.boot_id != now:
            fell = mark.confirmed or (went_down(mark.boot_id) if tree.live else None)
            left += [] if fell is False else [Freeze(path, mark, fell is True)]
    return tuple(sorted(left, key=lambda freeze: freeze.mark.started, reverse=True))


@frozen
class RefusedQueue:
    """It holds for this Python on this kernel, until they are tested again."""

    python: str
    kernel: str | None
    events: tuple[LogEvent, ...]


REFUSED_QUEUE = storage.Format("refused-queue", 1, RefusedQueue, "Delete it.")


def record_path(env: Mapping[str, str]) -> Path:
    return storage.state_dir(env) / "refused-queue.json"


def probe_refused_queue(
    tree: Tree, env: Mapping[str, str], python: str | None, kernel: str | None
) -> tuple[LogEvent, ...]:
    """What that test printed, if it was of this Python and kernel."""
    record = read_record(tree, str(record_path(env)), REFUSED_QUEUE)
    return record.events if record and (record.python, record.kernel) == (python, kernel) else ()
