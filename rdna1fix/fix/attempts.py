"""What `fix` has tried, and the notes by which it goes on after a reboot or a freeze."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from rdna1fix import storage
from rdna1fix.checks import Remedy
from rdna1fix.errors import NoVerdict
from rdna1fix.frozen import frozen
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup

Outcome = Literal["passed", "failed", "froze", "declined", "unavailable", "waiting"]
Ending = Literal["fixed", "reboot", "card-lost", "declined", "nothing-works", "stopped"]

TESTED = ("failed", "froze")


@frozen
class Attempt:
    """How a step went. `waiting` is the kernel patch, until its trial boot has a verdict."""

    step: str
    route: str
    title: str
    outcome: Outcome
    detail: str = ""
    setup: Setup | None = None
    card_lost: bool = False
    queue_refused: bool | None = None
    """Whether the kernel refused the runtime's queue; None where the test did not tell."""
    program_failed: bool = False
    """The smoke test passed, and the owner's program did not."""


@frozen
class Walk:
    """How it all ended. `fixed` has a profile, unless it was by Vulkan."""

    ending: Ending
    attempts: tuple[Attempt, ...]
    profile: Profile | None = None
    stop: NoVerdict | None = None
    start: str = ""
    """The line that starts the owner's program."""
    edited: tuple[Path, ...] = ()
    installed: bool = False
    """A PyTorch was installed in this run."""
    notes: tuple[Remedy, ...] = ()


@frozen
class _Notes:
    need: str = "training"
    attempts: tuple[Attempt, ...] = ()
    goal: str = ""


_NOTES = storage.Format("fix-progress", 1, _Notes, "`rdna1fix fix --restart` starts afresh.")


def _notes_path(env: Mapping[str, str]) -> Path:
    return storage.state_dir(env) / "fix/progress.json"


def remembered(env: Mapping[str, str], need: str, goal: Goal) -> tuple[Attempt, ...]:
    """What an unfinished walk found. A refusal is asked again, unless the patch is on its way."""
    notes = _NOTES.load(_notes_path(env)) if _notes_path(env).exists() else _Notes()
    if any(attempt.outcome == "waiting" for attempt in notes.attempts):
        return notes.attempts
    is_same = (notes.need, notes.goal) == (need, goal.key)
    return tuple(one for one in notes.attempts if one.outcome in TESTED and is_same)


def remember(env: Mapping[str, str], need: str, goal: Goal, attempts: Sequence[Attempt]) -> None:
    _NOTES.save(_notes_path(env), _Notes(need, tuple(attempts), goal.key))


def forget(env: Mapping[str, str]) -> None:
    storage.remove_synced(_notes_path(env))
