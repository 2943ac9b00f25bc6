"""The marks that the smoke test syncs to disk before each case, and those that a freeze left."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from rdna1fix import storage
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree


@frozen
class Mark:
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


@frozen
class Freeze:
    """A mark from another boot: the machine went down during that case."""

    path: str
    mark: Mark


MARK = storage.Format("mark", 1, Mark, "Delete it.")


def marks_dir(env: Mapping[str, str]) -> Path:
    """Where this user's marks are."""
    return storage.state_dir(env) / "marks"


def boot_id(tree: Tree) -> str:
    """The kernel's name for this boot; empty where it gives none."""
    return tree.word("/proc/sys/kernel/random/boot_id") or ""


def read_marks(tree: Tree, folder: Path) -> dict[str, Mark]:
    """The marks in a folder, by path."""
    marks = {}
    for path in (f"{folder}/{name}" for name in tree.names(str(folder))):
        data = tree.data(path) if path.endswith(".json") else None
        try:
            if data is not None:
                marks[path] = MARK.loads(data, path)
        except BadInput as error:
            tree.note(path, "unparsable", error.message)
    return marks


def freezes_in(tree: Tree, folder: Path) -> tuple[Freeze, ...]:
    """The marks in a folder that another boot left, newest first."""
    marks = read_marks(tree, folder)
    now = boot_id(tree) if marks else ""
    left = [Freeze(path, mark) for path, mark in marks.items() if now and mark.boot_id != now]
    return tuple(sorted(left, key=lambda freeze: freeze.mark.started, reverse=True))


def probe_freezes(tree: Tree, env: Mapping[str, str]) -> tuple[Freeze, ...]:
    """Where this user's smoke tests took the machine down."""
    return freezes_in(tree, marks_dir(env))
