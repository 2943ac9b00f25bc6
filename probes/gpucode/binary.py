"""Read binary data within its bounds. Data that is not consistent raises `Damaged`."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rdna1fix.elf import Damaged
from rdna1fix.frozen import frozen
from rdna1fix.text import size as in_units

MAX_FILE_BYTES = 16 << 30
MAX_UNPACKED_BYTES = 4 << 30
_MAX_WINDOW = 512 << 20
_STEP = 64 << 10
BOMB_BYTES = 256 << 20
BOMB_RATIO = 500


@frozen
class Span:
    """A stretch of a file. `fetch(size, offset)` reads the file, as `os.pread` does."""

    fetch: Callable[[int, int], bytes]
    start: int
    size: int

    def check(self, offset: int, size: int) -> None:
        """Raise `Damaged` unless this range lies within the span."""
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Damaged("cut short or corrupt: a header points past the end of the data")

    def part(self, offset: int, size: int | None = None) -> "Span":
        """Return a part of this span. Without a size, the part reaches to the end."""
        if size is None:
            size = self.size - offset
        self.check(offset, size)
        return Span(self.fetch, self.start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        """Return exactly these bytes, or raise `Damaged`."""
        self.check(offset, size)
        data = self.fetch(size, self.start + offset)
        if len(data) != size:
            raise Damaged("cut short: it ends before its stated size")
        return data

    def peek(self, offset: int, size: int) -> bytes:
        """Return these bytes, or as many of them as there are."""
        return self.read(offset, min(size, self.size - offset))

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Read a record by its `struct` layout."""
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def chunks(self, step: int = _STEP) -> Iterator[bytes]:
        """Yield the whole span, a piece at a time."""
        for offset in range(0, self.size, step):
            yield self.peek(offset, step)


class Stream:
    """Bytes that arrive in chunks, and that can be read only from front to back."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._chunk, self._used = b"", 0

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes, and none at the end."""
        if self._used == len(self._chunk):
            self._chunk, self._used = next(self._chunks, b""), 0
        data = self._chunk[self._used : self._used + size]
        self._used += len(data)
        return data

    def pieces(self, size: int) -> Iterator[bytes]:
        """Yield exactly `size` bytes, a piece at a time."""
        while size:
            data = self.read(size)
            if not data:
                raise Damaged("cut short or corrupt: a bundle ends before its stated size")
            size -= len(data)
            yield data

    def take(self, size: int) -> bytes:
        """Return exactly `size` bytes, or raise `Damaged`."""
        if not size:
            return b""
        data = self.read(size)
        if len(data) == size:
            return data
        return data + b"".join(self.pieces(size - len(data)))


def check_size(unpacked: int, packed: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    """Refuse data that is over the limit, or a decompression bomb."""
    if unpacked > limit:
        raise Damaged(f"too large: {in_units(unpacked)} of data; the limit is {in_units(limit)}")
    if is_bomb(unpacked, packed):
        raise Damaged(
            f"too large: {in_units(packed)} unpacks to {in_units(unpacked)}, "
            "like a decompression bomb"
        )


def unzstd(packed: Span, step: int = _STEP) -> Iterator[bytes]:
    """Yield the data of one zstd frame. It is decompressed only as far as it is read."""
    source: Any = Stream(packed.chunks())
    import zstandard  # here, so that `diagnose` starts without it

    try:
        decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW)
        yield from decompressor.read_to_iter(source, read_size=_STEP, write_size=step)
    except zstandard.ZstdError as error:
        raise Damaged(f"corrupt compressed data ({error})") from None


class Inflater:
    """A zlib stream, and how much of it has been read."""

    def __init__(self, packed: Span) -> None:
        self._packed = packed
        self._state = zlib.decompressobj()
        self.consumed = self.produced = 0

    def chunks(self, step: int = _STEP) -> Iterator[bytes]:
        """Yield the decompressed data, at most `step` bytes at a time."""
        while not self._state.eof:
            source = self._packed.peek(self.consumed, _STEP // 4)
            try:
                data = self._state.decompress(source, step)
            except zlib.error as error:
                raise Damaged(f"corrupt compressed data ({error})") from None
            left = self._state.unused_data if self._state.eof else self._state.unconsumed_tail
            self.consumed += len(source) - len(left)
            self.produced += len(data)
            if not (source or data):
                raise Damaged("cut short: its compressed data has no end")
            yield data


def is_bomb(unpacked: int, packed: int) -> bool:
    """Return whether data is both large and packed far tighter than real code or a real log."""
    return unpacked > BOMB_BYTES and unpacked > BOMB_RATIO * packed
