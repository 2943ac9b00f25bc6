"""Check whether KFD refuses the runtime's queue sizes."""

from collections.abc import Iterator

from rdna1fix.diagnosis import evidence, queues
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation


def _facts(
    situation: Situation, card: Card, asked: queues.Sizes, wanted: queues.Sizes
) -> Iterator[Evidence]:
    if asked.stack == wanted.stack:
        what, ours, theirs = "mapping", asked.mapping, wanted.mapping
    else:
        what, ours, theirs = "control stack", asked.stack, wanted.stack
    sized = f"ROCm makes a {what} of {ours:#x} bytes, and KFD wants {theirs:#x}"
    yield evidence.of_node(card, "properties", f"{card.compute_units} compute units: {sized}")
    if what == "mapping" and situation.variables.get(queues.USE_SVM) == "0":
        yield Evidence(queues.USE_SVM, "0")
    elif what == "mapping":
        for other in situation.cards:
            bits = other.kfd("capability") or 0
            if other.node and not bits & queues.SVM_CAPABLE:
                yield evidence.of_node(other, "properties", f"capability {bits:#x} (no SVM)")


def queue_size_mismatch(situation: Situation) -> Iterator[Finding]:
    """Report refused queues: as an error if a log shows them, and as a warning if predicted."""
    if events := queues.shown(situation):
        yield queues.finding_for(situation, events)
    if queues.is_patched(situation) or not queues.is_affected(situation.runtime.version):
        return
    for card in situation.rdna1:
        if refused := queues.refusal(situation, card):
            yield Finding(
                queues.FINDING,
                "This kernel should refuse the queues that ROCm 7.14 and later make for the card, "
                "so a program would crash at its first GPU work."
                + evidence.runtime_caveat(situation),
                tuple(_facts(situation, card, *refused)),
                queues.ADVICE,
                queues.FIX,
                severity="warning",
                basis="source",
            )
