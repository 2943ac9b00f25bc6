"""Unpack the few folders that we need from a kernel's tarball, and keep them in the cache."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.builder import packages
from rdna1fix.errors import BadInput

#: Lines from tar that do not mean that the tarball is damaged.
_HARMLESS = re.compile("Not found in archive|previous errors|Ignoring unknown|Cannot hard link")


def _run_tar(tarball: Path, selection: Sequence[str], into: Path) -> runner.Result:
    argv = ["tar", "-xf", str(tarball.resolve()), "--no-same-owner", "--no-same-permissions"]
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    return runner.run([*argv, *selection], accept=None, cwd=into, env=env)


def _extract_and_stop(tarball: Path, paths: Sequence[str], into: Path) -> bool:
    """Extract these paths from Debian's tarball, and read no further. Return whether that worked.

    With `--occurrence`, tar stops at the first file after the last wanted folder. That saves about
    half of the decompression. In an unknown tarball more files of that folder could come later,
    and tar would miss them without any error. Debian packs its tree in one pass, so there the
    files of each folder are together. For that reason, only Debian's own file is read this way.
    """
    if not paths or not packages.is_debians_source_tarball(tarball):
        return False
    top_folder = tarball.name.removesuffix(".tar.xz")
    members = [f"{top_folder}/{path}" for path in paths]
    return _run_tar(tarball, ["--occurrence", *members], into).code == 0


def _extract_matching(tarball: Path, patterns: Sequence[str], into: Path) -> None:
    """Read the whole tarball, and extract what matches a pattern at any depth.

    It is not an error if a pattern matches nothing.
    """
    result = _run_tar(tarball, ["--wildcards", "--no-anchored", *patterns], into)
    errors = [line for line in result.stderr.splitlines() if not _HARMLESS.search(line)]
    if result.code != 0 and errors:
        cause = errors[0].rstrip(".")
    elif result.code < 0:
        cause = f"tar {runner.ending(result.code)}"
    else:
        return
    raise BadInput(
        f"Cannot unpack {tarball}: {cause}.",
        "Give a kernel tree, a whole tarball of one, or an amdgpu-dkms tree.",
    )


def _remove_links_and_devices(folder: Path) -> None:
    for path in list(folder.rglob("*")):
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            path.unlink()


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def entry(tarball: Path, wanted: Sequence[str], cache: Path) -> Path:
    """Return the folder in the cache where `unpack` puts these files of this tarball."""
    status = tarball.stat()
    state = _digest(status.st_size, status.st_mtime_ns, status.st_ino)
    return cache / "unpacked" / f"{_digest(str(tarball.resolve()), wanted)}-{state}"


def unpack(
    tarball: Path, wanted: Sequence[str], cache: Path, debian_paths: Sequence[str] = ()
) -> Path:
    """Unpack the plain files that match the `wanted` patterns, and return their folder.

    Nothing is unpacked if the cache has them already. `debian_paths` are the exact paths that are
    enough in Debian's tarball, below its top folder. They make that tarball quicker to read.
    """
    folder = entry(tarball, wanted, cache)
    if folder.is_dir():
        return folder
    storage.make_dirs(folder.parent)
    for outdated in folder.parent.glob(folder.name.split("-")[0] + "-*"):
        if outdated != folder:
            shutil.rmtree(outdated, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as partial:
        draft = Path(partial, "files")
        draft.mkdir(0o755)
        if not _extract_and_stop(tarball, debian_paths, draft):
            _extract_matching(tarball, wanted, draft)
        _remove_links_and_devices(draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # If it exists, another run has just unpacked it.
                raise
    return folder
