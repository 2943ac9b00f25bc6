"""The command that runs this very program as root."""

import os
import shlex
import site
import sys
from pathlib import Path

from rdna1fix.errors import Refused
from rdna1fix.identity import SYSTEM_PATH
from rdna1fix.resources import PACKAGE


def as_root(*arguments: str) -> str:
    """sudo has a PATH of its own, and root does not see a user's site-packages."""
    script = os.path.abspath(sys.argv[0])
    is_script = os.path.basename(script) == "rdna1fix" and os.path.isfile(script)
    program = [script] if is_script else [sys.executable, "-m", "rdna1fix"]
    if is_script and os.path.dirname(script) in SYSTEM_PATH.split(":"):
        program = ["rdna1fix"]
    settings = []
    if PACKAGE.is_relative_to(site.getusersitepackages()):
        settings = ["env", f"PYTHONUSERBASE={site.getuserbase()}"]
    elif PACKAGE.parent in (
        Path(p).absolute() for p in os.getenv("PYTHONPATH", "").split(":") if p
    ):
        settings = ["env", f"PYTHONPATH={PACKAGE.parent}"]
    return shlex.join(["sudo", *settings, *program, *arguments])


def need_root(what: str) -> None:
    if os.geteuid() != 0:
        raise Refused(f"{what} needs root.", f"Run:\n    {as_root(*sys.argv[1:])}")
