"""Drive `fix` through a made-up RX 5600 XT to each ending. The kernel patch's has its own file."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.diagnosis.helpers import OVERRIDE, SPOOF
from tests.fix import index
from tests.lab import posing, stacks
from tests.lab.parts import ON_MACHINE, need_root

pytestmark = pytest.mark.real

WRONG_CONV = dict(op="conv2d", do="wrong")
WRONG_MATMUL = dict(op="matmul", do="wrong")
BASHRC = f"alias l=ls\nexport {OVERRIDE}=10.3.0\n"
BUILDS = ".local/share/rdna1fix/torch"
BUILD = "torch-gfx1010-python{}.{}".format(*sys.version_info)
NO_REBOOT = ["--route=native-build", "--route=miopen-only", "--route=rocm-5.2"]


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "home of zoé"
    folder.mkdir()
    (folder / ".bashrc").write_text(BASHRC)
    return folder


def story(done):
    report = json.loads(done.stdout)
    return (
        done.returncode,
        report["ending"],
        [(a["step"], a["outcome"]) for a in report["attempts"]],
    )


def test_native_build(fix, wheels, cli, home, tmp_path):
    index.add_native(wheels[0])
    index.add_wheel(tmp_path / "pypi", "torch", "99.0")
    index.add_wheel(tmp_path / "pypi", "yolo", "1.0", requires=["torch"])
    theirs = stacks.write(home / BUILDS / BUILD, {"work": "mine"})
    with index.serving(tmp_path / "pypi") as pypi:
        stacks.write(home, {".config/pip/pip.conf": f"[global]\nextra-index-url = {pypi}\n"})
        done = fix(input="y\ny\nn\n")
        assert done.returncode == 0, done.stderr
        assert "rdna1fix run -- python your_program.py" in done.stdout
        assert f"-export {OVERRIDE}=10.3.0" in done.stderr
        assert os.listdir(theirs) == ["work"]

        ask = f"import os, torch; print(torch.__version__, os.getenv('{OVERRIDE}'))"
        ran = cli("run", "--", "python", "-c", ask, env=SPOOF, prefix=fix.prefix)
        assert ran.stdout == "2.15.0+rocm10.2.0 None\n"

        pip = ["run", "--", "python", "-m", "pip", "install", "--index-url", pypi, "yolo"]
        assert (
            "Successfully installed yolo-1.0\n"
            in cli(*pip, env={"PIP_CONFIG_FILE": os.devnull}, prefix=fix.prefix).stdout
        )

    assert story(fix("--yes", "--json")) == (0, "fixed", [("saved-profile", "passed")])
    assert OVERRIDE not in (home / ".bashrc").read_text()
    assert cli("rollback", "--yes").returncode == 0
    assert (home / ".bashrc").read_text() == BASHRC


def test_miopen_profile_and_an_index_that_has_nothing(fix, home, tmp_path):
    only_gemm = WRONG_CONV | {"unless": {"MIOPEN_DEBUG_CONV_DIRECT": "0"}}
    done = fix("--yes", "--json", python=posing.posing_python(tmp_path / "own", [only_gemm]))
    steps = [
        ("own-torch", "failed"),
        ("native-build-venv", "unavailable"),
        ("miopen-own-torch", "passed"),
    ]
    assert story(done) == (0, "fixed", steps)
    assert (
        json.loads(done.stdout)["profile"]["setup"]["variables"]["MIOPEN_DEBUG_CONV_DIRECT"] == "0"
    )
    assert os.listdir(home / BUILDS) == []


def test_rocm_52(fix, wheels):
    index.add_native(wheels[0], [WRONG_MATMUL])
    fp16_hangs = dict(op="matmul", do="spin", dtype="float16")
    index.add_rocm_52(wheels[0], [WRONG_MATMUL | {"unless": SPOOF}, fp16_hangs])
    done = fix("--yes", "--json")
    failed = [("native-build-venv", "failed"), ("miopen-native-build-venv", "failed")]
    assert story(done) == (0, "fixed", [*failed, ("rocm-5.2-venv", "passed")])
    setup = json.loads(done.stdout)["profile"]["setup"]
    assert setup["variables"][OVERRIDE] == SPOOF[OVERRIDE]
    python = Path(setup["variables"]["RDNA1FIX_TORCH"], "bin/python")
    assert posing.recorded(python, "open") and not posing.recorded(python, "spin")
    site = stacks.site_packages(python)
    assert (site / "torch/lib/libamdhip64.so").read_bytes() == stacks.library(exec_stack=False)
    assert (site / "numpy-1.26.4.dist-info").exists()


def test_nothing_works(fix, home, tmp_path):
    own = posing.posing_python(tmp_path / "own", [WRONG_MATMUL], rocm="5.2")
    done = fix("--yes", *NO_REBOOT, python=own)
    assert done.returncode == 1
    assert "Nothing that was tried passed" in done.stdout
    assert "OLLAMA_VULKAN" in done.stdout
    report = Path(done.stdout.splitlines()[-1].strip()).read_text()
    assert "with the override (rocm-5.2): failed" in report
    assert "zoé" not in report
    assert (home / ".bashrc").read_text() == BASHRC  # this PyTorch needs its override
    assert not (home / ".config/rdna1fix").exists()


@pytest.mark.parametrize(
    ("options", "answers", "code"), [([], "n\n" * 9, 3), ([], "", 3), (["--dry-run"], "", 0)]
)
def test_without_consent_nothing_changes(options, answers, code, fix, home, tmp_path):
    own = posing.posing_python(tmp_path / "own")
    assert fix(*options, python=own, input=answers).returncode == code
    assert posing.recorded(own, "open") == []
    assert {path.name: path.read_text() for path in home.rglob("*") if path.is_file()} == {
        ".bashrc": BASHRC
    }


def test_it_goes_on_after_a_freeze(fix, wheels, user_env, tmp_path):
    own = posing.posing_python(tmp_path / "own", [dict(op="conv2d", do="spin")])
    argv = [
        *fix.prefix,
        sys.executable,
        "-m",
        "rdna1fix",
        "fix",
        "-y",
        "--need=inference",
        "--python",
        own,
    ]
    with subprocess.Popen([*posing.in_boot(tmp_path, 1), *argv], env=user_env) as process:
        while not (spinning := posing.recorded(own, "spin")):
            assert process.poll() is None
            time.sleep(0.1)
        process.kill()
    os.kill(spinning[0]["pid"], signal.SIGKILL)

    index.add_native(wheels[0])
    done = fix("--yes", "--json", python=own, boot=posing.in_boot(tmp_path, 2))
    assert story(done) == (0, "fixed", [("own-torch", "froze"), ("native-build-venv", "passed")])
    assert len(posing.recorded(own, "open")) == 1


@pytest.mark.parametrize(
    ("card", "env", "says"),
    [
        ("rx6600xt", {}, "no RDNA1 card"),
        ("rx5600xt,kfd=0", {}, "did not take it"),
        ("rx5600xt", {"SUDO_USER": "someone"}, "Run it as yourself"),
    ],
)
def test_refusals(card, env, says, cli, make_machine):
    need_root()
    done = cli("fix", "--yes", env=env, prefix=[ON_MACHINE, make_machine(card)])
    assert done.returncode == 3
    assert says in " ".join(done.stderr.split())
