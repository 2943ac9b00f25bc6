"""Read a log in whatever form it was saved, a piece at a time, as plain UTF-8 or Latin-1."""

import codecs
import contextlib
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

from rdna1fix.errors import BadInput
from rdna1fix.probes.limits import is_bomb
from rdna1fix.text import encoding_of, size

MAX_LOG_BYTES = 2 << 30
STDIN = "standard input"

_STEP = 256 << 10
_GZIP = b"\x1f\x8b"
_PIPE = "{} FILE | rdna1fix diagnose --log -"
_SHORTEN = f"Give the part around the failure: {_PIPE.format('tail -n 100000')}"
#: Files that people take for logs, with what they are and the command that makes text of them.
_NOT_TEXT = {
    _GZIP: ("compressed twice", "zcat"),
    b"\xfd7zXZ\0": ("compressed with xz", "xzcat"),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", "zstdcat"),
    b"BZh91AY&SY": ("compressed with bzip2", "bzcat"),
    b"PK\3\4": ("a zip archive", "unzip -p"),
    b"LPKSHHRH": ("a binary journal", "journalctl --file"),
}
_NO_BREAK = "\N{NO-BREAK SPACE}".encode()
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[@-~]|\(B)")
_LONGEST_ESCAPE = 70


def read_log(name: str) -> Iterator[bytes]:
    """A log's text. `-` is standard input."""
    shown = STDIN if name == "-" else name
    try:
        with _opened(name) as file:
            _check_size(shown, os.fstat(file.fileno()).st_size)
            start, chunks = _with_start(iter(lambda: file.read(_STEP), b""))
            if start.startswith(_GZIP):
                start, chunks = _with_start(_gunzip(shown, chunks))
            _check_kind(shown, start)
            yield from without_decoration(_as_utf8(start, _limited(shown, chunks)))
    except OSError as error:
        raise BadInput(
            f"Cannot read the log {shown}: {error.strerror or error}.",
            "Name a file of text that you may read, or - for standard input.",
        ) from None


def _opened(name: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if name != "-":
        return open(name, "rb")
    if sys.stdin is None:
        raise OSError("it is closed")
    return contextlib.nullcontext(sys.stdin.buffer)


def _with_start(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < 512 and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start, chain([start], chunks)


def _check_size(name: str, count: int) -> None:
    if count > MAX_LOG_BYTES:
        raise BadInput(f"The log {name} is over the limit of {size(MAX_LOG_BYTES)}.", _SHORTEN)


def _check_kind(name: str, start: bytes) -> None:
    if start.startswith(b"\x7fELF"):
        raise BadInput(f"{name} is a program or a library, not a log.", "Try `rdna1fix audit`.")
    for magic, (what, command) in _NOT_TEXT.items():
        if start.startswith(magic):
            raise BadInput(f"The log {name} is {what}.", f"Unpack it: {_PIPE.format(command)}")


def _limited(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    count = 0
    for chunk in chunks:
        count += len(chunk)
        _check_size(name, count)
        yield chunk


def _gunzip(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Several members may follow one another, and zeros may pad them."""
    salvage = f"Give what can be saved of it: {_PIPE.format('zcat')}"
    state, packed, unpacked = None, 0, 0
    for chunk in _limited(name, chunks):
        while chunk := chunk if state else chunk.lstrip(b"\0"):
            state = state or zlib.decompressobj(zlib.MAX_WBITS | 16)
            try:
                data = state.decompress(chunk, _STEP)
            except zlib.error as error:
                raise BadInput(f"The log {name} is corrupt gzip data ({error}).", salvage) from None
            left = state.unused_data if state.eof else state.unconsumed_tail
            packed, unpacked = packed + len(chunk) - len(left), unpacked + len(data)
            if is_bomb(unpacked, packed):
                raise BadInput(
                    f"The log {name} is like a decompression bomb: its first {size(packed)} "
                    f"unpack to {size(unpacked)}.",
                    _SHORTEN,
                )
            state, chunk = None if state.eof else state, left
            yield data
    if state:
        raise BadInput(f"The log {name} is gzip data that is cut short.", salvage)


def _as_utf8(start: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    encoding = encoding_of(start)
    if encoding.startswith("utf-8"):
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))


def without_decoration(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Drop colour codes, and the NULs that a crash leaves or that UTF-16 pasted in has.

    The no-break spaces of text that was copied from a web page become plain ones.
    """
    held = b""
    for chunk in chunks:
        text = held + (chunk.translate(None, b"\0") if b"\0" in chunk else chunk)
        text = text.replace(_NO_BREAK, b" ") if _NO_BREAK[:1] in text else text
        cut = text.rfind(b"\x1b", -_LONGEST_ESCAPE)  # either may end in the next piece
        cut = len(text) - 1 if cut < 0 and text.endswith(_NO_BREAK[:1]) else cut
        text, held = (text, b"") if cut < 0 else (text[:cut], text[cut:])
        yield _ESCAPE.sub(b"", text) if b"\x1b" in text else text
    yield _ESCAPE.sub(b"", held)
