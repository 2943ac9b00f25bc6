"""The GPUs that llama.cpp or ollama lists in its log, and the one on which it says it failed."""

import re
from collections.abc import Iterable, Sequence

from rdna1fix.faults import LogEvent
from rdna1fix.faults.clues import FAILED_DEVICE, TARGET


def by_log(events: Iterable[LogEvent]) -> list[list[LogEvent]]:
    """The events of each log."""
    logs: dict[str, list[LogEvent]] = {}
    for event in events:
        logs.setdefault(event.source, []).append(event)
    return list(logs.values())


def _numbered(events: Sequence[LogEvent], kind: str) -> dict[int, LogEvent]:
    found = (
        (re.search(r"\b[Dd]evice:? (\d{1,3})[:,]", e.text), e) for e in events if e.kind == kind
    )
    return {int(number[1]): event for number, event in found if number}


def listed(events: Sequence[LogEvent]) -> dict[int, LogEvent]:
    """The line that lists each GPU, by the GPU's number."""
    return _numbered(events, TARGET)


def failed(events: Sequence[LogEvent]) -> int | None:
    """The number of the listed GPU that failed, if the log tells."""
    return next((n for n in _numbered(events, FAILED_DEVICE) if n in listed(events)), None)
