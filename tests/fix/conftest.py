"""`fix` on a made-up RX 5600 XT, with a package index on loopback."""

import pytest

from tests.diagnosis.helpers import SPOOF
from tests.fix import index
from tests.fix.owner import Owner
from tests.lab import stacks
from tests.lab.lend_pip import lend_pip
from tests.lab.parts import ON_MACHINE, need_root

ROCM_52_FITS = """import sys
if "rdna1fix" in sys.orig_argv:
    from rdna1fix.diagnosis.wheels import route_table
    route_table()["wheels"]["rocm-5.2"]["newest_python"] = "3.99"
"""


@pytest.fixture
def wheels(tmp_path):
    with index.serving(tmp_path / "wheels") as url:
        yield tmp_path / "wheels", url


@pytest.fixture
def fix(cli, make_machine, wheels, tmp_path):
    """Run `fix` on the card. It is told that ROCm 5.2's wheels fit this Python."""
    need_root()
    site = stacks.write(tmp_path / "site", {"sitecustomize.py": ROCM_52_FITS})
    official = lend_pip(stacks.make_venv(tmp_path / "official"))
    prefix = [ON_MACHINE, make_machine("rx5600xt")]

    def run(*options, python=official, boot=(), env=None, **more):
        env = SPOOF | {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(site)} | (env or {})
        options = ["--python", python, "--index-url", wheels[1], "--need=inference", *options]
        return cli("fix", *options, env=env, prefix=[*boot, *prefix], **more)

    run.prefix = prefix
    return run


@pytest.fixture
def owner(tmp_path, make_machine, user_env, wheels):
    need_root()
    return Owner(tmp_path, make_machine("rx5700xt"), user_env, wheels[1], wheels[0])
