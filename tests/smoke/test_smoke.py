"""`rdna1fix smoke`, with faults put into the real PyTorch."""

import importlib.metadata
import json
import signal
import sys

import pytest

from rdna1fix.smoke.marks import process_name
from tests.lab import posing, stacks
from tests.smoke.conftest import case_of, statuses, wait_for

pytestmark = pytest.mark.real

SPOOF = {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
SPIN_ABOVE_42 = dict(op="conv2d", do="spin", above=42)


def test_the_self_test_passes_and_says_what_it_is(cli):
    done = cli("smoke", "--device", "cpu", "--need", "fp16", "--python", sys.executable)
    assert done.returncode == 0, done.stdout
    assert done.stdout.startswith("Passed on the CPU. This is a self-test: no GPU was tested.")
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_a_build_without_a_gpu_never_passes(cli):
    done = cli("smoke", "--python", sys.executable, "--json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 3
    is_for_cpu = importlib.metadata.version("torch").endswith("+cpu")
    cause = "CPU-only" if is_for_cpu else "sees no GPU"
    assert cause in json.loads(done.stdout)["error"]["message"]


def test_missing_torch_says_what_to_do(cli, tmp_path):
    done = cli("smoke", "--python", stacks.make_venv(tmp_path / "empty", torch=None))
    assert done.returncode == 3
    assert "not installed" in done.stderr and "rdna1fix fix" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [("--python", "/bin/true"), ("--timeout", "nan"), ("--timeout", "0"), ("--device", "-1")],
)
def test_bad_arguments(cli, arguments):
    assert cli("smoke", *arguments).returncode == 2


def test_the_card_behind_an_igpu_passes_through_chatter(bench, make_machine):
    bench.root = make_machine("raphael", "rx5600xt")
    chatter = dict(op="conv2d", do="slow", seconds=0, say='{"status": "wrong"}\n' * 4000 + "\0")
    bench.inject(chatter, gpus=[dict(name="first"), dict(name="second")])
    report = bench.json("smoke", code=0)
    assert [entry["gpu"] for entry in bench.recorded("open")] == ["second"]
    assert report["summary"] == "fp32 inference works; training works; fp16 works"
    timed = case_of(report, "conv2d-224")
    assert timed["timing"]["first_ms"] > 0 < timed["cpu_timing"]["mean_ms"]
    assert not list(bench.marks.iterdir())


def test_each_fault_is_laid_at_its_own_case(bench):
    bench.inject(
        dict(op="conv_transpose2d", do="wrong"),
        dict(op="group_norm", do="nan"),
        dict(op="batch_norm", do="abort", training=True, say="Memory access fault by GPU node-1"),
        dict(op="nonzero", do="raise", say="HIP error: invalid device function"),
        dict(op="matmul", do="segfault", dtype="float16"),
    )
    report = bench.json("smoke", code=1)
    assert {name: status for name, status in statuses(report).items() if status != "pass"} == {
        "conv2d-transposed": "wrong",
        "batchnorm-training": "crash",
        "groupnorm": "wrong",
        "nonzero": "error",
        "nms": "skipped",
        "fp16-matmul": "crash",
        "fp16-groupnorm": "wrong",
    }
    assert case_of(report, "conv2d-transposed")["detail"].startswith("1 of ")
    assert case_of(report, "batchnorm-training")["last_words"][-1].startswith("Memory access")
    assert "SIGABRT" in case_of(report, "batchnorm-training")["detail"]
    assert "SIGSEGV" in case_of(report, "fp16-matmul")["detail"]


@pytest.mark.parametrize(("need", "code"), [("training", 0), ("fp16", 1)])
def test_need_decides(bench, need, code):
    bench.inject(dict(op="conv2d", do="wrong", dtype="float16"))
    report = bench.json("smoke", "--need", need, code=code)
    assert report["passed"] is (code == 0)
    assert report["summary"] == "fp32 inference works; training works; fp16 is wrong in Conv2d"


def test_a_hang_in_training_does_not_spoil_inference(bench):
    bench.inject(dict(op="batch_norm", do="spin", training=True))
    report = bench.json("smoke", "--need", "inference", "--timeout", "5", code=0)
    assert report["summary"] == "fp32 inference works; training hangs in BatchNorm; fp16 works"


def test_a_deaf_hang_above_42_pixels_is_killed_with_its_child_and_ends_the_test(bench):
    bench.inject(SPIN_ABOVE_42 | dict(do="deaf"))
    found = statuses(bench.json("smoke", "--timeout", "5", code=1))
    assert (found["conv2d-42"], found["conv2d-44"]) == ("pass", "hang")
    assert set(list(found.values())[list(found).index("conv2d-44") + 1 :]) == {"skipped"}
    assert len(bench.recorded("open")) == 1
    spinners = [entry["pid"] for entry in bench.recorded("spin")]
    assert len(spinners) == 2
    wait_for(lambda: not any(map(process_name, spinners)), 10)


def test_a_freeze_is_reported_and_not_repeated_unless_asked(bench):
    bench.inject(SPIN_ABOVE_42)
    supervisor = bench.start_until_spinning("smoke")
    assert "Another smoke test" in bench.run("smoke").stderr
    supervisor.kill()
    supervisor.wait()
    wait_for(lambda: not process_name(bench.recorded("spin")[0]["pid"]), 10)

    def findings():
        return {
            one["id"]: one for one in json.loads(bench.run("diagnose", "--json").stdout)["findings"]
        }

    assert "smoke-froze" not in findings()
    bench.boot = 2
    bench.inject()
    assert "conv2d-44" in findings()["smoke-froze"]["summary"]
    assert "conv2d-44" in bench.json("smoke", "--yes", code=3)["error"]["message"]
    assert len(bench.recorded("open")) == 1

    bench.inject(gpus=[])
    other = bench.run("smoke", env={"MIOPEN_DEBUG_CONV_GEMM": "0"})
    assert "went down in conv2d-44" in other.stderr and "sees no GPU" in " ".join(
        other.stderr.split()
    )
    bench.inject()
    assert bench.json("smoke", "--retry", code=0)["passed"]
    assert "smoke-froze" not in findings()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_worker_and_no_mark(bench, number):
    bench.inject(dict(op="relu", do="spin"))
    supervisor = bench.start_until_spinning("smoke")
    supervisor.send_signal(number)
    assert supervisor.wait(30) == 128 + number
    assert not process_name(bench.recorded("spin")[0]["pid"])
    assert not list(bench.marks.iterdir())


def test_a_likely_freeze_needs_consent(bench):
    bench.inject(dict(op="relu", do="abort"))
    for answer in ("", "n\n"):
        done = bench.run("smoke", env=SPOOF, input=answer)
        assert done.returncode == 3 and "isa-mismatch" in done.stderr
    assert not bench.recorded("open")
    assert statuses(bench.json("smoke", "--yes", env=SPOOF, code=1))["elementwise"] == "crash"
    posing.set_version(bench.python, "5.2", "1.13.1")  # on which owners report that it works
    assert statuses(bench.json("smoke", env=SPOOF, code=1))["elementwise"] == "crash"


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (dict(op="scaled_dot_product_attention", dtype="float16"), "fp16 attention is wrong"),
        (dict(op="layer_norm", dtype="float32"), "fp32 LayerNorm is wrong"),
        (dict(op="conv2d", above=600), "fp32 Conv2d at 640 pixels is wrong"),
    ],
)
def test_a_case_that_does_not_decide_makes_a_partial_pass(bench, fault, says):
    bench.inject(fault | {"do": "wrong"})
    report = bench.json("smoke", "--need=fp16", code=0)
    assert report["passed"] and says in report["summary"]
    assert [one["partly"] for one in report["capabilities"]].count(True) == 1
