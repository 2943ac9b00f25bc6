"""Find out how the series fits each of several kernel sources."""

from collections.abc import Sequence
from pathlib import Path

from rdna1fix import storage
from rdna1fix.builder import kbuild
from rdna1fix.builder.series import Fit, fit
from rdna1fix.builder.source import is_unpacked, open_source
from rdna1fix.frozen import frozen
from rdna1fix.kernel import names, series
from rdna1fix.kernel.request import DEFAULT_DEVICE_ID
from rdna1fix.progress import Progress


@frozen
class Column:
    """How the patches fit one source. It is one column in the table of `patches check`."""

    origin: Path
    version: str | None
    fits: tuple[Fit, ...]

    @property
    def ok(self) -> bool:
        """Return whether no patch has a problem with this source."""
        return all(one.state in ("applies", "present", "not-needed") for one in self.fits)


def fit_to_each(sources: Sequence[Path], files: Sequence[Path], progress: Progress) -> list[Column]:
    """Fit the series to each source. Nothing is compiled, and only scratch space is written."""
    patches = series.load([DEFAULT_DEVICE_ID], files)
    cache = storage.cache_dir()
    columns = []
    for number, path in enumerate(sources):
        progress(f"Reading {path}", number, len(sources))
        with kbuild.scratch() as scratch:
            source = open_source(path, cache if is_unpacked(path, cache) else scratch)
            fits = names.judge(fit(patches, source), source, scratch)
            in_order = sorted(fits, key=lambda one: patches.index(one.patch))
            version = source.version if source.kind == "kernel" else source.kind
            columns.append(Column(path, version, tuple(in_order)))
    return columns
