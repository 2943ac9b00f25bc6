"""Write the command that runs this same install of rdna1fix as root."""

import os
import shlex
import site
import sys
from pathlib import Path

from rdna1fix.errors import Refused
from rdna1fix.identity import SYSTEM_PATH
from rdna1fix.resources import PACKAGE


def as_root(*arguments: str) -> str:
    """Return the shell line that runs rdna1fix with these arguments under sudo.

    sudo has a PATH of its own, and root does not see a user's site-packages.
    """
    script = os.path.abspath(sys.argv[0])
    is_script = os.path.basename(script) == "rdna1fix" and os.path.isfile(script)
    if not is_script:
        program = [sys.executable, "-m", "rdna1fix"]
    elif os.path.dirname(script) in SYSTEM_PATH.split(":"):
        program = ["rdna1fix"]
    else:
        program = [script]
    python_path = [Path(one).absolute() for one in os.getenv("PYTHONPATH", "").split(":") if one]
    settings = []
    if PACKAGE.is_relative_to(site.getusersitepackages()):
        settings = ["env", f"PYTHONUSERBASE={site.getuserbase()}"]
    elif PACKAGE.parent in python_path:
        settings = ["env", f"PYTHONPATH={PACKAGE.parent}"]
    return shlex.join(["sudo", *settings, *program, *arguments])


def need_root(what: str) -> None:
    """Raise Refused unless we are root. `what` names the work that needs it."""
    if os.geteuid() != 0:
        raise Refused(f"{what} needs root.", f"Run:\n    {as_root(*sys.argv[1:])}")
