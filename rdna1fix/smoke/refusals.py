"""Word the reasons why a test cannot run, each with a next step."""

import os
import shlex
import sys
from collections.abc import Sequence

from rdna1fix.checks import Remedy
from rdna1fix.errors import BadInput, Refused
from rdna1fix.probes.logs.past_tests import Freeze
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.software.rocm_libraries import HIP, MOST_LEVELS, find_installation

GET_TORCH = Remedy(
    "Activate the environment that has your ROCm PyTorch, or name its Python with --python. "
    "If you have none, this installs one for the card:",
    ("rdna1fix fix",),
)
DIAGNOSE = Remedy("Find out why with:", ("rdna1fix diagnose",))
NO_VERDICT = "The card is not at fault. Free some memory or disk space, and run this again."
_WHERE_ROCM_IS = (
    "Name the folder that has ROCm. That may be /usr for your distribution's ROCm, /opt/rocm, "
    "a venv, or ollama's folder."
)
#: The next step for each reason that a worker gives for not running.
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
    """Return the Python that the user named or has active. Refuse if there is none."""
    if python := find_python(explicit, os.environ):
        return python
    raise Refused("No Python was found in an active environment or on PATH.", str(GET_TORCH))


def any_python(explicit: str | None) -> str:
    """Return the user's Python, or else ours. The test without PyTorch needs no package."""
    return find_python(explicit, os.environ) or sys.executable


def rocm_below(folder: str) -> str:
    """Return the ROCm installation that `--rocm` names."""
    if not os.path.isdir(folder):
        raise BadInput(f"--rocm {folder} is not a folder.", _WHERE_ROCM_IS)
    if installation := find_installation(folder):
        return installation
    raise Refused(
        f"There is no ROCm in {folder}: {HIP}.so is not in it, nor in the {MOST_LEVELS} levels of "
        "folders below it.",
        _WHERE_ROCM_IS,
    )


def with_offer_of_rocm(refusal: Refused, installations: Sequence[str]) -> Refused:
    """Add to a refusal the commands that test these ROCm installations without PyTorch."""
    commands = (shlex.join(["rdna1fix", "smoke", "--rocm", folder]) for folder in installations)
    offer = Remedy("ROCm is installed here. You can test it without PyTorch:", tuple(commands))
    return Refused(refusal.message, f"{offer}\n{refusal.hint}")


def lacks_libraries(installation: str, missing: Sequence[str]) -> Refused:
    """Return the refusal for a ROCm installation that lacks some libraries."""
    return Refused(
        f"The ROCm in {installation} has no {' and no '.join(missing)}, which the test needs.",
        "Install that, or name another ROCm with --rocm.",
    )


def not_a_python(python: str, last_words: tuple[str, ...]) -> BadInput:
    """Return the error for a program that did not run the worker's script."""
    said = f" It said: {last_words[-1]}" if last_words else ""
    return BadInput(
        f"{python} did not run the test.{said}", "Use --python to name Python 3.8 or later."
    )


def froze_before(freeze: Freeze) -> Refused:
    """Return the refusal to repeat a test that froze the machine."""
    mark = freeze.mark
    return Refused(
        f"The machine went down during the case {mark.case} of an earlier test ({mark.started}). "
        "That test had the same card, kernel, PyTorch and variables, so it was not run again.",
        "`rdna1fix fallback` looks for settings that avoid the freeze. To run this test anyway, "
        "save your work and add --retry.",
    )
