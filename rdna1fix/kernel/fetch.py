"""Download a kernel's exact source into the cache, leaving the system as it is."""

import os
import pwd
import re
import shutil
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.builder import kbuild, source
from rdna1fix.builder.target import Kernel
from rdna1fix.checks import Remedy
from rdna1fix.distros import SOURCE_SIZE, Fetch
from rdna1fix.errors import Rdna1fixError, Refused
from rdna1fix.progress import Progress

_NEEDED_BYTES = 3 << 30
_DEEPEST = 5
_PASSED_ON = re.compile(r"PATH|LANG|\w+_proxy|GIT_CONFIG_\w+|SSL_CERT_\w+", re.IGNORECASE)
_GIVE_IT = "Give the source with --source."
_WHY_IT_FAILS = (
    "Check the network, and refresh the package lists. Mirrors drop old builds: if this one is "
    "gone, update the kernel, or give its source with --source."
)


def fetched(kernel: Kernel, cache: Path) -> Path:
    """Return the folder in the cache that holds the fetched source of a kernel."""
    return cache / "fetched" / kernel.release


def _ordinary_account() -> runner.Account:
    """Return the account that runs a download tool which refuses to run as root.

    The user who ran sudo is preferred, because other programs may also run as `nobody`.
    """
    uid = int(os.environ.get("SUDO_UID") or 0)
    entry = pwd.getpwuid(uid) if uid else pwd.getpwnam("nobody")
    return runner.Account(entry.pw_uid, entry.pw_gid, ())


def fetch(
    kernel: Kernel, how: Fetch, get_tools: Sequence[str], cache: Path, progress: Progress
) -> None:
    """Run the download commands in an empty folder, and keep only the driver's source."""
    target = fetched(kernel, cache)
    storage.make_dirs(target.parent)
    account = _ordinary_account() if how.refuses_root and os.geteuid() == 0 else None
    parent = target.parent
    others_can_enter = all(f.stat().st_mode & stat.S_IXOTH for f in target.resolve().parents)
    if account and not others_can_enter:
        parent = Path("/var/tmp")
    with kbuild.scratch(parent) as work:
        source.require_room(work, _NEEDED_BYTES, "Fetching the source")
        download, env = work / "download", dict(os.environ)
        download.mkdir(0o700)
        if account:
            env = {name: value for name, value in env.items() if _PASSED_ON.fullmatch(name)}
            env["HOME"] = str(download)
            work.chmod(0o711)
            os.chown(download, account.uid, account.gid)
        try:
            for command in how.commands:
                progress(
                    f"Fetching the source ({SOURCE_SIZE}): {runner.pasteable(command)}", 0, None
                )
                runner.run(command, cwd=download, env=env, account=account)
        except Rdna1fixError as error:
            tools = Remedy("It needs these programs:", tuple(get_tools))
            hint = f"{error.hint}\n{_WHY_IT_FAILS}\n{tools}"
            raise Refused(f"Fetching the source failed: {error.message}", hint) from error
        progress("Unpacking the source", 0, None)
        work.chmod(0o700)
        found = source.open_source(_find_source(download), work)
        names = (found.driver / name for name in source.files_below(found.driver))
        for file in (found.tree / "Makefile", *names):
            if not file.resolve().is_relative_to(work):
                raise Refused(f"A file in the download links to {file.resolve()}.", _GIVE_IT)
        pinned = kernel.package.version if kernel.package else None
        with tempfile.TemporaryDirectory(prefix="partial-", dir=target.parent) as partial:
            draft = Path(partial, "source")
            source.copy(replace(found, package_version=found.package_version or pinned), draft)
            shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)


def _find_source(download: Path) -> Path:
    """Return the kernel tree or the tarball among the downloaded files."""
    for parent, folders, files in os.walk(download):
        here = Path(parent)
        if (here / source.DRIVER).is_dir():
            return here
        for name in files:
            if name.startswith("linux-source-") and ".tar" in name:
                return here / name
        if len(here.relative_to(download).parts) >= _DEEPEST:
            folders.clear()
    raise Refused("The download contains no kernel source.", _GIVE_IT)
