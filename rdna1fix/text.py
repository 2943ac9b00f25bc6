"""Turn other people's bytes into text, and keep that text harmless."""

import codecs
import json
import re
from typing import Any

# Controls but tab and newline, marks that reorder a line, and bytes that were not text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


#: The `errors` by which bytes that are not UTF-8 are read as a Windows editor meant them.
WINDOWS = "rdna1fix-windows-1252"


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(WINDOWS, _as_windows)


def encoding_of(start: bytes) -> str:
    """UTF-8, -16 or -32, by a file's first bytes. A crash can leave NULs there."""
    return json.detect_encoding(start if any(start[:4]) else b"")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey or could not show."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >= 1 << shift:
            return f"{count / (1 << shift):.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} B"
