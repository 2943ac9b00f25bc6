"""Find the overrides in files that harm the RDNA1 card."""

from rdna1fix.diagnosis import hardware
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.facts import Origin
from rdna1fix.probes.settings.variables import OVERRIDE


def harms(situation: Situation, origin: Origin) -> bool:
    """Return whether an override would stop the runtime, lose an RDNA1 card, or harm one.

    It harms a card if it makes the card run code that is not safe for it.
    """
    version = situation.runtime.read(origin.value)
    reached = [
        card.gfx
        for card in situation.rdna1
        if card.gfx and origin.variable in (OVERRIDE, f"{OVERRIDE}_{card.node_id}")
    ]
    if version is None:
        return bool(reached) and "$" not in origin.value  # a shell would put something there
    target = hardware.target_name(version)
    return any(version) and any(not hardware.runs_safely(gfx, target) for gfx in reached)


def _serves_another_card(situation: Situation, origin: Origin) -> bool:
    version = situation.runtime.read(origin.value)
    target = None
    if version and origin.variable == OVERRIDE:
        target = hardware.target_name(version)
    others = (card for card in situation.cards if not card.is_rdna1 and not card.integrated)
    return any(card.family == hardware.family(target) and card.gfx != target for card in others)


def stale_origins(situation: Situation) -> tuple[Origin, ...]:
    """Return the harmful overrides that neither a ROCm 5.2 PyTorch nor another card needs."""
    if older_than(situation.machine.stack.built_with, "5.3"):
        return ()
    return tuple(
        origin
        for origin in situation.machine.environment.origins
        if harms(situation, origin) and not _serves_another_card(situation, origin)
        if origin.kind != "app"
    )
