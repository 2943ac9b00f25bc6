"""Why a test cannot run, each with what to do about it."""

from rdna1fix.errors import BadInput, Rdna1fixError, Refused
from rdna1fix.probes.freezes import Freeze
from rdna1fix.smoke.plan import Plan

GET_TORCH = (
    "Activate the environment that has your ROCm PyTorch, or name its Python with --python. "
    "If you have none, this installs one for the card in a new venv:\n    rdna1fix fix"
)
DIAGNOSE = "Find out why with:\n    rdna1fix diagnose"
_HINTS = {
    "no-torch": GET_TORCH,
    "not-rocm": GET_TORCH,
    "broken-torch": DIAGNOSE,
    "no-gpu": DIAGNOSE,
    "no-rdna1": "--device N tests another GPU. If you have an RDNA1 card:\n    rdna1fix diagnose",
    "no-such-device": "Leave --device out to test the RDNA1 card.",
    "no-memory": "Close the programs that hold its memory, and run the test again.",
}


def from_worker(code: str, cause: str, plan: Plan) -> Rdna1fixError:
    """The worker found nothing to test."""
    return Refused(f"Cannot test with {plan.setup.python}: {cause}.", _HINTS[code])


def no_python() -> Refused:
    """There is no interpreter at all."""
    return Refused("No Python was found in an active environment or on PATH.", GET_TORCH)


def not_a_python(python: str, last_words: tuple[str, ...]) -> BadInput:
    """The program ended without running the worker."""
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
