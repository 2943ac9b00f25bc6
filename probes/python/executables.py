"""Find out which Python a program is, or which Python runs it."""

import os
import re
import shutil
from collections.abc import Mapping
from os.path import basename, dirname

from rdna1fix import debug
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.packages import Packages
from rdna1fix.probes.tree import Tree

_PYTHON = re.compile(r"python[\d.]*t?")
#: A script's first line, or the three that pip and uv write for a path with a space in it.
SHEBANG = re.compile(
    rb"""\A\#!(?:/bin/sh\n'''exec'\ ["']?(?P<long>.+?)["']?\ "\$0"\ "\$@"\n'\ '''
    |\ ?(?:\S*/env\ +(?:-S\ +)?)?(?P<short>\S*python[\d.]*t?)(?:[ \r].*)?)\n""",
    re.VERBOSE,
)


def is_python(program: str) -> bool:
    """Return whether a program has the name of a Python, such as `python3.12`."""
    return _PYTHON.fullmatch(basename(program)) is not None


def python_of(program: str, env: Mapping[str, str]) -> str | None:
    """Return a program's Python, by the program's name or its first line.

    Links are not followed, because a venv's Python is a link.
    """
    if is_python(program):
        return os.path.abspath(program)
    try:
        with open(program, "rb") as file:
            line = SHEBANG.match(file.read(4096))
    except OSError:
        debug.swallowed()
        return None
    if not line:
        return None
    python = os.fsdecode(line["long"] or line["short"])
    if is_python(python):
        return shutil.which(python, path=env.get("PATH"))
    return None


def prefix_of(python: str) -> str:
    """Return the folder of a Python's environment."""
    return os.path.realpath(dirname(dirname(python)))


def is_an_environment(prefix: str) -> bool:
    """Return whether this is a venv or a conda environment.

    A system's Python and conda's base do not count, because other tools depend on them.
    """
    is_conda = os.path.exists(f"{prefix}/conda-meta") and not os.path.exists(f"{prefix}/condabin")
    return is_conda or os.path.exists(f"{prefix}/pyvenv.cfg")


def packages_of(python: str, env: Mapping[str, str]) -> Packages:
    """Return the packages that this Python would import."""
    tree = Tree()
    return Packages(tree, read_interpreter(tree, python, env).search_path)


def has_torch(python: str, env: Mapping[str, str]) -> bool:
    """Return whether this Python would find a PyTorch."""
    return bool(packages_of(python, env).folder("torch"))
