"""Record what `fix` has tried, so that it can go on after a reboot or a freeze."""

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

AttemptOutcome = Literal["passed", "failed", "froze", "declined", "unavailable", "waiting"]
FixEnding = Literal["fixed", "reboot", "card-lost", "declined", "nothing-works", "stopped"]

#: The outcomes of a step that really ran on the card, and did not pass.
TESTED = ("failed", "froze")


@frozen
class Attempt:
    """The result of one step.

    A kernel patch has the outcome `waiting` until its trial boot has passed or failed.
    """

    step: str
    route: str
    title: str
    outcome: AttemptOutcome
    detail: str = ""
    setup: Setup | None = None
    card_lost: bool = False
    queue_refused: bool | None = None
    """Whether the kernel refused the runtime's queue; None where the test did not tell."""
    program_failed: bool = False
    """The smoke test passed, and the owner's program did not."""


@frozen
class FixResult:
    """The result of a whole run of `fix`.

    A run that ends as `fixed` has a profile, unless its route was Vulkan.
    """

    ending: FixEnding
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


_NOTES = storage.Format(
    "fix-progress", 1, _Notes, "`rdna1fix fix --restart` starts from the first step."
)


def _notes_path(env: Mapping[str, str]) -> Path:
    return storage.state_dir(env) / "fix/progress.json"


def remembered(env: Mapping[str, str], need: str, goal: Goal) -> tuple[Attempt, ...]:
    """Return the attempts of an unfinished run that need not be made again.

    A step that the owner declined is offered again, unless a kernel patch is waiting for its trial.
    """
    if not _notes_path(env).exists():
        return ()
    notes = _NOTES.load(_notes_path(env))
    if any(attempt.outcome == "waiting" for attempt in notes.attempts):
        return notes.attempts
    if (notes.need, notes.goal) != (need, goal.key):
        return ()
    return tuple(attempt for attempt in notes.attempts if attempt.outcome in TESTED)


def remember(env: Mapping[str, str], need: str, goal: Goal, attempts: Sequence[Attempt]) -> None:
    """Save the attempts so far, for the next run with the same need and goal."""
    _NOTES.save(_notes_path(env), _Notes(need, tuple(attempts), goal.key))


def forget(env: Mapping[str, str]) -> None:
    """Delete the saved attempts, so that the next run starts from the first step."""
    storage.remove_synced(_notes_path(env))
