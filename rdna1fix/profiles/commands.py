"""Adapt a command to a profile, so that it never starts a Python whose PyTorch failed."""

import os
import shutil
from collections.abc import Mapping, Sequence
from os.path import basename, dirname, join

from rdna1fix import runner
from rdna1fix.errors import Refused
from rdna1fix.probes.python.executables import has_torch, is_python, prefix_of, python_of


def command_under(
    python: str, argv: Sequence[str], env: Mapping[str, str], cwd: str = ""
) -> list[str]:
    """Return the command that runs `argv` with the profile's Python.

    `env` has the profile applied. A command is left as it is if its own Python has no PyTorch.
    """
    if not shutil.which(python):
        raise Refused(
            f"The profile's Python, {python}, is gone.",
            "Find a new profile with `rdna1fix fix` or `rdna1fix fallback`.",
        )
    program, *arguments = argv
    if program in ("python", "python3"):
        return [python, *arguments]
    path = join(cwd, program) if "/" in program else program
    found = shutil.which(path, path=env.get("PATH"))
    if not found or basename(found) == "rdna1fix":
        return list(argv)
    other = python_of(found, env)
    if not other or prefix_of(other) == prefix_of(python) or not has_torch(other, env):
        return list(argv)
    if is_python(found):
        return [python, *arguments]
    is_installed = "/" not in program or prefix_of(found) == prefix_of(other)
    if not is_installed:
        return [python, found, *arguments]
    our_copy = join(dirname(python), basename(found))
    if os.path.exists(our_copy):
        return [our_copy, *arguments]
    raise Refused(
        f"{found} would run on {other}, whose PyTorch is not the one that passed the test.",
        f"To fix that environment:\n    rdna1fix fix -- {runner.pasteable(argv)}",
    )
