"""`check --device cpu`, on programs that plant faults in the real PyTorch."""

import json
import shutil
import sys
import textwrap

import pytest

from tests.lab.parts import REPO

START = "import torch\nfrom torch.nn import functional as F\nfrom plant import plant\nplant()\n"


class Project:
    def __init__(self, folder, cli):
        self.folder, self._cli, self.python = folder, cli, sys.executable
        folder.mkdir()
        for name in ("plant.py", "zoo.py"):
            shutil.copy(REPO / "tests/lab" / name, folder)

    def write(self, body, start=START):
        (self.folder / "p.py").write_text(start + textwrap.dedent(body).lstrip("\n"))
        return ["p.py"]

    def cli(self, *arguments, plant="", **options):
        env = {"PLANT": plant, "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
        return self._cli(*arguments, env=env, cwd=self.folder, **options)

    def check(self, program, *options, code, has_bug=False, **more):
        done = self.cli(
            "check", "--device=cpu", "--json", *options, "--", self.python, *program, **more
        )
        assert done.returncode == code, done.stdout[:600] + done.stderr
        report = json.loads(done.stdout)
        assert bool(report["bugs"]) == has_bug, report["bugs"]
        return report | {"said": done.stderr}


def bad(report, key="operators"):
    return {c["name"]: c["status"] for c in report[key] if c["status"] not in ("pass", "unchecked")}


@pytest.fixture
def project(tmp_path, cli):
    pytest.importorskip("torch")
    return Project(tmp_path / "my pröject", cli)
