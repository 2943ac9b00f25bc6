"""What follows a result of `--rocm`: the advice, the search and its profile."""

import json

import pytest

from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import store
from tests.lab import scripted_rocm

pytestmark = pytest.mark.real

#: As Debian's MIOpen 7.2.4 words them.
NO_SOURCE = "Failed to load kernel source: Conv_Winograd_v30_3_1_fp32_f3x2_stride1.s"
NO_ASSEMBLY = "Code object build failed. Source: MIOpenBatchNormFwdTrainSpatial.cl: inline asm"
WINOGRAD = {"conv2d-44": (NO_SOURCE, "MIOPEN_DEBUG_GCN_ASM_KERNELS")}
BATCHNORM = {"batchnorm-training": (NO_ASSEMBLY, "")}


@pytest.fixture
def rocm(tmp_path):
    scripted_rocm.write(tmp_path / "my rocm", "7.2.4")
    return tmp_path / "my rocm"


@pytest.fixture
def on_rocm(bench, rocm):
    def run(command, *more, code):
        done = bench.run(command, "--rocm", rocm, "--python", rocm / "python", *more)
        assert done.returncode == code, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    return run


def test_a_pass_says_that_it_is_about_those_libraries_only(on_rocm):
    assert "It says nothing of PyTorch" in on_rocm("smoke", code=0)


@pytest.mark.parametrize(
    ("faults", "layer", "step"),
    [
        ({"matmul": ("no luck", "")}, "rocBLAS", "audit"),
        ({"fill": ("no luck", "")} | WINOGRAD, "kernels", "diagnose"),
        (WINOGRAD, "MIOpen", "--need training"),
        (WINOGRAD | BATCHNORM, "MIOpen", "--need inference"),
        (BATCHNORM, "MIOpen", "Programs that do not train are not affected."),
    ],
)
def test_the_next_step_suits_the_lowest_layer_that_fails(faults, layer, step, on_rocm, rocm):
    scripted_rocm.set_faults(rocm, faults)
    said = on_rocm("smoke", code=1)
    assert f"The first layer that fails: {layer}." in said and step in said


def test_the_search_stops_at_batchnorm_and_then_finds_a_profile_for_inference(bench, on_rocm, rocm):
    scripted_rocm.set_faults(rocm, WINOGRAD | BATCHNORM)
    assert "No MIOpen setting fixes that" in on_rocm("fallback", code=1)
    on_rocm("fallback", "--need", "inference", code=0)
    saved = bench.json("env", code=0)
    assert saved["warnings"] == [] and "only the ROCm libraries" in json.dumps(saved)
    done = bench.run("run", "--", "printenv", "MIOPEN_DEBUG_GCN_ASM_KERNELS")
    assert (done.stdout, done.stderr) == ("0\n", "")

    (rocm / "lib/libMIOpen.so").write_text("upgraded")
    warning = " ".join(bench.run("run", "--", "true").stderr.split())
    assert "ROCm in" in warning and "--rocm" in warning


def test_the_search_asks_before_it_replaces_a_profile_for_pytorch(bench, on_rocm):
    store(
        Profile(Setup(str(bench.python)), "miopen-only", "training", "works", "2026-01-01"),
        bench.env,
    )
    before = bench.json("env", code=0)
    on_rocm("fallback", code=3)
    assert bench.json("env", code=0) == before
