"""Search a log for the messages that we know, in time and memory that no content can blow up."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from rdna1fix.probes.logs import context
from rdna1fix.probes.logs.events import Boot, LogEvent
from rdna1fix.probes.logs.signatures import SIGNATURES, Signature

MAX_EVENTS_OF_A_KIND = 8
#: A message is no longer searched for once it has been seen so often.
MAX_REPEATS = 200
#: Nor when it has so often turned out to be about something else.
MAX_OTHERS = 5000

_BEHIND, _AHEAD = 3000, 2000
_SHOWN_BEFORE, _SHOWN = 160, 320
_PREFIX = re.compile(
    rb"^(?:.*(?:\bkernel|\w\[\d+\]): )?(?:<\d+>)?(?:\[[^\]]*\d\] )?|.*\d+/\d+ \[[^\]]*\]"
)
_SLOT = re.compile(rb"\b[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b")
_DEVICE = re.compile(rb"\b(?:1002:|DID )([0-9a-f]{4})\b")


@cache
def _pattern(signature: Signature) -> re.Pattern[bytes]:
    return re.compile((re.escape(signature.words) + signature.rest).encode())


def _shape(text: bytes) -> bytes:
    """Text without its numbers. A long log has few shapes of line, so those are searched first."""
    return text.translate(None, b"0123456789abcdef")


def _windows(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, int, int, int]]:
    """Text; the stretch of it that is new, and has its context; and that stretch's first line."""
    text, start, line = b"", 0, 1
    for chunk in chunks:
        text += chunk
        end = len(text) - _AHEAD
        if end - start > 16 * _AHEAD:
            yield text, start, end, line
            line += text.count(b"\n", start, end)
            text, start = text[end - _BEHIND :], _BEHIND
    yield text, start, len(text), line


def scan(chunks: Iterable[bytes], source: str, boot: Boot | None = None) -> list[LogEvent]:
    """The events in a log, in its own order."""
    wanted = {signature: _shape(signature.words.encode()) for signature in SIGNATURES}
    seen: Counter[tuple[Signature, bool]] = Counter()
    events: dict[tuple[object, ...], LogEvent] = {}
    for text, start, end, line in _windows(chunks):
        shapes = b"\n".join(set(_shape(text).splitlines()))
        present = {words for words in set(wanted.values()) if words in shapes}
        for signature in [signature for signature, words in wanted.items() if words in present]:
            for match in _pattern(signature).finditer(text, start):
                if match.start() >= end:
                    break
                meant = _is_meant(signature, match)
                if meant:
                    number = line + text.count(b"\n", start, match.start())
                    event = _event(signature, match, source, number, boot)
                    events.setdefault(
                        (signature, event.gfx, event.pci_slot, event.device_id), event
                    )
                seen[signature, meant] += 1
                if seen[signature, meant] >= (MAX_REPEATS if meant else MAX_OTHERS):
                    del wanted[signature]
                    break
    return _first_of_each_kind(events.values())


def _first_of_each_kind(events: Iterable[LogEvent]) -> list[LogEvent]:
    kept: dict[tuple[str, str], LogEvent] = {}
    counts: Counter[str] = Counter()
    for event in sorted(events, key=lambda event: event.line):
        if counts[event.kind] < MAX_EVENTS_OF_A_KIND and (event.kind, event.text) not in kept:
            kept[event.kind, event.text] = event
            counts[event.kind] += 1
    return list(kept.values())


def _line_of(match: re.Match[bytes], reach: int) -> tuple[int, int]:
    """Where its line begins and ends. A progress bar's carriage return ends one too."""
    text, at = match.string, match.start()
    earliest, latest = max(at - reach, 0), min(at + _SHOWN, len(text))
    begins = max(earliest, *(text.rfind(end, earliest, at) + 1 for end in (b"\n", b"\r")))
    ends = (text.find(end, at, latest) for end in (b"\n", b"\r"))
    return begins, min((end for end in ends if end >= 0), default=latest)


def _is_meant(signature: Signature, match: re.Match[bytes]) -> bool:
    if signature.condition is None:
        return True
    text, (begins, ends) = match.string, _line_of(match, _BEHIND)
    before = text[max(match.start() - _BEHIND, 0) : begins]
    after = text[ends : match.start() + _AHEAD]
    return context.holds(signature.condition, before, text[begins:ends], after)


def _event(
    signature: Signature, match: re.Match[bytes], source: str, number: int, boot: Boot | None
) -> LogEvent:
    begins, ends = _line_of(match, _SHOWN_BEFORE)
    lead = _PREFIX.sub(b"", match.string[begins : match.start()])
    line = lead + match.string[match.start() : ends]
    groups = {name: value.decode() for name, value in match.groupdict().items() if value}
    if "override" in groups:  # the rest of that line is ollama's whole environment
        line = match[0]
        major, minor, step = map(int, groups["override"].split("."))
        groups["gfx"] = f"gfx{major}{minor:x}{step:x}"
    slot, device = _SLOT.search(line), _DEVICE.search(line)
    return LogEvent(
        signature.kind,
        source,
        number,
        _as_text(line),
        signature.program,
        groups.get("gfx"),
        slot[0].decode() if slot else None,
        int(device[1], 16) if device else None,
        boot,
    )


def _as_text(line: bytes) -> str:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        text = line.decode("cp1252", errors="replace")
    return " ".join(text.replace("\ufeff", "").split())
