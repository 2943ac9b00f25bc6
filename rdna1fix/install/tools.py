"""Start the system's own programs as root, and remove files in ways that can be repeated."""

import os
import shutil
import signal
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from rdna1fix import debug, runner, storage
from rdna1fix.builder.target import Kernel
from rdna1fix.identity import SYSTEM_PATH
from rdna1fix.install import paths
from rdna1fix.storage import draft_of

_RUN_MARK = "RDNA1FIX_RUN"
_KILL_ROUNDS = 50


def find(program: str) -> str | None:
    """Return the path of a program in the system's own folders, or None."""
    return shutil.which(program, path=SYSTEM_PATH)


def _run_mark() -> str:
    """Return a value that marks the programs started under the current lock file."""
    lock = paths.LOCK.stat()
    return f"{lock.st_dev}:{lock.st_ino}"


def environment() -> dict[str, str]:
    """Return the environment for the system's programs. It has none of the caller's variables.

    During a change, temporary files go to a folder that a rollback removes.
    """
    env = {"PATH": SYSTEM_PATH, "LC_ALL": "C"}
    if os.access(paths.WORK, os.W_OK) and paths.LOCK.exists():
        env |= {"TMPDIR": str(paths.WORK), "RDNA1FIX_CACHE": str(paths.CACHE)}
        env[_RUN_MARK] = _run_mark()
    return env


def run(*argv: runner.Word, accept: Collection[int] | None = (0,)) -> runner.Result:
    """Run a program in the clean environment. An exit code outside `accept` raises `Failed`."""
    return runner.run(argv, accept=accept, cwd="/", env=environment())


def ask(*argv: runner.Word) -> str:
    """Return what a program prints, or "" if it is missing or fails."""
    if not find(os.fspath(argv[0])):
        return ""
    result = run(*argv, accept=None)
    return result.stdout.strip() if result.code == 0 else ""


def flush(*places: Path | str) -> None:
    """Write all pending changes to disk, on the file systems that hold these paths."""
    if present := [place for place in places if os.path.exists(place)]:
        run("sync", "--file-system", *present)


def _marked_processes() -> list[int]:
    mark = f"\0{_RUN_MARK}={_run_mark()}\0".encode()
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with debug.ignoring(OSError):
            if mark in b"\0" + Path("/proc", name, "environ").read_bytes():
                found.append(int(name))
    return found


def stop_orphans() -> None:
    """Kill the programs that an earlier, killed run left running. The caller holds the lock."""
    for _ in range(_KILL_ROUNDS):
        if not (orphans := _marked_processes()):
            return
        for pid in orphans:
            with debug.ignoring(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


def remove(path: Path) -> None:
    """Remove a file or a folder durably, with any draft of it. A link is not followed."""
    for each in (path, draft_of(path)):
        if each.is_dir() and not each.is_symlink():
            shutil.rmtree(each)
            storage.sync_dir(each.parent)
        elif os.path.lexists(each):
            storage.remove_synced(each)


def present(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that exist. A broken link counts, and so does a draft of the file."""
    return [path for path in paths if os.path.lexists(path) or os.path.lexists(draft_of(path))]


def only_root_writes(path: Path) -> bool:
    """Return whether only root can write a path, its link target, and all their parents."""
    target = path.resolve()
    places = {path, *path.parents, target, *target.parents}
    statuses = (place.stat() for place in places if place.exists())
    writable_by_others = stat.S_IWGRP | stat.S_IWOTH
    return all(one.st_uid == 0 and not one.st_mode & writable_by_others for one in statuses)


def unsafe_headers(kernel: str) -> Path | None:
    """Return the folder of a kernel's headers if a user can change it, or else None.

    That is unsafe, because root runs the headers' Makefiles and scripts in a build.
    """
    target = Kernel(kernel)
    for folder in (target.headers, target.top):
        if not all(only_root_writes(folder / part) for part in ("Makefile", "scripts", "include")):
            return folder.resolve()
    return None
