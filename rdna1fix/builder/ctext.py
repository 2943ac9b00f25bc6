"""Read C source as text, without changing any of its bytes."""

import re
from pathlib import Path

_NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S)


def read(path: Path) -> str:
    """Return a file's text. `encode` turns it back into exactly the same bytes."""
    return path.read_bytes().decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    """Return the bytes of a text that came from `read`."""
    return text.encode(errors="surrogateescape")


def lines(text: str) -> list[str]:
    """Split a text into lines that keep their newlines. A form feed does not end a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def code(text: str) -> str:
    """Replace comments and literals with spaces. All other text keeps its position."""
    return _NOT_CODE.sub(_blanked, text)


def _blanked(match: re.Match[str]) -> str:
    return "\n".join(" " * len(line) for line in match[0].split("\n"))
