"""Read what earlier smoke tests left: a case that froze the machine, or a refused queue."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from rdna1fix import storage
from rdna1fix.faults import LogEvent
from rdna1fix.faults.endings import went_down
from rdna1fix.frozen import frozen
from rdna1fix.probes.system.install_records import boot_id, read_record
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
    """Return the folder in which a test marks each case before it starts."""
    return storage.state_dir(env) / "marks"


def read_marks(tree: Tree, folder: Path) -> dict[str, StartedCase]:
    """Return the marks in a folder, by their paths."""
    paths = (f"{folder}/{name}" for name in tree.names(str(folder)) if name.endswith(".json"))
    return {path: mark for path in paths if (mark := read_record(tree, path, MARK))}


def probe_freezes(tree: Tree, env: Mapping[str, str]) -> tuple[Freeze, ...]:
    """Return the smoke cases that may have frozen the machine, newest first."""
    marks, now = read_marks(tree, marks_dir(env)), boot_id(tree)
    freezes = []
    for path, mark in marks.items():
        if not now or mark.boot_id == now:
            continue
        froze = None  # None means that we do not know.
        if mark.confirmed:
            froze = True
        elif tree.live:
            froze = went_down(mark.boot_id)
        if froze is not False:
            freezes.append(Freeze(path, mark, certain=froze is True))
    return tuple(sorted(freezes, key=lambda freeze: freeze.mark.started, reverse=True))


@frozen
class RefusedQueue:
    """A test in which KFD refused a queue.

    It counts for this Python on this kernel, until they are tested again.
    """

    python: str
    kernel: str | None
    events: tuple[LogEvent, ...]


REFUSED_QUEUE = storage.Format("refused-queue", 1, RefusedQueue, "Delete it.")


def record_path(env: Mapping[str, str]) -> Path:
    """Return the file in which a refused queue is recorded."""
    return storage.state_dir(env) / "refused-queue.json"


def probe_refused_queue(
    tree: Tree, env: Mapping[str, str], python: str | None, kernel: str | None
) -> tuple[LogEvent, ...]:
    """Return what the test with a refused queue printed, if it was of this Python and kernel."""
    record = read_record(tree, str(record_path(env)), REFUSED_QUEUE)
    if record and record.python == python and record.kernel == kernel:
        return record.events
    return ()
