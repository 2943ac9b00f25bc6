"""Check the memory model, which is the set of VRAM pools that an RDNA1 card shows."""

from collections.abc import Iterator

from rdna1fix.diagnosis import evidence, hardware
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.settings.variables import FINE_GRAIN

_HOT_PLUGGABLE = 1


def memory_model_mismatch(situation: Situation) -> Iterator[Finding]:
    """Warn of an RDNA1 card that is taken for RDNA2 and has no fine-grained VRAM pool."""
    for card in situation.rdna1:
        if hardware.family(card.effective_gfx) != "RDNA2" or card.fine_grained_vram is not False:
            continue
        seen = [evidence.of_node(card, "properties", "hive_id 0")]
        if FINE_GRAIN in situation.variables:
            seen.append(Evidence(FINE_GRAIN, situation.variables[FINE_GRAIN]))
        yield Finding(
            "memory-model-mismatch",
            f"The card is taken for {card.effective_gfx} and has no FINE GRAINED VRAM pool. The "
            "EXTENDED one, which every card shows from ROCm 5.7, is another pool.",
            tuple(seen),
            "Deal with the override first, because a real gfx1030 has no such pool either. If you "
            "keep the override, this gives you the pool with no kernel patch:",
            (f"export {FINE_GRAIN}=1",),
            severity="warning",
            basis="unproven",
        )


def mem_flags_patched(situation: Situation) -> Iterator[Finding]:
    """Warn of a patched driver that sets the hot-pluggable flag on an RDNA1 card's memory."""
    seen = tuple(
        evidence.of_node(card, f"mem_banks/{number}/properties", f"flags {bank.flags}")
        for card in situation.rdna1
        if card.node
        for number, bank in enumerate(card.node.banks)
        if (bank.flags or 0) & _HOT_PLUGGABLE
    )
    if seen:
        yield Finding(
            "mem-flags-patched",
            "A patched driver sets the card's memory flag 1. It means hot-pluggable, not "
            "fine-grained, and has no effect.",
            seen,
            "Go back to the stock driver. These show where the patched one comes from:",
            ("modinfo -n amdgpu", "dkms status"),
            severity="warning",
            basis="source",
        )
