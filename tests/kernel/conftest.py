"""Real kernels, and a small made-up source."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from rdna1fix.resources import PACKAGE
from tests.lab import kernels


@pytest.fixture(scope="session", params=["6.1", "6.12"])
def kernel(request):
    return kernels.installed(request.param)


@pytest.fixture(scope="session")
def ibt_kernel():
    return kernels.installed("6.12")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Run the real `build-module` once for each set of options. Gives its JSON."""
    done = {}

    def run(*options):
        if options not in done:
            home = tmp_path_factory.mktemp("home")
            argv = [sys.executable, "-m", "rdna1fix", "build-module", "--json", *options]
            env = {"PATH": os.environ["PATH"], "HOME": str(home)}
            result = subprocess.run(argv, env=env, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            done[options] = json.loads(result.stdout)
        return done[options]

    return run


@pytest.fixture
def skeleton(tmp_path):
    """A made-up kernel tree with the shape that the patch looks for."""
    tree = shutil.copytree(PACKAGE / "kpatches/example", tmp_path / "línux source")
    (tree / "Makefile").write_text("VERSION = 9\nPATCHLEVEL = 1\nSUBLEVEL = 2\nEXTRAVERSION =\n")
    return tree
