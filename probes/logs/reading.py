"""Read logs in the form in which they were saved, a piece at a time, and find errors in them."""

import codecs
import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO, cast

from rdna1fix.errors import BadInput
from rdna1fix.faults import Boot, LogEvent, kernel_log
from rdna1fix.faults.catalogue import FINDINGS
from rdna1fix.faults.scan import scan
from rdna1fix.probes.gpucode.binary import is_bomb
from rdna1fix.probes.logs.cleaning import without_decoration
from rdna1fix.probes.logs.signs import signs
from rdna1fix.probes.tree import Tree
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
    **{b"BZh%d1AY&SY" % n: ("compressed with bzip2", "bzcat") for n in range(1, 10)},
    b"\4\x22\x4d\x18": ("compressed with lz4", "lz4cat"),
    **{
        b"]" + (1 << n).to_bytes(4, "little"): ("compressed with lzma", "lzcat")
        for n in range(16, 31)
    },
    b"LZIP": ("compressed with lzip", "lzip -dc"),
    b"\x1f\x9d": ("compressed with compress", "zcat"),
    b"Rar!": ("a rar archive", "unrar p -inul"),
    b"7z\xbc\xaf": ("a 7z archive", "7z x -so"),
    b"PK\3\4": ("a zip archive", "unzip -p"),
    b"LPKSHHRH": ("a binary journal", "journalctl --file"),
}
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"RIFF", b"%PDF-")
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def read_files(files: Sequence[str]) -> tuple[LogEvent, ...]:
    """Return the events in these logs.

    `-` is standard input. Raise `BadInput` for a log that cannot be used.
    """
    names = {name: STDIN if name == "-" else name for name in files}
    return tuple(
        event
        for name, shown in names.items()
        for event in scan(read_text(name, shown), shown, signs=signs())
    )


def probe_kernel_log(tree: Tree) -> tuple[LogEvent, ...]:
    """Return the known errors in the live kernel's messages of this boot and the last."""
    boots: dict[Boot, str] = {"this": kernel_log.read("this"), "last": kernel_log.read("last")}
    if not boots["this"]:
        tree.note("the kernel's messages", "not-permitted")
    return tuple(
        event
        for boot, text in boots.items()
        for event in scan([text.encode()], f"kernel messages, {boot} boot", boot)
        if event.kind in FINDINGS
    )


def read_text(name: str, shown: str) -> Iterator[bytes]:
    """Yield a log in pieces of plain UTF-8. It may be gzipped. Errors call it `shown`."""
    import gzip  # here, so that `diagnose` starts without it

    salvage = f"Give what can be saved of it: {_PIPE.format('zcat')}"
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            raw = _Counted(shown, file)
            unpacked = _Counted(shown, gzip.GzipFile("", "rb", fileobj=cast(BinaryIO, raw)), raw)
            packed = file.peek(2).startswith(_GZIP)
            yield from without_decoration(_chunks(unpacked if packed else raw))
    except EOFError:
        raise BadInput(f"The log {shown} is gzip data that is cut short.", salvage) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadInput(f"The log {shown} is corrupt gzip data ({error}).", salvage) from None
    except OSError as error:
        raise BadInput(
            f"Cannot read the log {shown}: {error.strerror or error}.",
            "Name a file of text that you may read, or - for standard input.",
        ) from None


class _Counted:
    """A file that counts the bytes that it gives, and raises `BadInput` at too many.

    The limit is on the total, and on the ratio to the bytes of the `packed` file.
    """

    def __init__(self, name: str, file: io.BufferedIOBase, packed: "_Counted | None" = None):
        self.name, self._file, self._packed, self.count = name, file, packed, 0
        self._size = 0 if packed else os.fstat(file.fileno()).st_size

    def read(self, most: int = _STEP) -> bytes:
        data = self._file.read(most)
        self.count += len(data)
        if max(self.count, self._size) > MAX_LOG_BYTES:
            limit = size(MAX_LOG_BYTES)
            raise BadInput(f"The log {self.name} is over the limit of {limit}.", _SHORTEN)
        if self._packed and is_bomb(self.count, self._packed.count):
            raise BadInput(
                f"The log {self.name} is like a decompression bomb: its first "
                f"{size(self._packed.count)} unpack to {size(self.count)}.",
                _SHORTEN,
            )
        return data


def _chunks(file: _Counted) -> Iterator[bytes]:
    start = file.read()
    _check_kind(file.name, start)
    chunks, encoding = chain([start], iter(file.read, b"")), encoding_of(start)
    if encoding.startswith("utf-8"):
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))


def _is_binary(start: bytes) -> bool:
    """Return whether a file's first bytes are binary data. A text may have a few bad bytes."""
    encoding = encoding_of(start)
    text = start.decode(encoding, errors="replace").replace("\0", "")
    controls, lines = len(_CONTROL.findall(text)), text.count("\n")
    if controls > max(len(text) // 25, 4 * lines):
        return True
    if encoding.startswith("utf-8"):  # Latin-1 has bytes that are not UTF-8 too, but no controls
        return controls > 0 and text.count("\ufffd") > max(len(text) // 4, 4 * lines)
    return len(text.encode("ascii", errors="ignore")) < len(text) / 10


def _check_kind(name: str, start: bytes) -> None:
    if start.startswith(b"\x7fELF"):
        raise BadInput(f"{name} is a program or a library, not a log.", "Try `rdna1fix audit`.")
    for magic, (what, command) in _NOT_TEXT.items():
        if start.startswith(magic):
            raise BadInput(f"The log {name} is {what}.", f"Unpack it: {_PIPE.format(command)}")
    hint = "Give the text itself. To save a program's output, run: PROGRAM 2>&1 | tee crash.txt"
    if start.startswith(_PICTURES):
        raise BadInput(f"{name} is a picture or a PDF, not text.", hint)
    if _is_binary(start):
        raise BadInput(f"{name} is binary data, not text.", hint)
