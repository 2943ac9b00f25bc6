"""Judge the card's probabilities against the CPU's. docs/llms.md explains the limits."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from rdna1fix.llm.prompts import LONG, SHORT
from rdna1fix.llm.results import Agreement, ComparedPart, Reply, TokenSpeeds

#: A part passes if its mean difference and its largest difference are at most these.
MEAN_THAT_PASSES = 0.10
LARGEST_THAT_PASSES = 0.35
#: A part is wrong if its mean difference or its largest difference is at least this.
MEAN_THAT_IS_WRONG = 0.25
LARGEST_THAT_IS_WRONG = 0.90


def _excess(ours: Mapping[str, float], theirs: Mapping[str, float]) -> float:
    """Add up how much more probability we give to our tokens than they do.

    A token that they do not list can have as much as their least likely one.
    """
    unlisted = min(theirs.values())
    return sum(max(0.0, share - theirs.get(token, unlisted)) for token, share in ours.items())


def difference(card: Mapping[str, float], cpu: Mapping[str, float]) -> float:
    """Give the least total variation that the two lists prove: from 0 (equal) to 1."""
    if not card or not cpu:  # the numbers were NaN
        return 1.0
    return min(1.0, max(_excess(card, cpu), _excess(cpu, card)))


def _differences(card: Reply, cpu: Reply) -> list[float]:
    """Compare place by place, for as long as both have the same text before them."""
    found = []
    for ours, theirs in zip(card.predictions, cpu.predictions, strict=False):
        found.append(difference(ours.probabilities, theirs.probabilities))
        if ours.chosen != theirs.chosen:
            break
    return found


def _part(name: str, differences: Sequence[float], places_needed: int) -> ComparedPart:
    if not differences:
        return ComparedPart(name, "inconclusive", 0, None, None)
    mean, largest = statistics.fmean(differences), max(differences)
    is_close = mean <= MEAN_THAT_PASSES and largest <= LARGEST_THAT_PASSES
    status: Agreement = "inconclusive"
    if mean >= MEAN_THAT_IS_WRONG or largest >= LARGEST_THAT_IS_WRONG:
        status = "wrong"
    elif is_close and len(differences) >= places_needed:
        status = "pass"
    return ComparedPart(name, status, len(differences), mean, largest)


def compare(card: Sequence[Reply], cpu: Sequence[Reply]) -> tuple[ComparedPart, ...]:
    """Judge the replies to all prompts. A reply's first token comes from the prompt's kernels."""
    rows = [_differences(ours, theirs) for ours, theirs in zip(card, cpu, strict=True)]
    after_short = [one for row in rows[: len(SHORT)] for one in row[:1]]
    after_long = [one for row in rows[len(SHORT) :] for one in row[:1]]
    single = [one for row in rows for one in row[1:]]
    return (
        _part("short prompts", after_short, len(SHORT) - 1),
        _part("long prompts", after_long, len(LONG)),
        _part("single tokens", single, 12),
    )


def overall(parts: Iterable[ComparedPart]) -> Agreement:
    statuses = {part.status for part in parts}
    if "wrong" in statuses:
        return "wrong"
    if statuses == {"pass"}:
        return "pass"
    return "inconclusive"


def speeds(replies: Sequence[Reply]) -> TokenSpeeds:
    """Take the reading speed from the last long prompt, and the median of the writing speeds."""
    writing = [r.writing_speed for r in replies if r.writing_speed and len(r.predictions) > 1]
    return TokenSpeeds(replies[-1].prompt_speed, statistics.median(writing) if writing else None)
