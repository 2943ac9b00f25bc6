"""Under `sudo -E` root has a user's home. Nothing of root's may be left in it."""

import contextlib
import os
import pwd
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, storage


def _owner_of_home(env: Mapping[str, str]) -> os.stat_result | None:
    with debug.ignoring(OSError):
        if os.geteuid() == 0 and (status := storage.home(env).stat()).st_uid != 0:
            return status
    return None


def for_child(env: Mapping[str, str]) -> dict[str, str]:
    """Variables under which a program keeps its caches in root's home, and writes no bytecode."""
    if not _owner_of_home(env):
        return dict(env)
    own = {name: value for name, value in env.items() if not name.startswith("XDG_")}
    own.setdefault("PYTHONUSERBASE", str(storage.home(env) / ".local"))
    return own | {"HOME": pwd.getpwuid(0).pw_dir, "PYTHONDONTWRITEBYTECODE": "1"}


def _hand_over(top: Path, owner: os.stat_result) -> None:
    """No link is followed, and a file that has another name elsewhere is left alone."""
    for _, folders, files, place in os.fwalk(top):
        for name in (".", *folders, *files):
            status = os.stat(name, dir_fd=place, follow_symlinks=False)
            if status.st_uid == 0 and (name not in files or status.st_nlink == 1):
                os.chown(name, owner.st_uid, owner.st_gid, dir_fd=place, follow_symlinks=False)


@contextlib.contextmanager
def left_to_the_user(env: Mapping[str, str]) -> Iterator[None]:
    """Afterwards, hand over what tar, make or MIOpen wrote into our folders in that home."""
    try:
        yield
    finally:
        if owner := _owner_of_home(env):
            for folder in (storage.state_dir(env), storage.cache_dir(env)):
                with debug.ignoring(OSError):
                    if folder.resolve().is_relative_to(storage.home(env).resolve()):
                        _hand_over(folder, owner)
