"""Which Python a program is, or is run by."""

import os
import re
import shutil
from collections.abc import Mapping
from os.path import basename, dirname

from rdna1fix import debug
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.packages import Packages
from rdna1fix.probes.tree import Tree
from rdna1fix.text import regex

_PYTHON = regex(r"python[\d.]*t?")
#: A script's first line, or the three that pip and uv write for a path with a space in it.
SHEBANG = regex(
    rb"""\A\#!(?:/bin/sh\n'''exec'\ ["']?(?P<long>.+?)["']?\ "\$0"\ "\$@"\n'\ '''
    |\ ?(?:\S*/env\ +(?:-S\ +)?)?(?P<short>\S*python[\d.]*t?)(?:[ \r].*)?)\n""",
    re.VERBOSE,
)


def is_python(program: str) -> bool:
    return _PYTHON.fullmatch(basename(program)) is not None


def python_of(program: str, env: Mapping[str, str]) -> str | None:
    """By its name or its first line. Links are not followed, for a venv's Python is one."""
    if is_python(program):
        return os.path.abspath(program)
    try:
        with open(program, "rb") as file:
            line = SHEBANG.match(file.read(4096))
    except OSError:
        debug.swallowed()
        return None
    python = os.fsdecode(line["long"] or line["short"]) if line else ""
    return shutil.which(python, path=env.get("PATH")) if is_python(python) else None


def prefix_of(python: str) -> str:
    """Its environment's folder."""
    return os.path.realpath(dirname(dirname(python)))


def is_an_environment(prefix: str) -> bool:
    """A venv or a conda environment. Not a system's Python or conda's base, on which tools run."""
    is_conda = os.path.exists(f"{prefix}/conda-meta") and not os.path.exists(f"{prefix}/condabin")
    return is_conda or os.path.exists(f"{prefix}/pyvenv.cfg")


def packages_of(python: str, env: Mapping[str, str]) -> Packages:
    return Packages(tree := Tree(), read_interpreter(tree, python, env).search_path)


def has_torch(python: str, env: Mapping[str, str]) -> bool:
    return bool(packages_of(python, env).folder("torch"))
