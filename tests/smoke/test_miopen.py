"""The fallback's profiles and our log rules against Debian's real HIP, rocBLAS and MIOpen.

They run over the KFD double: kernels are chosen, built and launched, and compute nothing.
"""

import json
import re
import subprocess

import pytest

from rdna1fix.smoke.miopen_settings import MIOPEN_SETTINGS
from tests.lab import kernels, kfd_queue, rocm
from tests.smoke.conftest import statuses

pytestmark = pytest.mark.once

PROFILES = {candidate.name: candidate for candidate in MIOPEN_SETTINGS if candidate.enabled}
GEMM_ONLY = dict(PROFILES["gemm-only"].variables)
FAMILIES = {"Winograd": "Winograd", "Naive": "naive", "Gemm": "GEMM", "ConvOcl": "OpenCL direct"}
#: As docs/profiles.md has them.
LEFT = {
    "default": {"Winograd", "naive", "GEMM"},
    "no-gemm": {"Winograd", "naive"},
    "no-assembly": {"naive", "GEMM"},
    "gemm-only": {"GEMM"},
    "opencl-direct": {"OpenCL direct", "naive"},
    "naive": {"naive"},
}


@pytest.fixture
def machine(make_machine):
    return make_machine("rx5600xt", kernel="6.12.9")


def families(log):
    """The solvers that MIOpen found applicable, by family."""
    names = re.findall(r"\[FindSolutionImpl\] (\w+)(?: \(|$)", log, re.M)
    return {next((f for word, f in FAMILIES.items() if word in name), name) for name in names}


@pytest.mark.parametrize("direction", ["Forward", "BackwardData", "BackwardWeights"])
@pytest.mark.parametrize("suite", rocm.SUITES)
@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_is_accepted_and_leaves_the_solvers_that_we_say(name, suite, direction, machine):
    profile, release = PROFILES[name], rocm.release(suite)
    log = rocm.find_solvers(suite, machine, dict(profile.variables), direction).stderr
    assert "gfx1010" in log and "Invalid value for env" not in log
    assert families(log) == LEFT[name if profile.is_worth_trying(release) else "naive"]


@pytest.mark.parametrize("name", ["no-assembly", "gemm-only", "naive"])
def test_a_search_runs_to_its_end_under_the_kernels_size_check(name, machine, cli):
    """The others need the Winograd sources, which Debian's MIOpen lacks."""
    stock, _ = kfd_queue.stock_and_patched(kernels.installed("6.12").tree, machine)
    variables = {**PROFILES[name].variables, "KFD_DOUBLE_JUDGE": str(stock.library)}
    done = rocm.find_solvers("experimental", machine, variables | {"AMD_LOG_LEVEL": "1"})
    assert (done.returncode, done.stderr.count("Chosen Algorithm")) == (0, 3), done.stderr
    assert errors(cli, machine, done) == {}


def errors(cli, machine, done):
    report = cli("diagnose", "--root", machine, "--log", "-", "--json", input=done.stderr).stdout
    return {f["id"]: f for f in json.loads(report)["findings"] if f["severity"] == "error"}


FAILURES = [
    ("experimental", {}, "miopen-compile-failed"),  # for those Winograd sources
    ("sid", {}, "miopen-compile-failed"),
    ("sid", dict(PROFILES["opencl-direct"].variables), "miopen-compile-failed"),
    ("experimental", GEMM_ONLY | {"MIOPEN_DEBUG_CONV_GEMM": "0"}, "miopen-compile-failed"),
    ("experimental", {"MIOPEN_DEBUG_CONV_GEMM": "2"}, "miopen-env-invalid"),
    ("sid", {"MIOPEN_DEBUG_CONV_GEMM": "2"}, "miopen-env-invalid"),
    ("experimental", GEMM_ONLY | {"ROCBLAS_TENSILE_LIBPATH": "/mnt"}, "tensile-missing"),
    ("experimental", GEMM_ONLY | {"HSA_OVERRIDE_GFX_VERSION": "10.3.6"}, "tensile-missing"),
]


@pytest.mark.parametrize(("suite", "variables", "finding"), FAILURES)
def test_diagnose_knows_what_the_real_libraries_print(suite, variables, finding, machine, cli):
    done = rocm.find_solvers(suite, machine, variables | {"MIOPEN_LOG_LEVEL": "4"}, "Forward")
    assert done.returncode != 0
    assert list(errors(cli, machine, done)) == [finding], done.stderr


def test_missing_headers_are_not_blamed_on_rdna1(machine, cli):
    variables = {**PROFILES["naive"].variables, "HIDE": "/usr/include/c++"}
    done = rocm.find_solvers("sid", machine, variables, "Forward")
    advice = errors(cli, machine, done)["miopen-compile-failed"]["advice"]
    assert "libstdc++" in advice and "RDNA1" not in advice


def test_diagnose_knows_what_the_real_runtime_prints_when_its_queue_is_refused(machine, cli):
    """Debian's is from before the change, so the kernel is told of another card to disagree."""
    stock, _ = kfd_queue.stock_and_patched(kernels.installed("6.12").tree, machine)
    variables = {"KFD_DOUBLE_JUDGE": str(stock.library), "KFD_DOUBLE_UNITS": "40"}
    done = rocm.find_solvers("experimental", machine, GEMM_ONLY | variables, "Forward")
    assert done.returncode < 0
    assert list(errors(cli, machine, done)) == ["queue-size-mismatch"], done.stderr


def test_no_layer_passes_where_kernels_compute_nothing(machine):
    """Real rocBLAS and MIOpen report success here, so only the comparison can tell."""
    env = {"PATH": "/usr/sbin:/usr/bin", "HOME": str(machine), **GEMM_ONLY}
    argv = [*rocm.inside("experimental", machine), *rocm.RDNA1FIX, "smoke", "--rocm", "/usr"]
    done = subprocess.run([*argv, "--json"], env=env, capture_output=True, timeout=900)
    results = statuses(json.loads(done.stdout))
    assert [name for name in results if results[name] == "pass"] == ["startup", "queue"]
    assert {results[name] for name in ("matmul", "conv2d-44", "conv2d-backward")} == {"wrong"}
