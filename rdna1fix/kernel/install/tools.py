"""Start the system's own programs as root, and remove files in ways that can be repeated."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.kernel.install import layout

DRAFT_SUFFIX = ".rdna1fix-new"

_RUN_MARK = "RDNA1FIX_RUN"
_KILL_ROUNDS = 50


def find(program: str) -> str | None:
    """Where the system has a program."""
    return shutil.which(program, path=layout.SYSTEM_PATH)


def _run_mark() -> str:
    lock = layout.LOCK.stat()
    return f"{lock.st_dev}:{lock.st_ino}"


def environment() -> dict[str, str]:
    """Nothing of the caller's. During a change, scratch files go where a rollback finds them."""
    env = {"PATH": layout.SYSTEM_PATH, "LC_ALL": "C"}
    if os.access(layout.WORK, os.W_OK) and layout.LOCK.exists():
        env |= {"TMPDIR": str(layout.WORK), "RDNA1FIX_CACHE": str(layout.CACHE)}
        env[_RUN_MARK] = _run_mark()
    return env


def run(*argv: runner.Word, accept: Collection[int] | None = (0,)) -> runner.Result:
    """Run one of the system's programs to its end."""
    return runner.run(argv, accept=accept, cwd="/", env=environment())


def ask(*argv: runner.Word) -> str:
    """What a program prints; nothing if it is missing or fails."""
    if not find(os.fspath(argv[0])):
        return ""
    result = run(*argv, accept=None)
    return result.stdout.strip() if result.code == 0 else ""


def flush(*places: Path | str) -> None:
    """Put on disk all that has been written to the file systems of these places."""
    if present := [place for place in places if os.path.exists(place)]:
        run("sync", "--file-system", *present)


def _marked_processes() -> list[int]:
    mark = f"\0{_RUN_MARK}={_run_mark()}\0".encode()
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if mark in b"\0" + Path("/proc", name, "environ").read_bytes():
                found.append(int(name))
    return found


def stop_orphans() -> None:
    """End the programs that a killed run left writing. The caller holds the lock."""
    for _ in range(_KILL_ROUNDS):
        if not (orphans := _marked_processes()):
            return
        for pid in orphans:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


def draft_of(path: Path) -> Path:
    """The name under which a file is written before it takes its place."""
    return path.with_name(f".{path.name}{DRAFT_SUFFIX}")


def remove(path: Path) -> None:
    """Remove a file or a folder durably, with any draft of it. A link is not followed."""
    for each in (path, draft_of(path)):
        if each.is_dir() and not each.is_symlink():
            shutil.rmtree(each)
            storage.sync_dir(each.parent)
        elif os.path.lexists(each):
            storage.remove_synced(each)


def present(paths: Iterable[Path]) -> list[Path]:
    """Those that exist, as a file, a dangling link or a draft."""
    return [path for path in paths if os.path.lexists(path) or os.path.lexists(draft_of(path))]
