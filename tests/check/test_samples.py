"""A seeded part of PyTorch's own test samples. `benchmarks.check` runs them all on a GPU."""

import json
import random
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

from benchmarks.planted_faults import plant_in_samples  # noqa: E402
from rdna1fix.check.inside import detours, operators  # noqa: E402
from tests.check.conftest import bad  # noqa: E402
from tests.lab.parts import REPO  # noqa: E402
from tests.lab.same_results import differences  # noqa: E402

pytestmark = pytest.mark.real

SAMPLES, PARTS = REPO / "tests/lab/torch_samples.py", 7
PART = random.Random(20).randrange(PARTS)


@pytest.fixture
def few(user_env):
    user_env.update(MOST_SAMPLES="4", PYTHONHASHSEED="0", OMP_NUM_THREADS="1")
    return user_env


@pytest.mark.parametrize(("dtype", "part"), [("float32", PART), ("float16", (PART + 1) % PARTS)])
def test_they_run_as_they_do_alone_and_none_is_blamed(project, few, tmp_path, dtype, part):
    program = [SAMPLES, "run", "cpu", dtype, str(part), str(PARTS)]
    subprocess.run([sys.executable, *program, tmp_path / "alone"], env=few, check=True)
    report = project.check([*program, tmp_path / "checked"], code=0)
    ran, failed, differed = differences([(tmp_path / "alone", tmp_path / "checked")])
    assert ran > 250 and (bad(report), failed, differed) == ({}, {}, [])
    assert not [call for call in report["operators"] if "CPU cannot" in call["detail"]]


def test_a_fault_in_each_of_their_operators_is_named(few, tmp_path):
    argv = [sys.executable, SAMPLES, "list", "cpu", "float32", str(PART), "25", tmp_path / "found"]
    subprocess.run(argv, env=few | {"PYTHONPATH": str(REPO)}, check=True)
    found = json.loads((tmp_path / "found").read_text())
    chosen = {name: found[name] for name in random.Random(20).sample(sorted(found), 20)}
    assert plant_in_samples(tmp_path, "cpu", chosen, 20) == []


def test_a_detour_gives_the_shapes_types_and_strides_of_its_operator(few):
    argv = [sys.executable, REPO / "tests/lab/detours_on_samples.py", str(PART), str(PARTS)]
    assert int(subprocess.check_output(argv, env=few)) > 1000


HALF = torch.arange(6).half()
REFUSED = {
    "aten.masked_fill.Scalar": lambda x: (x, x > 2, -1e9),
    "aten.add_.Tensor": lambda x: (x[1:], x[:-1]),
    "aten.index_put_": lambda x: (x, [torch.tensor([0])], torch.ones(1)),
    "aten.dot": lambda x: (x, x.float()),
}


@pytest.mark.parametrize("way", ["decomposition", "fp32", "float64"])
@pytest.mark.parametrize("name", REFUSED)
def test_a_detour_raises_what_its_operator_raises(name, way):
    operator = operators.by_label(name)
    if way in detours.choices(operator, {"self": HALF}, "cpu"):
        with pytest.raises(RuntimeError) as right:
            operator(*REFUSED[name](HALF.clone()))
        with pytest.raises(RuntimeError) as got:
            detours.detour_of(operator, way, "cpu")(*REFUSED[name](HALF.clone()))
        assert str(got.value) == str(right.value)
    else:
        assert way == "decomposition"


def test_a_detour_keeps_what_depends_on_the_type():
    x = torch.tensor([0.1, torch.inf]).half()
    for operator, args in (
        (torch.ops.aten.eq.Scalar, [0.1]),
        (torch.ops.aten.nan_to_num.default, []),
    ):
        assert torch.equal(detours.detour_of(operator, "fp32", "cpu")(x, *args), operator(x, *args))
