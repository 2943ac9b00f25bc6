"""Unpack the few folders of a kernel's tarball that we need, once."""

import contextlib
import hashlib
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from rdna1fix import runner
from rdna1fix.errors import BadInput

_DECOMPRESSORS = {
    b"\xfd7zXZ\0": ("xz", "-dc", "-T0"),
    b"\x28\xb5\x2f\xfd": ("zstd", "-dcqf"),
    b"\x1f\x8b": ("gzip", "-dcf"),
    b"BZh": ("bzip2", "-dcf"),
}
_CHUNK = 1 << 20
#: A folder's files lie together, so this many strangers in a row mean that it is over.
_STRANGERS = 2000


def decompressor(path: Path) -> list[runner.Word]:
    """The command that prints a file's content, by the file's first bytes."""
    with path.open("rb") as file:
        start = file.read(8)
    known = (argv for magic, argv in _DECOMPRESSORS.items() if start.startswith(magic))
    return [*next(known, ("cat",)), path.resolve()]


class _Forward:
    """A pipe that tarfile can seek in, forwards. Its own stream mode is several times slower."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._at = pipe, 0

    def tell(self) -> int:
        return self._at

    def read(self, count: int) -> bytes:
        data = self._pipe.read(count)
        self._at += len(data)
        return data

    def seek(self, place: int) -> None:
        while self._at < place and self.read(min(place - self._at, _CHUNK)):
            pass


@contextlib.contextmanager
def _opened(tarball: Path) -> Iterator[tarfile.TarFile]:
    process = runner.start(decompressor(tarball), stderr=runner.DEVNULL)
    assert process.stdout is not None
    try:
        stream = cast(IO[bytes], _Forward(process.stdout))
        with tarfile.TarFile(fileobj=stream) as archive:
            yield archive
        if len(process.stdout.read(_CHUNK)) < _CHUNK and process.wait():
            raise tarfile.ReadError("it is damaged or cut short")
    except tarfile.TarError as error:
        raise BadInput(
            f"Cannot unpack {tarball}: {error}.",
            "Give a kernel tree, a whole tarball of one, or an amdgpu-dkms tree.",
        ) from error
    finally:
        process.stdout.close()
        runner.stop(process)


def _extract(tarball: Path, wanted: str, last: str | None, into: Path) -> None:
    """Write the plain files whose names match `wanted`, below a top folder or none."""
    pattern = re.compile(rf"(?:[^/]+/)?(?:{wanted})")
    strangers, seen_last = 0, False
    with _opened(tarball) as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            if not pattern.fullmatch(name) or ".." in name.split("/"):
                strangers += 1
                top = (into / "Makefile", into / name.split("/")[0] / "Makefile")
                if seen_last and strangers > _STRANGERS and any(map(os.path.exists, top)):
                    return
                continue
            strangers, seen_last = 0, seen_last or bool(last and last in name)
            _write(archive, member, into, into / name)


def _write(archive: tarfile.TarFile, member: tarfile.TarInfo, top: Path, path: Path) -> None:
    """A plain file, or a hard link to one that was written. No symbolic link is ever made."""
    first = (top / member.linkname).resolve() if member.islnk() else None
    if member.isreg():
        path.parent.mkdir(0o755, parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file, _CHUNK)
    elif first and first.is_relative_to(top.resolve()) and first.is_file():
        path.parent.mkdir(0o755, parents=True, exist_ok=True)
        path.write_bytes(first.read_bytes())


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def entry(tarball: Path, wanted: str, cache: Path) -> Path:
    """Where `unpack` puts these files of this very tarball."""
    status = tarball.stat()
    state = _digest(status.st_size, status.st_mtime_ns, status.st_ino)
    return cache / "unpacked" / f"{_digest(str(tarball.resolve()), wanted)}-{state}"


def unpack(tarball: Path, wanted: str, cache: Path, last: str | None = None) -> Path:
    """A folder in the cache with the wanted files. Reading may stop after the folder `last`."""
    folder = entry(tarball, wanted, cache)
    if folder.is_dir():
        return folder
    folder.parent.mkdir(0o755, parents=True, exist_ok=True)
    for outdated in folder.parent.glob(folder.name.split("-")[0] + "-*"):
        if outdated != folder:
            shutil.rmtree(outdated, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as partial:
        draft = Path(partial, "files")
        draft.mkdir(0o755)
        _extract(tarball, wanted, last, draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another run was quicker
                raise
    return folder
