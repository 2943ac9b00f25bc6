"""Keep files that belong to root out of a user's home.

Under `sudo -E`, root runs with the user's HOME, so its programs would write there.
"""

import contextlib
import os
import pwd
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, storage


def _owner_of_home(env: Mapping[str, str]) -> os.stat_result | None:
    """Return the status of the home folder if we are root and it belongs to a user."""
    with debug.ignoring(OSError):
        if os.geteuid() == 0 and (status := storage.home(env).stat()).st_uid != 0:
            return status
    return None


def for_child(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment for a child program.

    If root has a user's home, the program gets root's home for its caches, and writes no bytecode.
    """
    if not _owner_of_home(env):
        return dict(env)
    own = {name: value for name, value in env.items() if not name.startswith("XDG_")}
    own.setdefault("PYTHONUSERBASE", str(storage.home(env) / ".local"))
    return own | {"HOME": pwd.getpwuid(0).pw_dir, "PYTHONDONTWRITEBYTECODE": "1"}


def _hand_over(top: Path, owner: os.stat_result) -> None:
    """Give root's files below `top` to the owner of the home.

    Links are not followed. A file with more than one hard link is left alone.
    """
    for _, folders, files, place in os.fwalk(top):
        for name in (".", *folders, *files):
            status = os.stat(name, dir_fd=place, follow_symlinks=False)
            has_other_names = name in files and status.st_nlink != 1
            if status.st_uid == 0 and not has_other_names:
                os.chown(name, owner.st_uid, owner.st_gid, dir_fd=place, follow_symlinks=False)


@contextlib.contextmanager
def left_to_the_user(env: Mapping[str, str]) -> Iterator[None]:
    """After the `with` block, give the user what root wrote into our folders in their home.

    Programs such as tar, make and MIOpen write there.
    """
    try:
        yield
    finally:
        if owner := _owner_of_home(env):
            for folder in (storage.state_dir(env), storage.cache_dir(env)):
                with debug.ignoring(OSError):
                    if folder.resolve().is_relative_to(storage.home(env).resolve()):
                        _hand_over(folder, owner)
