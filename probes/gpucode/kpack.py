"""Read kpack archives. AMD's newer builds keep GPU code in them, in one file for each target."""

from collections.abc import Iterator
from typing import Any

from rdna1fix.elf import Damaged
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode.binary import Span, Stream, check_size, unzstd
from rdna1fix.probes.gpucode.targets import TARGET

MAGIC = b"KPAK"
PLACEHOLDER = "@GFXARCH@"
MAX_TABLE_BYTES = 16 << 20


@frozen
class Reference:
    """A library's name in the archives, and where they lie, relative to the library."""

    name: str
    search_paths: list[str]


def _message(span: Span) -> dict[Any, Any]:
    """Return the MessagePack map that a span begins with."""
    import msgpack  # here, so that `diagnose` starts without it

    check_size(span.size, span.size, MAX_TABLE_BYTES)
    try:
        value = msgpack.unpackb(span.read(0, span.size))
    except msgpack.ExtraData as padded:
        value = padded.unpacked
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise Damaged("cut short or corrupt: its kpack table is not valid MessagePack") from None
    return dict(_typed(value, dict))


def _typed(value: object, kind: type) -> Any:
    if not isinstance(value, kind):
        raise Damaged("corrupt: its kpack table has a field missing or of the wrong type")
    return value


def read_reference(section: Span) -> Reference:
    """Read the section in which a library says where its archives are."""
    fields = _message(section)
    paths = [_typed(path, str) for path in _typed(fields.get("kpack_search_paths"), list)]
    if len(paths) > 256 or any("\0" in path or len(path) > 4096 for path in paths):
        raise Damaged("corrupt: its list of kpack archives is not one of paths")
    return Reference(_typed(fields.get("kernel_name"), str), paths)


class Archive:
    """An archive's table. A key is a library's name, `#`, and the number of one of its bundles."""

    def __init__(self, span: Span) -> None:
        magic, version, table_at = span.unpack("<4sIQ", 0)
        if (magic, version) != (MAGIC, 1):
            raise Damaged("not a kpack archive of version 1")
        self._table = _message(span.part(table_at))
        self._frames: list[tuple[int, int]] = []
        self.targets = _valid(_typed(self._table.get("gfx_arches"), list))
        self.bundles: dict[str, list[str]] = {
            _typed(key, str): _valid(_typed(entries, dict))
            for key, entries in _typed(self._table.get("toc", {}), dict).items()
        }

    def chunks(self, span: Span, key: str, target: str) -> Iterator[bytes]:
        """Yield the bytes of one code object. `span` is the archive's file."""
        entry = _typed(_typed(self._table.get("toc"), dict).get(key, {}).get(target), dict)
        ordinal = _typed(entry.get("ordinal"), int)
        if self._table.get("compression_scheme") == "zstd-per-kernel":
            frame = span.part(*self._frame(span, ordinal))
            size = _typed(entry.get("original_size"), int)
            check_size(size, frame.size)
            return Stream(unzstd(frame)).pieces(max(size, 0))
        blobs = dict(enumerate(_typed(self._table.get("blobs"), list)))
        blob = _typed(blobs.get(ordinal), dict)
        return span.part(_typed(blob.get("offset"), int), _typed(blob.get("size"), int)).chunks()

    def _frame(self, span: Span, ordinal: int) -> tuple[int, int]:
        start = _typed(self._table.get("zstd_offset"), int)
        if not 0 <= ordinal < min(span.unpack("<I", start)[0], MAX_TABLE_BYTES // 16):
            raise Damaged("corrupt: its kpack table names a code object that is not there")
        while len(self._frames) <= ordinal:
            at = sum(self._frames[-1]) if self._frames else start + 4
            self._frames.append((at + 4, span.unpack("<I", at)[0]))
        return self._frames[ordinal]


def _valid(names: Any) -> list[str]:
    return [name for name in names if TARGET.fullmatch(_typed(name, str))]
