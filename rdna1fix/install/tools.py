"""Start the system's own programs as root, and remove files in ways that can be repeated."""

import os
import shutil
import signal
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
    return shutil.which(program, path=SYSTEM_PATH)


def _run_mark() -> str:
    lock = paths.LOCK.stat()
    return f"{lock.st_dev}:{lock.st_ino}"


def environment() -> dict[str, str]:
    """Nothing of the caller's. During a change, scratch files go where a rollback finds them."""
    env = {"PATH": SYSTEM_PATH, "LC_ALL": "C"}
    if os.access(paths.WORK, os.W_OK) and paths.LOCK.exists():
        env |= {"TMPDIR": str(paths.WORK), "RDNA1FIX_CACHE": str(paths.CACHE)}
        env[_RUN_MARK] = _run_mark()
    return env


def run(*argv: runner.Word, accept: Collection[int] | None = (0,)) -> runner.Result:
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
        with debug.ignoring(OSError):
            if mark in b"\0" + Path("/proc", name, "environ").read_bytes():
                found.append(int(name))
    return found


def stop_orphans() -> None:
    """End the programs that a killed run left writing. The caller holds the lock."""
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
    """Those that exist, as a file, a dangling link or a draft."""
    return [path for path in paths if os.path.lexists(path) or os.path.lexists(draft_of(path))]


def only_root_writes(path: Path) -> bool:
    """Whether a path, what it links to and all their folders are root's alone."""
    places = {each for end in (path, path.resolve()) for each in (end, *end.parents)}
    facts = (place.stat() for place in places if place.exists())
    return all(fact.st_uid == 0 and not fact.st_mode & 0o022 for fact in facts)


def open_headers(kernel: str) -> Path | None:
    """The headers' folder, if a user can change it: a build runs their Makefiles and scripts."""
    target = Kernel(kernel)
    for folder in (target.headers, target.top):
        if not all(only_root_writes(folder / part) for part in ("Makefile", "scripts", "include")):
            return folder.resolve()
    return None
