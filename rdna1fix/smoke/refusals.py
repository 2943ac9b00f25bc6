"""Why a test cannot run, each with what to do about it."""

import os

from rdna1fix.checks import Remedy
from rdna1fix.errors import BadInput, Refused
from rdna1fix.probes.environment import find_python
from rdna1fix.probes.past_tests import Freeze

GET_TORCH = Remedy(
    "Activate the environment that has your ROCm PyTorch, or name its Python with --python. "
    "If you have none, this installs one for the card:",
    ("rdna1fix fix",),
)
DIAGNOSE = Remedy("Find out why with:", ("rdna1fix diagnose",))
NO_VERDICT = "That is no fault of the card. Free some, and run this again."
HINTS = {
    "no-torch": GET_TORCH,
    "not-rocm": GET_TORCH,
    "broken-torch": DIAGNOSE,
    "no-gpu": DIAGNOSE,
    "no-rdna1": "--device N tests another GPU. If you have an RDNA1 card:\n    rdna1fix diagnose",
    "no-such-device": "Leave --device out to test the RDNA1 card.",
    "no-memory": "Close the programs that hold its memory, and run the test again.",
}


def users_python(explicit: str | None) -> str:
    if python := find_python(explicit, os.environ):
        return python
    raise Refused("No Python was found in an active environment or on PATH.", str(GET_TORCH))


def not_a_python(python: str, last_words: tuple[str, ...]) -> BadInput:
    said = f" It said: {last_words[-1]}" if last_words else ""
    return BadInput(
        f"{python} did not run the test.{said}", "Name a Python from 3.8 on, with --python."
    )


def froze_before(freeze: Freeze) -> Refused:
    """This very combination took the machine down."""
    mark = freeze.mark
    return Refused(
        f"The machine went down during the case {mark.case} when this combination of card, "
        f"kernel, PyTorch and variables was last tested ({mark.started}). It was not run again.",
        "`rdna1fix fallback` looks for settings that avoid the freeze. To run this one all the "
        "same, save your work and add --retry.",
    )
