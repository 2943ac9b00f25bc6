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
    """`command` makes a venv of this Python `version`, in the folder that is added to it."""

    version: str
    command: tuple[str, ...]


def _pythons(preferred: str | None, env: Mapping[str, str]) -> Iterator[str]:
    names = ["python3", *(f"python3.{minor}" for minor in range(20, 7, -1))]
    yield from filter(None, (preferred, *(shutil.which(n, path=env.get("PATH")) for n in names)))
    yield sys.executable
    for pattern in _OTHER_PYTHONS:
        yield from map(str, sorted(storage.home(env).glob(f"{pattern}/bin/python3")))


def _version(python: str, module: str) -> str | None:
    """Its version, if it has that module."""
    argv = [python, "-I", "-S", "-c", _ASK_VERSION + module]
    try:
        said = runner.run(argv, timeout=30).stdout.strip()
    except Rdna1fixError:
        debug.swallowed()
        return None
    return said if re.fullmatch(r"3\.\d+", said) else None


def lasting(python: str, version: str) -> str:
    """Before 3.11, a new venv depends on the very path that made it, which may be another venv."""
    return os.path.realpath(python) if older_than(version, "3.11") else python


def find_maker(wheels: Wheels, preferred: str | None, env: Mapping[str, str]) -> VenvMaker | None:
    """Debian's Python has no ensurepip until root installs it. Then our own pip is used."""

    def by_python(module: str, *options: str) -> VenvMaker | None:
        for python in _pythons(preferred, env):
            if (version := _version(python, module)) and wheels.fits(version):
                return VenvMaker(version, (lasting(python, version), "-m", "venv", *options))
        return None

    if maker := by_python("ensurepip, venv"):
        return maker
    if uv := shutil.which("uv", path=env.get("PATH")):
        version = wheels.python_to_get
        return VenvMaker(version, (uv, "venv", "--allow-existing", "--seed", "--python", version))
    return by_python("venv", WITHOUT_PIP) if importlib.util.find_spec("pip") else None
