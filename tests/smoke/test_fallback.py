"""`rdna1fix fallback`, with faults that strike under only some profiles."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rdna1fix.profiles import setups
from tests.lab import posing, stacks

pytestmark = pytest.mark.real

NO_GEMM = {"MIOPEN_DEBUG_CONV_GEMM": "0"}
GEMM_ON = {"MIOPEN_DEBUG_CONV_GEMM": None}
NO_ASSEMBLY = {"MIOPEN_DEBUG_GCN_ASM_KERNELS": "0"}
DEPRECATED = "MIOPEN_DEBUG_ENABLE_DEPRECATED_SOLVERS"
STALE = {
    "HSA_OVERRIDE_GFX_VERSION": "10.3.0",
    "HSA_OVERRIDE_GFX_VERSION_2": "10.3.0",
    "MIOPEN_FIND_ENFORCE": "3",
}


def results(search):
    return {one["name"]: one["status"] for one in search["profiles"]}


def test_the_fastest_that_can_train_is_saved_and_used(bench, make_machine, home):
    bench.root = make_machine("raphael", "rx5600xt")
    bench.inject(
        dict(op="conv2d", do="wrong", above=42, miopen=True, when=GEMM_ON, unless=NO_ASSEMBLY),
        dict(op="conv2d", do="abort", when=NO_GEMM | {"MIOPEN_DEBUG_CONV_WINOGRAD": "0"}),
        dict(op="batch_norm", do="nan", training=True, when=NO_GEMM),  # fast, but cannot train
        dict(op="conv_transpose2d", do="slow", seconds=0.1, when=NO_ASSEMBLY),
        dict(op="conv_transpose2d", do="slow", seconds=0.8, miopen=False),
        gpus=[dict(name="iGPU"), dict(name="card")],
    )
    search = bench.json("fallback", env=STALE, code=0)
    assert results(search) == {
        "default": "wrong",
        "no-gemm": "wrong",
        "no-assembly": "pass",
        "gemm-only": "wrong",
        "opencl-direct": "crash",
        "naive": "crash",
        "no-miopen": "pass",
    }
    assert search["saved"]["setup"]["name"] == "no-assembly"
    opened = bench.recorded("open")
    assert [one["miopen"] for one in opened] == [True] * 6 + [False]
    assert {one["gpu"] for one in opened} == {"card"}
    assert not any(name in one["env"] for one in opened for name in STALE)
    for cache in (setups.MIOPEN_DB, setups.MIOPEN_CACHE):
        assert len({one["env"][cache] for one in opened}) == 7

    program = "import json, os, sys; print(json.dumps([sys.executable, dict(os.environ)]))"
    other = STALE | {"VIRTUAL_ENV": "/other"}
    # In the checkout, `run` would warn that its venv is not used.
    done = bench.run("run", "--", "python", "-c", program, env=other, cwd=home)
    python, env = json.loads(done.stdout)
    assert (python, done.stderr) == (str(bench.python), "")
    assert env.items() >= (NO_ASSEMBLY | {"ROCR_VISIBLE_DEVICES": "1"}).items()
    assert not STALE.keys() & env.keys()

    posing.set_version(bench.python, "6.4", "2.14.0")
    assert "PyTorch has changed" in bench.run("env").stderr
    again = bench.run("run", "--", sys.executable, "-m", "rdna1fix", "smoke")
    assert again.returncode == 0 and "proven again" in again.stderr
    assert bench.run("env", cwd=home).stderr == ""


def test_it_resumes_past_a_freeze_and_ends_without_miopen(bench):
    bench.inject(
        dict(op="conv2d", do="raise", miopen=True),
        dict(op="conv2d", do="spin", when=NO_GEMM | {"MIOPEN_DEBUG_CONV_WINOGRAD": None}),
    )
    supervisor = bench.start_until_spinning("fallback")
    supervisor.kill()
    supervisor.wait()
    bench.boot = 2
    done = bench.run("fallback")
    assert done.returncode == 0 and done.stdout.startswith("Saved the profile no-miopen")
    assert "the machine went down in conv2d-32" in done.stdout and "earlier run" in done.stdout
    assert len(bench.recorded("open")) == 7  # no profile ran twice

    program = "import importlib.util as u; u.find_spec('torch'); import torch.nn; exit(7 + torch.backends.cudnn.enabled)"  # noqa: E501
    assert bench.run("run", "--", "python", "-c", program).returncode == 7


def test_it_stops_when_the_card_no_longer_answers_and_goes_on_after_a_reboot(bench):
    bench.inject(
        dict(op="conv2d", do="spin", leaves="wedged"), dict(op="relu", do="nan", after="wedged")
    )
    search = bench.json("fallback", "--timeout", "5", code=1)
    assert search["obstacle"]["id"] == "card-lost"
    assert list(results(search).values()) == ["hang", "wrong", *["skipped"] * 5]
    bench.boot = 2
    planned = bench.json("fallback", "--dry-run", code=0)["profiles"]
    assert [one["recalled"] for one in planned] == [True] + [False] * 6


@pytest.mark.parametrize("said", ["invalid device function", "device kernel image is invalid"])
def test_it_stops_early_when_the_first_kernel_has_no_code(bench, said):
    bench.inject(dict(op="relu", do="raise", say=f"HIP error: {said}"))
    done = bench.run("fallback")
    told = " ".join(done.stdout.split())
    assert done.returncode == 1 and "has no code for the card" in told and "rdna1fix fix" in told
    assert len(bench.recorded("open")) == 1
    assert bench.run("env").returncode == 3


def test_it_does_not_start_when_the_files_show_no_code(bench, tmp_path):
    search = bench.json("fallback", "--python", stacks.make_venv(tmp_path / "official"), code=3)
    assert search["obstacle"]["message"].startswith("This PyTorch has no code for gfx1010")


@pytest.mark.parametrize(("rocm", "known"), [("5.2", False), ("5.7", True)])
def test_a_dry_run_lists_what_this_miopen_understands(bench, home, rocm, known):
    posing.set_version(bench.python, rocm)
    done = bench.run("fallback", "--dry-run", env=STALE)
    assert done.returncode == 0 and "7. no-miopen" in done.stdout
    assert (DEPRECATED in done.stdout) is known
    assert not bench.recorded("open") and not list(home.iterdir())


def test_a_dry_run_without_a_card_lists_all_and_exits_as_the_search_would(bench, make_machine):
    bench.root = make_machine("rx6600xt")
    done = bench.run("fallback", "--dry-run")
    assert done.returncode == 3 and "7. no-miopen" in done.stdout and "no RDNA1" in done.stdout


@pytest.mark.parametrize("own", ["seen = 1", "import torch; seen = 1"])
def test_the_hook_keeps_the_users_own_sitecustomize(tmp_path, user_env, own):
    made_up = "from types import SimpleNamespace as S\nbackends = S(cudnn=S(enabled=True))"
    stacks.write(tmp_path / "mine", {"sitecustomize.py": own, "torch/__init__.py": made_up})
    setups.Setup("", miopen=False).write_hook(user_env)
    env = setups.Setup("", miopen=False).environment(user_env | {"PYTHONPATH": f"{tmp_path}/mine"})
    program = "import sitecustomize, torch; print(sitecustomize.seen, torch.backends.cudnn.enabled)"
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 False\n", "")
    assert Path(setups.Setup("").environment(env)["PYTHONPATH"]) == tmp_path / "mine"
