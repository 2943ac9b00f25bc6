"""Download a kernel's exact source into the cache, leaving the system as it is."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner
from rdna1fix.dkms_templates.builder import source
from rdna1fix.dkms_templates.builder.target import Kernel
from rdna1fix.errors import Failed, Refused
from rdna1fix.kernel.distros import Command

_NEEDED_BYTES = 3 << 30
_DEEPEST = 5


def fetched(kernel: Kernel, cache: Path) -> Path:
    """Where the source of this kernel is, once fetched."""
    return cache / "fetched" / kernel.release


def fetch(
    kernel: Kernel, commands: Sequence[Command], cache: Path, tell: Callable[[str], None]
) -> None:
    """Run the commands in an empty folder, and keep only the driver of what they bring."""
    target = fetched(kernel, cache)
    source.require_room(cache, _NEEDED_BYTES, "Fetching the source")
    target.parent.mkdir(0o755, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=target.parent) as partial:
        download, draft = Path(partial, "download"), Path(partial, "source")
        download.mkdir()
        for command in commands:
            tell(f"Running {runner.pasteable(command)}")
            _run(command, download)
        tell("Unpacking the source")
        found = source.open_source(_brought(download), Path(partial))
        pinned = kernel.package.version if kernel.package else None
        source.copy(replace(found, package_version=found.package_version or pinned), draft)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)


def _run(command: Command, folder: Path) -> None:
    try:
        runner.run(command, cwd=folder)
    except Failed as error:
        raise Refused(
            f"Fetching the source failed: {error.message}",
            f"{error.hint}\nCheck the network, and refresh the package lists. Mirrors drop old "
            "builds: if this one is gone, update the kernel, or give its source with --source.",
        ) from error


def _brought(download: Path) -> Path:
    for parent, folders, files in os.walk(download):
        here = Path(parent)
        if (here / source.DRIVER).is_dir():
            return here
        if tarballs := [
            name for name in files if name.startswith("linux-source-") and ".tar" in name
        ]:
            return here / tarballs[0]
        if len(here.relative_to(download).parts) >= _DEEPEST:
            folders.clear()
    raise Refused("What was fetched holds no kernel source.", "Give the source with --source.")
