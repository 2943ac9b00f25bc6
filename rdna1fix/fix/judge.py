"""Whether the owner's program ran, and if not, whether the card can be the cause."""

import re

from rdna1fix import runner
from rdna1fix.diagnosis.meanings import MEANINGS
from rdna1fix.errors import NoVerdict
from rdna1fix.progress import User
from rdna1fix.smoke.program import ProgramRun

#: These fail a program even if it goes on, on the CPU or with wrong numbers.
_GRAVE = (
    *("gpu-fault", "gpu-hang", "nan-output", "gpu-not-found", "kernels-missing"),
    *("tensile-missing", "vulkan-device-lost", "program-crashed"),
)
_NOT_THE_CARD = re.compile(
    r"(?:Syntax|Indentation|Name|ModuleNotFound|FileNotFound|Permission|Connection\w*|EOF)Error\b"
    r"|can't open file|No module named|: error: |Address already in use|command not found"
)
_AGAIN = "No other route would change that. Repair it and run this again: it goes on from here."


def failure(run: ProgramRun, user: User) -> str:
    """How it failed, in a sentence, or nothing. Some launchers exit with 0 whatever happens."""
    kinds = [event.kind for event in run.events if event.program != "any"]
    last = run.tail.strip().rpartition("\n")[2].strip()[:300]
    raised = "Traceback (most recent" in run.tail and re.match(r"[\w.]*(Error|Exception)\b", last)
    if grave := next((kind for kind in _GRAVE if kind in kinds), None):
        return f"Your program's output shows {MEANINGS[grave].shows} [{grave}]."
    if run.stopped == "ctrl-c":
        if user.yes:
            raise KeyboardInterrupt
        return "" if user.ask("Did your program work until you stopped it?") else "You stopped it."
    if run.stopped or not (run.code or raised):
        return ""
    ending = runner.ending(run.code) if run.code else "failed"
    said = f"Your program {ending}{f': {last}' if last else '.'}"
    if "out-of-memory" in kinds or run.code == -9 or _NOT_THE_CARD.search(last):
        raise NoVerdict(said, _AGAIN)
    return said
