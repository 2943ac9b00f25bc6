"""Search a log for the messages that we know, in bounded memory and linear time.

1. The log is read in windows, each with some context before and after it.
2. Each line is reduced to its shape, which has no numbers or blanks. A long log has few shapes.
3. Only the messages whose words occur in those shapes are searched for in the text itself.
4. A message that a terminal has wrapped is found by joining neighbouring lines.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import pairwise

from rdna1fix.credentials import without_secrets
from rdna1fix.faults import Boot, LogEvent
from rdna1fix.faults.catalogue import FINDINGS
from rdna1fix.faults.clues import CLUES, PLATFORM, PROGRAM, UNRECOGNISED
from rdna1fix.faults.matching import AHEAD, BEHIND, SHOWN_BEFORE, is_meant, line_of, pattern
from rdna1fix.faults.message import Message
from rdna1fix.text import WINDOWS

MAX_EVENTS_OF_A_KIND = 8
#: A message is no longer searched for once it has been seen so often.
MAX_REPEATS = 200
#: Nor is it once its words have so often turned out to be about something else.
MAX_OTHERS = 5000

_PREFIX = re.compile(
    r"^(?:.*(?:\bkernel|\w\[\d+\]): )?(?:<\d+>)?(?:\[[^\]]*\d\] )?|.*\d+/\d+ \[[^\]]*\]"
)
_SLOT = re.compile(r"\b[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b")
_DEVICE = re.compile(r"\b(?:1002:|DID )([0-9a-f]{4})\b")
_MARGIN = " \t\r\N{BOX DRAWINGS LIGHT VERTICAL}".encode()
_MOST_WRAPPED_LINES = 5


def _shape(text: bytes) -> bytes:
    """Return the text without its decimal and hexadecimal digits and its blanks."""
    return text.translate(None, b"0123456789abcdef" + _MARGIN)


def _windows(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, int, int, int]]:
    """Yield the text of a window, the start and end of its new part, and that part's line number.

    The text around the new part is only context.
    """
    text, start, line = b"", 0, 1
    for chunk in chunks:
        text += chunk
        end = len(text) - AHEAD
        if end - start > 16 * AHEAD:
            end = text.rfind(b"\n", end - AHEAD, end) + 1 or end  # a line's events stay together
            yield text, start, end, line
            line += text.count(b"\n", start, end)
            text, start = text[end - BEHIND :], BEHIND
    yield text, start, len(text), line


def _unwrapped(message: Message, lines: list[bytes], at: int) -> re.Match[bytes] | None:
    """Find a message that begins in this line, and that a terminal has wrapped."""
    if len(lines[at]) > AHEAD:
        return None
    as_it_is = b"\n".join(line[:AHEAD] for line in lines[at : at + _MOST_WRAPPED_LINES])
    if (whole := pattern(message).search(as_it_is)) and whole.start() < len(lines[at]):
        return None  # some messages have several lines of their own
    for last in range(at + 2, at + _MOST_WRAPPED_LINES + 1):
        for glue, margin in ((b" ", _MARGIN), (b"", b"\r"), (b"", _MARGIN)):
            pieces = [line[:AHEAD].strip(margin) for line in lines[at:last]]
            match = pattern(message).search(b" " + glue.join(pieces))
            if match and match.start() <= len(pieces[0]):
                before = b"\n".join([*lines[max(at - 9, 0) : at], b""])
                after = b"\n".join([b"", *lines[last : last + 9]])
                return pattern(message).search(before + match.string + after, len(before))
    return None


def _matches(
    message: Message, text: bytes, start: int, end: int, pairs: Set[tuple[bytes, bytes]]
) -> Iterator[tuple[re.Match[bytes] | None, int]]:
    """Yield each match, or None for a failed try, with the number of lines from `start` to it.

    `pairs` are the shapes of neighbouring lines in which the message may be wrapped.
    """
    lines_passed, counted = 0, start
    for match in pattern(message).finditer(text, start):
        if match.start() >= end:
            break
        lines_passed += text.count(b"\n", counted, match.start())
        counted = match.start()
        yield match, lines_passed
    if pairs:
        lines, first = text.split(b"\n"), text.count(b"\n", 0, start)
        last = text.count(b"\n", 0, end)
        for at, pair in enumerate(pairwise(_shape(text).split(b"\n"))):
            if pair in pairs and first <= at <= last:
                yield _unwrapped(message, lines, at), at - first


def scan(
    chunks: Iterable[bytes],
    source: str,
    boot: Boot | None = None,
    signs: Mapping[str, list[Message]] | None = None,
) -> list[LogEvent]:
    """Return the events in a log. An empty log gives one unrecognised event with no text.

    `signs` are messages that show the program or the platform. Each is searched for until found.
    """
    searched = {**FINDINGS, **CLUES, **(signs or {})}
    kinds = {message: kind for kind, all_of in searched.items() for message in all_of}
    wanted = {message: _shape(message.words.encode()) for message in kinds}
    hits: Counter[Message] = Counter()
    misses: Counter[Message] = Counter()
    events: dict[tuple[object, ...], LogEvent] = {}
    is_empty = True
    for text, start, end, line in _windows(chunks):
        is_empty = is_empty and not text.removeprefix(b"\xef\xbb\xbf").strip()
        pairs = set(pairwise([*_shape(text).split(b"\n"), b""]))
        shapes = b"\n".join(map(b"".join, pairs))
        for message, shape in [item for item in wanted.items() if item[1] in shapes]:
            kind = kinds[message]
            wraps = set()
            if kind in FINDINGS and len(shape) > 2 and misses[message] < MAX_OTHERS // 2:
                wraps = {pair for pair in pairs if shape in b"".join(pair)}
            enough = 1 if kind in (PROGRAM, PLATFORM) else MAX_REPEATS
            for match, lines_passed in _matches(message, text, start, end, wraps):
                if match and is_meant(message, match):
                    event = _event(kind, message, match, source, line + lines_passed, boot)
                    words = _shape(event.text.encode()) if kind == UNRECOGNISED else message
                    events.setdefault((words, event.gfx, event.pci_slot, event.device_id), event)
                    hits[message] += 1
                elif match or misses[message] < MAX_OTHERS // 2:
                    misses[message] += 1
                else:  # Stop trying to unwrap it. It is still found where it is not wrapped.
                    break
                if hits[message] >= enough or misses[message] >= MAX_OTHERS:
                    del wanted[message]
                    break
    if is_empty:
        return [LogEvent(UNRECOGNISED, source, 0, "", boot=boot)]
    return _first_of_each_kind(events.values())


def _first_of_each_kind(events: Iterable[LogEvent]) -> list[LogEvent]:
    kept: dict[tuple[str, str], LogEvent] = {}
    counts: Counter[str] = Counter()
    for event in sorted(events, key=lambda event: event.line):
        key = event.kind, event.text
        if counts[event.kind] < MAX_EVENTS_OF_A_KIND and key not in kept:
            kept[key] = event
            counts[event.kind] += 1
    return list(kept.values())


def _line(match: re.Match[bytes]) -> str:
    """Return the message's line without its prefix. A word that the cut splits is left out."""
    text, (begins, ends) = match.string, line_of(match, SHOWN_BEFORE)
    lead, rest = text[begins : match.start()], text[match.start() : ends]
    if text[begins - 1 : begins].strip():  # the cut must not part a secret from its name
        whole = text[line_of(match, BEHIND)[0] : match.start()].decode(errors=WINDOWS)
        lead = b"".join(without_secrets(whole)[-SHOWN_BEFORE:].encode().partition(b" ")[1:])
    if text[ends : ends + 1].strip():  # half a secret would not be known for one
        rest = rest[: max(rest.rfind(b" "), min(len(match[0]), len(rest)))]
    line = _PREFIX.sub("", lead.decode(errors=WINDOWS)) + rest.decode(errors=WINDOWS)
    return without_secrets(" ".join(line.replace("\ufeff", "").split()))


def _event(
    kind: str, message: Message, match: re.Match[bytes], source: str, number: int, boot: Boot | None
) -> LogEvent:
    if kind in (PROGRAM, PLATFORM):
        return LogEvent(kind, source, number, message.program)
    groups = {name: value.decode("latin-1") for name, value in match.groupdict().items() if value}
    if "override" in groups or "setting" in groups:
        line = match[0].decode("latin-1")  # The rest of the line is ollama's whole environment.
    else:
        line = _line(match)
    if "override" in groups:
        major, minor, step = map(int, groups["override"].split("."))
        groups["gfx"] = f"gfx{major}{minor:x}{step:x}"
    slot = _SLOT.search(line)
    device = _DEVICE.search(line)
    return LogEvent(
        kind,
        source,
        number,
        line,
        message.program,
        gfx=groups.get("gfx"),
        pci_slot=slot[0] if slot else None,
        device_id=int(device[1], 16) if device else None,
        boot=boot,
    )
