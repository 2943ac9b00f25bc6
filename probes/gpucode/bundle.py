"""Read Clang's offload bundles, plain or compressed. A HIP library has one for each source."""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from rdna1fix.elf import Damaged
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode.binary import Inflater, Span, Stream, check_size, unzstd
from rdna1fix.probes.gpucode.targets import TARGET

PLAIN, COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
MAX_BUNDLES = 100_000
MAX_ENTRIES = 1024
SAMPLE = 12

_MAX_ID = 512
_PAGE, _HEADER = 4096, 32
_ZLIB, _ZSTD = 0, 1
#: What follows the magic, version and method: the total size (not in 1), the raw size, a hash.
_SIZES = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}


@frozen
class CodeObject:
    """The code for one target. `chunks` reads it, while its file is still open."""

    target: str
    chunks: Callable[[], Iterator[bytes]]


Bundle = tuple[CodeObject, ...]


@frozen
class _Entry:
    target: str | None
    offset: int
    size: int


def read_bundles(span: Span, quick: bool = False) -> Iterator[Bundle]:
    """Yield the bundles of a section or a file. They lie in a row, with zeros between them.

    To read the table of a compressed bundle, a whole block must be unpacked. So `quick` reads a
    sample of them, from the smallest to the largest. If these all have the same targets, the other
    compressed bundles are left out.
    """
    if not quick:
        return (read() for _, read in _walk(span))
    found = sorted(_walk(span), key=lambda bundle: bundle[0])
    plain = [read for size, read in found if not size]
    packed = [read for size, read in found if size]
    if len(packed) > 2 * SAMPLE:
        evenly_spread = [n * (len(packed) - 1) // (SAMPLE - 1) for n in range(SAMPLE)]
        sample = [packed[index]() for index in evenly_spread]
        target_sets = {frozenset(code.target for code in bundle) for bundle in sample}
        if len(target_sets) == 1:
            return iter([read() for read in plain] + sample)
    return (read() for read in plain + packed)


def _walk(span: Span) -> Iterator[tuple[int, Callable[[], Bundle]]]:
    """Yield each bundle's unpacked size (0 for a plain one), and a function that reads it."""
    offset = 0
    for _ in range(MAX_BUNDLES + 1):
        offset, start = _next_data(span, offset)
        if not start:
            return
        if start.startswith(PLAIN):
            bundle, length = _plain(span.part(offset))
            yield 0, partial(tuple, bundle)
        elif start.startswith(COMPRESSED):
            header, length, raw_size = _sizes(span, offset, start)
            yield raw_size, partial(_compressed, span, offset + header, length - header, start)
        else:
            raise Damaged(f"corrupt: no bundle begins at byte {span.start + offset}")
        offset += length
    raise Damaged(f"too large: more than {MAX_BUNDLES:,} bundles")


def _next_data(span: Span, offset: int) -> tuple[int, bytes]:
    """Return the offset at which the zeros end, and the first bytes there."""
    aligned = -(span.start + offset) % _PAGE  # as a rule, bundles begin on a page
    data = span.peek(offset, aligned + _HEADER)
    if data[aligned : aligned + 1].strip(b"\0") and data.startswith(bytes(aligned)):
        return offset + aligned, data[aligned:]
    step = 2 * _PAGE
    while (data := span.peek(offset, step)) and data == bytes(len(data)):
        offset, step = offset + len(data), min(2 * step, 1 << 20)
    offset += len(data) - len(data.lstrip(b"\0"))
    return offset, span.peek(offset, _HEADER)


def _entries(stream: Stream, available: int) -> tuple[list[_Entry], int]:
    """Return a plain bundle's table, and the bundle's length."""
    magic, count = struct.unpack("<24sQ", stream.take(32))
    if magic != PLAIN:
        raise Damaged("corrupt: compressed data that holds no bundle")
    if count > MAX_ENTRIES:
        raise Damaged(f"corrupt: a bundle claims {count:,} entries; the limit is {MAX_ENTRIES:,}")
    entries, length = [], 32
    for _ in range(count):
        offset, size, id_length = struct.unpack("<QQQ", stream.take(24))
        if id_length > _MAX_ID or offset + size > available:
            raise Damaged("cut short or corrupt: an entry reaches past the end of its bundle")
        entries.append(_Entry(_target_in(stream.take(id_length)), offset, size))
        length += 24 + id_length
    return entries, max([length, *(entry.offset + entry.size for entry in entries)])


@lru_cache(maxsize=256)
def _target_in(entry_id: bytes) -> str | None:
    if entry_id.startswith(b"host"):
        return None
    match = TARGET.search(entry_id.decode("latin-1"))
    return match[0] if match else None


def _plain(span: Span) -> tuple[Bundle, int]:
    entries, length = _entries(Stream(span.chunks(_PAGE)), span.size)
    objects = (
        CodeObject(e.target, span.part(e.offset, e.size).chunks) for e in entries if e.target
    )
    return tuple(objects), length


def _fields(start: bytes) -> tuple[int, int, list[int], int]:
    """Return a compressed bundle's method, header size, total size, and unpacked size.

    The total size is a list, which is empty if the header does not state it.
    """
    try:
        version, method = struct.unpack_from("<4xHH", start)
        if version not in _SIZES or method not in (_ZLIB, _ZSTD):
            kind = f"version {version}, method {method}"
            raise Damaged(f"a compressed bundle of unknown kind ({kind})")
        *total, raw_size = struct.unpack_from(_SIZES[version], start)
    except struct.error:
        raise Damaged("cut short or corrupt: a header points past the end of the data") from None
    return method, struct.calcsize(_SIZES[version]), total, raw_size


def _sizes(span: Span, offset: int, start: bytes) -> tuple[int, int, int]:
    """Return the sizes of a compressed bundle's header, of all of it, and of its contents."""
    method, header, total, raw_size = _fields(start)
    if total:
        length = total[0] - header
        span.check(offset + header, length)
    else:
        check_size(raw_size, span.size - offset)
        packed = span.part(offset + header)
        length = _zstd_length(packed) if method == _ZSTD else _zlib_length(packed, raw_size)
    check_size(raw_size, length)
    return header, header + length, raw_size


def _compressed(span: Span, offset: int, length: int, start: bytes) -> Bundle:
    packed = span.part(offset, length)
    method, _, _, raw_size = _fields(start)

    def unpacked(step: int) -> Stream:
        if method == _ZSTD:
            return Stream(unzstd(packed, step))
        return Stream(Inflater(packed).chunks(step))

    def chunks(entry: _Entry) -> Iterator[bytes]:
        stream = unpacked(1 << 20)
        for _ in stream.pieces(entry.offset):  # Skip what lies before the entry.
            pass
        return stream.pieces(entry.size)

    entries, _ = _entries(unpacked(_PAGE), raw_size)
    objects = (CodeObject(e.target, partial(chunks, e)) for e in entries if e.target)
    return tuple(objects)


def _zstd_length(packed: Span) -> int:
    """Return the length of a zstd frame, from its block headers alone (RFC 8878, 3.1.1)."""
    start = packed.peek(0, 18)
    import zstandard  # here, so that `diagnose` starts without it

    try:
        offset = zstandard.frame_header_size(start)
        checksum = 4 if zstandard.get_frame_parameters(start).has_checksum else 0
    except zstandard.ZstdError as error:
        raise Damaged(f"corrupt compressed data ({error})") from None
    while True:
        block = int.from_bytes(packed.read(offset, 3), "little")
        is_last = block & 1
        is_one_byte_repeated = (block >> 1) & 3 == 1
        size = block >> 3
        offset += 3 + (1 if is_one_byte_repeated else size)
        if is_last:
            return offset + checksum
        if not size:
            raise Damaged("corrupt compressed data (an empty block)")


def _zlib_length(packed: Span, raw_size: int) -> int:
    inflater = Inflater(packed)
    for _ in inflater.chunks():
        if inflater.produced > raw_size:
            raise Damaged("corrupt: a bundle unpacks to more than its stated size")
    return inflater.consumed
