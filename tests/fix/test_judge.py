"""The owner's program as the last judge, and which profile and program `run` takes."""

import json
import signal
import subprocess

import pytest

from tests.diagnosis.helpers import OVERRIDE
from tests.fix.owner import CONVOLVE, RESULT
from tests.lab import posing, stacks
from tests.lab.parts import ON_MACHINE

pytestmark = pytest.mark.real


@pytest.fixture
def own(owner):
    """Their own PyTorch passes the smoke test, and no index has anything."""
    posing.posing_python(owner.project / "venv")
    return owner


def outcome(owner, code, program, options=""):
    (owner.project / "p.py").write_text(CONVOLVE + program)
    owner.fixes(f"--json --route=native-build {options} -- venv/bin/python p.py", code)
    report = json.loads(owner.stdout)
    return report["ending"], [one["outcome"] for one in report["attempts"]]


@pytest.mark.parametrize(
    ("program", "options", "code", "ending"),
    [
        (
            "raise RuntimeError('the loss is wrong')",
            "",
            1,
            ("nothing-works", ["failed", "unavailable"]),
        ),
        (
            "print('Memory access fault by GPU node-1')",
            "",
            1,
            ("nothing-works", ["failed", "unavailable"]),
        ),
        ("open('no/such.csv')", "", 3, ("stopped", [])),
        ("import time; time.sleep(999)", "--for=15", 0, ("fixed", ["passed"])),
    ],
)
def test_the_program_decides(own, home, program, options, code, ending):
    assert outcome(own, code, program, options) == ending
    assert bool(list(home.glob(".config/rdna1fix/projects/*"))) == (code == 0)
    assert not (home / ".config/rdna1fix/profile.json").exists()


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("n", 1)])
def test_after_ctrl_c_the_owner_is_asked(own, answer, code):
    (own.project / "p.py").write_text(CONVOLVE + "import time; print('up'); time.sleep(999)")
    argv = [ON_MACHINE, own.root, "rdna1fix", "fix", "--need=inference", "--route=native-build"]
    pipes = dict(
        stdin=subprocess.PIPE, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    )
    with subprocess.Popen(
        [*argv, "venv/bin/python", "p.py"], cwd=own.project, env=own.env, **pipes
    ) as fix:
        fix.stdin.write(f"y\n{answer}\nn\n")
        fix.stdin.close()
        assert "up\n" in iter(fix.stderr.readline, "")
        fix.send_signal(signal.SIGINT)
        assert "Did your program work" in fix.stderr.read()
    assert fix.returncode == code


def test_a_command_that_is_not_there_is_refused_at_once(own):
    assert "not a program" in own.fixes("-- pyhton train.py", code=2)


def test_two_projects_differ_and_a_launcher_cannot_go_back(owner, tmp_path):
    launcher = f"#!/bin/sh\n. ./venv/bin/activate\nexport {OVERRIDE}=10.3.0\npython p.py\n"
    stacks.write(owner.project, {"go.sh": launcher, "p.py": CONVOLVE, "deep/er/x": ""})
    (owner.project / "go.sh").chmod(0o755)
    old = owner.old_venv()
    owner.offer_native()
    assert RESULT in owner.fixes("-- ./go.sh")

    other = posing.posing_python(tmp_path / "other/venv")
    owner.fixes(f"--project ../other -- venv/bin/python '{owner.project}/p.py'")
    ask = "rdna1fix run -- python -c 'import sys; print(sys.executable)'"
    assert owner.types(f"cd ../other; {ask}") == f"{other}\n"
    assert owner.types(f"cd deep/er; {ask}") == f"{old}\n"
