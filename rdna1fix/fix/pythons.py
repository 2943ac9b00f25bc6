"""Find a Python that a set of wheels is built for, and the command by which it makes a venv."""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping

from rdna1fix import debug, runner, storage
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.wheels import Wheels
from rdna1fix.errors import Rdna1fixError
from rdna1fix.frozen import frozen

WITHOUT_PIP = "--without-pip"
_ASK_VERSION = "import sys; print('%d.%d' % sys.version_info[:2]); import "
_OTHER_PYTHONS = (".pyenv/versions/3.*", ".local/share/uv/python/cpython-3.*", "*conda*/envs/*")


@frozen
class VenvMaker:
    """A command that makes a venv of this Python version. Add the folder to it."""

    version: str
    command: tuple[str, ...]


def _pythons(preferred: str | None, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the Pythons of this machine, in the order in which to try them."""
    if preferred:
        yield preferred
    newest_first = [f"python3.{minor}" for minor in range(20, 7, -1)]
    for name in ["python3", *newest_first]:
        if path := shutil.which(name, path=env.get("PATH")):
            yield path
    yield sys.executable
    for pattern in _OTHER_PYTHONS:
        yield from map(str, sorted(storage.home(env).glob(f"{pattern}/bin/python3")))


def _version(python: str, module: str) -> str | None:
    """Return this Python's version, or None if it cannot import the module."""
    argv = [python, "-I", "-S", "-c", _ASK_VERSION + module]
    try:
        said = runner.run(argv, timeout=30).stdout.strip()
    except Rdna1fixError:
        debug.swallowed()
        return None
    if not re.fullmatch(r"3\.\d+", said):
        return None
    return said


def lasting_path(python: str, version: str) -> str:
    """Return a path of this Python that a new venv can rely on.

    Before Python 3.11, a venv depends on the path that made it. That may be in another venv, which
    the owner could delete.
    """
    if older_than(version, "3.11"):
        return os.path.realpath(python)
    return python


def find_maker(wheels: Wheels, preferred: str | None, env: Mapping[str, str]) -> VenvMaker | None:
    """Return a way to make a venv that fits these wheels, or None if there is none.

    Debian's Python has no ensurepip until root installs it. Then uv or our own pip is used.
    """

    def by_python(module: str, *options: str) -> VenvMaker | None:
        for python in _pythons(preferred, env):
            version = _version(python, module)
            if version and wheels.fits(version):
                return VenvMaker(version, (lasting_path(python, version), "-m", "venv", *options))
        return None

    if maker := by_python("ensurepip, venv"):
        return maker
    if uv := shutil.which("uv", path=env.get("PATH")):
        version = wheels.python_to_get
        return VenvMaker(version, (uv, "venv", "--allow-existing", "--seed", "--python", version))
    if not importlib.util.find_spec("pip"):
        return None
    return by_python("venv", WITHOUT_PIP)
