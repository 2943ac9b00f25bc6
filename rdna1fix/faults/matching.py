"""Find a message in a text, and decide by the lines around it whether it is about the GPU."""

import re
from collections.abc import Iterable
from functools import cache

from rdna1fix.faults.message import Message, Where
from rdna1fix.identity import DKMS_PACKAGE

#: How many bytes before and after a message are its context.
BEHIND, AHEAD = 3000, 2000
#: How many bytes before and after the start of a message are quoted as evidence.
SHOWN_BEFORE, SHOWN = 160, 320
_OURS = (b"amdgpu", DKMS_PACKAGE.encode())
_NAME = rb"([A-Za-z0-9][\w.+-]{0,60}?)"
#: How DKMS and the package managers around it name a module.
_MODULE = re.compile(
    b"|".join(
        (
            rb"/var/lib/dkms/%b/" % _NAME,
            rb"/usr/src/(?!linux|kernels)%b-\d" % _NAME,
            rb"(?:Loading new|already contains:?) %b[-/]\d" % _NAME,
            rb"(?:dkms (?:install|build)(?: --[\w-]{1,20}){0,4}|[Mm]odule) %b/\d" % _NAME,
            rb"(?:Setting up|Error! Build of) %b(?:-dkms\b|\.ko)" % _NAME,
            rb"(?<!\S)(?=[A-Za-z])%b(?:/|, )\d[\w.+~-]{0,40}(?:, \d|: | is broken)" % _NAME,
        )
    )
)
_SIGNS = {
    "miopen": rb"(?i)miopen",
    "make": rb"Building (?:HIP|CXX)|make\S*: \*\*\*|ninja: |FAILED: |when compiling for gfx",
}
_REFUSED = re.compile(rb"(?:insert(?: module)?|inserting) ['\"]?([^\s'\":]{1,200})")


def _holds(condition: Where, before: bytes, line: bytes, after: bytes) -> bool:
    """Return whether a message's condition is met by its line and the text around that."""
    if signs := _SIGNS.get(condition.removeprefix("not-")):
        near = re.search(signs, before[-1000:] + line + after[:300])
        if condition.startswith("not-"):
            return near is None
        return near is not None
    following = b"\n".join(after.split(b"\n", 3)[:3])
    if condition == "our-insert":
        return any(map(_is_ours, _REFUSED.findall(line)))
    if condition == "no-other-insert":
        names = _REFUSED.findall(following) or _REFUSED.findall(before[-300:])[-1:]
        return not names or _is_ours(names[0])
    return _is_ours(_module(before, line, following) or _OURS[0])


def _module(before: bytes, line: bytes, following: bytes) -> bytes | None:
    """Return the module that an error of DKMS is about.

    DKMS names it in the error, in the advice right after it, or earlier when it began the build.
    """
    advice = following if re.search(rb"Consult |File: |Directory: ", following) else b""
    for match in (_MODULE.search(line), _MODULE.search(advice)):
        if match:
            return match[match.lastindex or 0]
    earlier = list(_MODULE.finditer(before))
    if not earlier:
        return None
    last = earlier[-1]
    return last[last.lastindex or 0]


def _is_ours(name: bytes) -> bool:
    return any(ours in name for ours in (*_OURS, b"amdkcl", b"amdttm"))


@cache
def pattern(message: Message) -> re.Pattern[bytes]:
    """Return the compiled pattern of a message."""
    return re.compile((re.escape(message.words) + message.rest).encode())


def line_of(match: re.Match[bytes], reach: int) -> tuple[int, int]:
    """Return where a match's line begins and ends. A carriage return ends a line too."""
    text, at = match.string, match.start()
    earliest, latest = max(at - reach, 0), min(at + SHOWN, len(text))
    begins = max(earliest, *(text.rfind(end, earliest, at) + 1 for end in (b"\n", b"\r")))
    ends = (text.find(end, at, latest) for end in (b"\n", b"\r"))
    return begins, min((end for end in ends if end >= 0), default=latest)


def is_meant(message: Message, match: re.Match[bytes]) -> bool:
    """Return whether a match really is this message, by its line and the lines around it."""
    text, (begins, ends) = match.string, line_of(match, BEHIND)
    if not re.search(message.on_line.encode(), text[begins:ends]):
        return False
    if message.where is None:
        return True
    before = text[max(match.start() - BEHIND, 0) : begins]
    after = text[ends : match.start() + AHEAD]
    return _holds(message.where, before, text[begins:ends], after)


def lines_with(lines: Iterable[str], messages: Iterable[Message]) -> list[str]:
    """Return every line of a short log that has one of these messages, whole and in order."""
    text = "\n".join(lines).encode(errors="replace")
    found = (m for one in messages for m in pattern(one).finditer(text) if is_meant(one, m))
    starts = sorted({text.rfind(b"\n", 0, match.start()) + 1 for match in found})
    return [text[at : at + AHEAD].partition(b"\n")[0].decode(errors="replace") for at in starts]
