"""Decide whether the owner's program failed, and whether the card can be the cause."""

import re
import signal

from rdna1fix import runner
from rdna1fix.diagnosis.meanings import MEANINGS
from rdna1fix.errors import NoVerdict
from rdna1fix.profiles.program import ProgramRun
from rdna1fix.progress import User

#: These fail a program even if it goes on, on the CPU or with wrong numbers.
_GRAVE = (
    *("gpu-fault", "gpu-hang", "nan-output", "gpu-not-found", "kernels-missing"),
    *("tensile-missing", "vulkan-device-lost", "program-crashed"),
)
_NOT_THE_CARD = re.compile(
    r"(?:Syntax|Indentation|Name|ModuleNotFound|FileNotFound|Permission|Connection\w*|EOF)Error\b"
    r"|can't open file|No module named|: error: |Address already in use|command not found"
)
_AGAIN = (
    "Another route would not help. Correct this error, and run the same command again. "
    "It will continue from this step."
)


def _last_line(run: ProgramRun) -> str:
    return run.tail.strip().rpartition("\n")[2].strip()[:300]


def _signs(run: ProgramRun) -> list[str]:
    return [event.kind for event in run.events if event.program != "any"]


def _grave_sign(run: ProgramRun) -> str | None:
    return next((kind for kind in _GRAVE if kind in _signs(run)), None)


def how_it_failed(run: ProgramRun) -> str:
    """Return a sentence that says how the program failed, or "" if it did not.

    Some launchers exit with 0 whatever happens, so what the program printed counts too.
    """
    if grave := _grave_sign(run):
        return f"Your program's output shows {MEANINGS[grave].shows} [{grave}]."
    last = _last_line(run)
    raised = "Traceback (most recent" in run.tail and re.match(r"[\w.]*(Error|Exception)\b", last)
    if run.stopped or not (run.code or raised):
        return ""
    ending = runner.ending(run.code) if run.code else "failed"
    if last:
        return f"Your program {ending}: {last}"
    return f"Your program {ending}."


def how_the_route_failed(run: ProgramRun, user: User) -> str:
    """Return how the program failed under a route of `fix`, or "" if it worked.

    Raise `NoVerdict` for a failure that no route can change.
    """
    said = how_it_failed(run)
    if said and not _grave_sign(run):
        ran_out = run.code == -signal.SIGKILL or "out-of-memory" in _signs(run)
        if ran_out or _NOT_THE_CARD.search(_last_line(run)):
            raise NoVerdict(said, _AGAIN)
    if said or run.stopped != "ctrl-c":
        return said
    if user.yes:
        raise KeyboardInterrupt
    if user.ask("Did your program work until you stopped it?"):
        return ""
    return "You stopped it."
