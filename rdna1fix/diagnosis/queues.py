"""Predict whether KFD refuses the queues that a newer ROCm runtime makes on RDNA1.

We call this the queue-size bug. docs/queue-patch.md describes both sides, and says how
they were compared with the real code.
"""

import re
from collections.abc import Iterable, Sequence

from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.diagnosis.wheels import route_table
from rdna1fix.faults import LogEvent
from rdna1fix.frozen import frozen
from rdna1fix.identity import QUEUE_SIZES

FINDING = "queue-size-mismatch"
USE_SVM = "HSA_USE_SVM"
SVM_CAPABLE = 1 << 27

_KFDS_WAVES, _RDNA1_WAVES = 32, 40
_MOST_UNITS = 40
_USUAL_UNITS = {"gfx1012": 22, "gfx1013": 24}
_STATE_PER_UNIT = 0x55000  # vector, scalar and hardware registers, and the LDS
_FIRST_CHECKING_KERNEL = "6.12"
ADVICE = (
    "A PyTorch on ROCm 7.13 or older avoids it, with no root; the kernel patch queue-sizes cures "
    "it. A kernel before 6.12 makes no such check. This tries the first two:"
)
WAYS_LEFT = (
    "The kernel refuses the queues of AMD's newest PyTorch. Two kinds of kernel accept them: one "
    "before 6.12, and a recent one that has shared virtual memory (CONFIG_HSA_AMD_SVM). So does "
    "this kernel with the queue patch:"
)
_UNEXPECTED = (
    "This kernel should accept the queue unless that program has HSA_USE_SVM=0, and the message "
    "has other causes, such as a card whose memory is full."
)
FIX = ("rdna1fix fix",)
_MAX_EVIDENCE = 4


@frozen
class Sizes:
    """Bytes of a queue's control stack, and of the mapping that begins with it."""

    stack: int
    mapping: int


def _pages(size: int) -> int:
    """Round a size up to whole pages."""
    return (size + 4095) // 4096 * 4096


def sizes(units: int, waves: int, published: bool = False) -> Sizes:
    """Return a queue's sizes for this many compute units, and waves on each unit.

    If KFD has `published` its own size of the stack, the runtime uses that.
    """
    waves_in_stack = _KFDS_WAVES if published else waves
    stack = _pages(48 + units * waves_in_stack * 12)
    return Sizes(stack, _pages(stack + units * _STATE_PER_UNIT + units * waves * 32))


def kernel_checks(situation: Situation, card: Card) -> bool:
    """Return whether the driver checks a queue's sizes.

    AMD's DKMS driver is judged by its own source or version, and not by the kernel's.
    """
    driver, version = situation.machine.driver, situation.machine.system.kernel
    if card.kfd("cwsr_size") or (situation.machine.report and version is None):
        return True
    if driver.flavour == "amdgpu-dkms" or "+" in (driver.version or ""):
        if driver.tree_checks_queues is not None:
            return driver.tree_checks_queues
        version = driver.version
    series = re.match(r"\d+\.\d+", version or "")
    return series is not None and not older_than(series[0], _FIRST_CHECKING_KERNEL)


def usual_properties(kernel: str, gfx: str, units: int | None) -> dict[str, int]:
    """Return what KFD most likely says of an RDNA1 card under this kernel, for a pasted post.

    Most kernels have SVM, but Debian's 6.12 has none. 6.12.95 and 7.2 publish their sizes. We
    assume that the kernels between do not, because the older PyTorch works on both kinds.
    """
    version = re.split(r"[^\d.]", kernel)[0].rstrip(".")
    is_6_12 = version.split(".")[:2] == ["6", "12"]
    is_debians_6_12 = is_6_12 and re.search(r"deb\d|-amd64", kernel)
    first_to_publish = "6.12.95" if is_6_12 else "7.2"
    publishes = not older_than(version, first_to_publish)
    units = units or _USUAL_UNITS.get(gfx, _MOST_UNITS)
    return {
        "simd_count": 2 * units,
        "simd_per_cu": 2,
        "max_waves_per_simd": _RDNA1_WAVES // 2,
        "capability": 0 if is_debians_6_12 else SVM_CAPABLE,
        "cwsr_size": sizes(units, _KFDS_WAVES).mapping if publishes else 0,
    }


