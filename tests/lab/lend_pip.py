"""Have `python -m venv` copy the tests' pip, which is compiled already.

ensurepip takes longer than all the rest of a `fix`. The ROCm 5.2 venvs are still made by it.
"""

import shutil
import sys
import sysconfig
import venv
from pathlib import Path

SCRIPT = """#!/bin/sh
exec "$(dirname "$0")/python" -m pip "$@"
"""


def _copy(lender, context):
    site = Path(context.env_dir, "lib/python{}.{}/site-packages".format(*sys.version_info))
    for part in (Path(lender, "pip"), *Path(lender).glob("pip-*.dist-info")):
        shutil.copytree(part, site / part.name)
    script = Path(context.bin_path, "pip")
    script.write_text(SCRIPT)
    script.chmod(0o755)


def begin(lender):
    venv.EnvBuilder._setup_pip = lambda _, context: _copy(lender, context)


def lend_pip(python):
    """To the venvs that this Python of a venv makes."""
    start = (
        f"__import__('runpy').run_path({__file__!r})['begin']({sysconfig.get_path('purelib')!r})"
    )
    site = next(python.parents[1].glob("lib/python*/site-packages"))
    (site / "lend_pip.pth").write_text(f"import sys; 'venv' in sys.orig_argv[2:3] and {start}\n")
    return python
