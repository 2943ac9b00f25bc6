"""Find the GPUs that llama.cpp or ollama lists in its log, and the one on which it failed."""

import re
from collections.abc import Iterable, Sequence

from rdna1fix.faults import LogEvent
from rdna1fix.faults.clues import FAILED_DEVICE, TARGET


def by_log(events: Iterable[LogEvent]) -> list[list[LogEvent]]:
    """Group events by the log that they are from."""
    logs: dict[str, list[LogEvent]] = {}
    for event in events:
        logs.setdefault(event.source, []).append(event)
    return list(logs.values())


def _numbered(events: Sequence[LogEvent], kind: str) -> dict[int, LogEvent]:
    found = {}
    for event in events:
        if event.kind == kind and (number := re.search(r"\b[Dd]evice:? (\d{1,3})[:,]", event.text)):
            found[int(number[1])] = event
    return found


def listed(events: Sequence[LogEvent]) -> dict[int, LogEvent]:
    """Return the line that lists each GPU, by the GPU's number."""
    return _numbered(events, TARGET)


def failed(events: Sequence[LogEvent]) -> int | None:
    """Return the number of the listed GPU that failed, or None if the log does not say."""
    return next((n for n in _numbered(events, FAILED_DEVICE) if n in listed(events)), None)