def is_affected(release: str | None) -> bool:
    """Return whether a ROCm release sizes queues for 40 waves. Unknown means the newest."""
    known = route_table()["queue_sizes"]
    repaired = "repaired_in" in known and not older_than(release, known["repaired_in"])
    return not (older_than(release, known["first_release"]) or repaired)


def uses_svm(situation: Situation) -> bool:
    """Return whether the runtime puts queues in shared virtual memory (SVM).

    It does so only if every GPU supports SVM.
    """
    nodes = (card for card in situation.cards if card.node_id is not None)
    capable = all((card.kfd("capability") or 0) & SVM_CAPABLE for card in nodes)
    return capable and situation.variables.get(USE_SVM) != "0"


def refusal(situation: Situation, card: Card) -> tuple[Sizes, Sizes] | None:
    """Return the sizes that an affected runtime asks for and those that stock KFD wants.

    Return None if KFD would accept the queue.
    """
    units, per_simd = card.compute_units, card.kfd("max_waves_per_simd")
    if not (card.is_rdna1 and units and per_simd and kernel_checks(situation, card)):
        return None
    waves = per_simd * (card.kfd("simd_per_cu") or 0)
    asked = sizes(units, waves, published=bool(card.kfd("cwsr_size")))
    wanted = sizes(units, _KFDS_WAVES)
    passes = asked.stack == wanted.stack and (asked == wanted or uses_svm(situation))
    return None if passes else (asked, wanted)


def is_patched(situation: Situation) -> bool:
    """Return whether our queue patch is turned on in the running driver."""
    return QUEUE_SIZES in situation.machine.driver.patches


def _names_both_sizes(text: str) -> bool:
    """Return whether KFD's message has the 32-wave size and the 40-wave size of one card."""
    numbers = {int(word, 16) for word in re.findall(r"\bsize (0x[0-9a-f]{1,16})\b", text)}
    if len(numbers) != 2:
        return False
    for units in range(1, _MOST_UNITS + 1):
        wanted = sizes(units, _KFDS_WAVES)
        for published in (False, True):
            asked = sizes(units, _RDNA1_WAVES, published)
            if numbers in ({asked.stack, wanted.stack}, {asked.mapping, wanted.mapping}):
                return True
    return False


def shown(situation: Situation, events: Iterable[LogEvent] | None = None) -> list[LogEvent]:
    """Return the log messages that show the queue-size bug.

    HIP's message has other causes too, so it counts only if the facts allow this one. None counts
    with a patched KFD, which still logs its first try at its own size.
    """
    if is_patched(situation) or (situation.cards and not situation.rdna1):
        return []
    possible = is_affected(situation.runtime.version) and any(
        kernel_checks(situation, card) for card in situation.rdna1
    )
    if events is None:
        events = situation.machine.log_events

    def shows_it(event: LogEvent) -> bool:
        if event.kind != FINDING or event.boot == "last":
            return False
        if event.program == "kernel":
            return _names_both_sizes(event.text)
        return possible

    return [event for event in events if shows_it(event)]


def expected(situation: Situation) -> bool:
    """Return whether AMD's newest wheels should be expected to fail on this driver."""
    predicted = any(refusal(situation, card) for card in situation.rdna1)
    return bool(shown(situation)) or (predicted and not is_patched(situation))


def finding_for(situation: Situation, events: Sequence[LogEvent]) -> Finding:
    """Return the finding for these log messages, which show the queue-size bug."""
    certain = any(event.program == "kernel" for event in events) or any(
        refusal(situation, card) for card in situation.rdna1
    )
    evidence = []
    for event in events[:_MAX_EVIDENCE]:
        place = event.source
        if event.line:
            place += f":{event.line}"
        evidence.append(Evidence(place, event.text))
    return Finding(
        FINDING,
        "The kernel refused ROCm's queue for the RDNA1 card, so no GPU work can start. The two "
        "disagree about its size.",
        tuple(evidence),
        ADVICE if certain else f"{_UNEXPECTED} {ADVICE}",
        FIX,
    )
