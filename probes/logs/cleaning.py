"""Make a log read as its program printed it, whatever has wrapped, coloured or escaped it.

A line break that was escaped becomes a carriage return, so that the file's line numbers hold.
"""

import json
import re
from collections.abc import Iterable, Iterator

from rdna1fix import debug

#: Compilers print curly quotes under a UTF-8 locale, and editors and forums put them in.
_TYPOGRAPHY = {
    "\N{NO-BREAK SPACE}": " ",
    "\u2018": "'",
    "\u2019": "'",
    "\u201c": '"',
    "\u201d": '"',
}
_LONGEST_HELD = 64 << 10
#: The message in a line of `journalctl -o json`, which gives bytes as numbers, or of Docker's log.
_RECORD = re.compile(
    rb'^(?:\{.*?|\t)"(?:MESSAGE|log)" ?: ?("(?:\\.|[^"\\\n])*"|\[[\d\s,]*\]).*', re.MULTILINE
)
_COLOUR = re.compile(rb"\x1b(?:\[[0-?]{0,64}[@-~]|\(B)")
_SPELT_ESCAPES = (rb"\u001b", rb"\u001B", rb"\x1b", rb"\033", b"#033", b"^[", "\u241b".encode())
#: A Windows path comes first, since its backslashes escape nothing.
_ESCAPED = re.compile(rb"""\b[A-Z]:\\\S*|\\+(?:r\\+n|[nt"'/]|u00[2-7][0-9a-fA-F])""")


def _message(record: re.Match[bytes]) -> bytes:
    try:
        value = json.loads(record[1])
        message = value.encode(errors="replace") if isinstance(value, str) else bytes(value)
    except ValueError:
        debug.swallowed()
        return record[0]
    same_line_count = b"\n" * record[0].count(b"\n")
    return message.rstrip(b"\r\n").replace(b"\n", b"\r") + same_line_count


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if not escape[0].startswith(b"\\"):
        return escape[0]
    code = escape[0].lstrip(b"\\")
    if code.startswith(b"u"):
        return bytes.fromhex(code[3:].decode())
    return {b"n": b"\r", b"t": b" "}.get(code[-1:], code)


def without_typography(text: bytes) -> bytes:
    """Return the text with plain quotes and blanks."""
    for typeset, plain in _TYPOGRAPHY.items():
        if typeset.encode()[:1] in text:  # one byte is much quicker to look for
            text = text.replace(typeset.encode(), plain.encode())
    return text


def _plain(text: bytes) -> bytes:
    if b"{" in text or b"\t" in text:
        text = _RECORD.sub(_message, text)
    for spelt in _SPELT_ESCAPES:
        if spelt[:1] in text:
            text = text.replace(spelt + b"[", b"\x1b[")
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    if b"\\" in text:
        text = _ESCAPED.sub(_unescaped, text)
    return without_typography(text)


def without_decoration(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a log's pieces without colours, escapes or the JSON that wraps its lines.

    NUL bytes are dropped too. A crash leaves them, and so does UTF-16 that was pasted in.
    """
    held = b""
    for chunk in chunks:
        if b"\0" in chunk:
            chunk = chunk.translate(None, b"\0")
        text = held + chunk
        cut = text.rfind(b"\n") + 1
        if len(text) - cut > _LONGEST_HELD:  # no escape has a blank in it
            cut = text.rfind(b" ", -_LONGEST_HELD) + 1 or len(text)
        held = text[cut:]
        yield _plain(text[:cut])
    yield _plain(held)
