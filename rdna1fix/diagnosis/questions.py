"""List what a pasted text does not say, and the commands by which its writer can find out."""

from collections.abc import Iterator

from rdna1fix.diagnosis import advice
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.frozen import frozen

_LSPCI = "lspci -nn | grep -E 'VGA|Display'"
_ON_WINDOWS = "Get-CimInstance Win32_VideoController | Select Name, DriverVersion  # in PowerShell"
_CARD_COMMANDS = {
    "windows": _ON_WINDOWS,
    "wsl": _ON_WINDOWS,
    "macos": "system_profiler SPDisplaysDataType",
}
_CARD = "the card"


@frozen
class Unknown:
    """A fact that the text does not give, and the command that shows it."""

    subject: str
    command: str


def _for_pytorch(situation: Situation) -> Iterator[Unknown]:
    cards, machine = situation.rdna1 or situation.cards, situation.machine
    if not any(card.effective_gfx or card.override or card.hidden_by for card in cards):
        yield Unknown("whether an override is set", "rocminfo")
    if machine.stack.torch is None:
        yield Unknown("the PyTorch build", "python -m torch.utils.collect_env")
    if machine.system.kernel is None:
        yield Unknown("the kernel", "uname -r")
    yield Unknown("what ROCm's libraries hold", "rdna1fix diagnose --markdown")


def unknowns(situation: Situation) -> Iterator[Unknown]:
    """Yield what the text does not say, the most important first. There is always something."""
    cards, program = situation.rdna1 or situation.cards, situation.program
    is_pytorch = program is None or program.repair == "pytorch"
    elsewhere = _CARD_COMMANDS.get(situation.platform or "")
    if not (cards and all(card.gfx for card in cards)):
        on_linux = "rocminfo" if is_pytorch else _LSPCI
        yield Unknown(_CARD, elsewhere or on_linux)
    if elsewhere:
        yield Unknown("the graphics driver's version", elsewhere)
    elif program is None or is_pytorch:
        yield from _for_pytorch(situation)
    elif program.ask:
        yield Unknown(f"how {program.name} ends", program.ask)
    else:
        yield Unknown("what the kernel says", "sudo dmesg | grep -i amdgpu")


def worth_asking(diagnosis: Diagnosis) -> list[Unknown]:
    """Return the unknowns, or none if the advice would be the same whatever the answer."""
    situation = diagnosis.situation
    found = list(unknowns(situation))
    if advice.has_own_cure(diagnosis) or advice.complaint_cure(diagnosis):
        return []
    if advice.limit(situation):
        return [one for one in found if one.subject == _CARD]
    if situation.repair == "vulkan" and advice.is_for_fix(diagnosis):
        return []
    if len(found) > 1:  # The last one is a general question, for when there is no other.
        return found[:-1]
    return found
