"""The worker's checks, on the real PyTorch."""

import ast
import collections.abc
import os
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace

import pytest

from rdna1fix.profiles import hook
from rdna1fix.smoke import worker, workers, workloads
from tests.lab import posing

pytestmark = [pytest.mark.real, pytest.mark.filterwarnings("ignore:Failed to initialize NumPy")]

CASES = [case for case in workloads.CASES if case.name != "nms"]


@pytest.fixture(scope="module")
def torch():
    pytest.importorskip("torch")
    worker.load_torch()
    return worker.torch


def build(case, free=None):
    return case.build(workloads.Data(case.name, free))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_output_passes_and_one_element_slightly_off_does_not(torch, case):
    work = build(case)
    expected, allowed = worker.reference(work), worker.tolerance(work)
    arguments = ["cpu", *work.inputs] if work.is_copy else work.inputs
    results = worker.as_list(work.function(*arguments))
    assert len(results) == len(expected)
    for got, wanted in zip(results, expected, strict=True):
        assert worker.compare(got, wanted, allowed)[0] == ""
        off = got.clone().contiguous()
        middle = off.numel() // 2
        if off.is_floating_point():
            size = max(abs(off.view(-1)[middle].item()), wanted.square().mean().sqrt().item())
            off.view(-1)[middle] += size * (0.02 if work.half_stages else 0.001)
        else:
            off.view(-1)[middle] += 1
        assert worker.compare(off, wanted, allowed)[0].startswith(f"1 of {off.numel()} ")


@pytest.mark.parametrize("allowed", [0, 1e-3])
@pytest.mark.parametrize("value", ["nan", "inf"])
def test_nan_and_infinity_are_wrong_and_nan_even_if_the_reference_has_it(torch, value, allowed):
    got = torch.tensor([1.0, float(value)])
    assert worker.compare(got, torch.ones(2).double(), allowed)[0]
    assert worker.compare(got * float("nan"), got.double() * float("nan"), allowed)[0]


def test_a_wrong_shape_is_not_broadcast_away(torch):
    assert "shape" in worker.compare(torch.ones(1), torch.ones(3).double(), 1e-3)[0]


def test_a_fault_in_a_later_call_alone_is_caught(torch):
    calls = []

    def sometimes(x):
        calls.append(x.dtype)
        return x + (calls.count(torch.float32) == 3)

    assert worker.judge(workloads.Work(sometimes, [torch.ones(4)], 1), "cpu")["status"] == "wrong"


def test_inputs_are_seeded_and_sized_to_the_free_memory(torch):
    by_name = {case.name: case for case in CASES}
    roomy, tight = build(by_name["conv2d-224"], 6 << 30), build(by_name["conv2d-224"], 200 << 20)
    assert (len(roomy.inputs[0]), len(tight.inputs[0])) == (4, 1)
    assert torch.equal(roomy.inputs[0], build(by_name["conv2d-224"]).inputs[0])
    assert build(by_name["copy-large"], 200 << 20).inputs[0].nbytes > 8 << 20


IGPU = dict(index=0, name="AMD Radeon Graphics", gfx="gfx1036", pci_slot=None)
CARD = dict(index=1, name="AMD Radeon Graphics", gfx="gfx1010", pci_slot=None)
SPOOFED = dict(gfx="gfx1030")


@pytest.mark.parametrize(
    ("gpus", "override", "hints", "chosen"),
    [
        ([IGPU, CARD], False, {}, 1),
        ([IGPU, CARD], False, dict(expect=(0, 2)), 1),
        ([IGPU], False, dict(expect=(0, 1)), None),
        ([IGPU | SPOOFED, CARD | SPOOFED], True, dict(expect=(1, 2)), 1),
        ([IGPU | SPOOFED, CARD | SPOOFED], True, dict(expect=(0, 1)), None),
        ([IGPU | SPOOFED, CARD | SPOOFED], True, {}, None),
        ([IGPU | SPOOFED, CARD | SPOOFED | dict(name="AMD Radeon RX 5700 XT")], True, {}, 1),
        ([IGPU | dict(gfx="gfx1010"), CARD | dict(pci_slot="s")], True, dict(slot="s"), 1),
        ([IGPU | SPOOFED | dict(pci_slot="t")], True, dict(slot="s", expect=(0, 1)), None),
    ],
)
def test_the_rdna1_card_is_chosen(monkeypatch, gpus, override, hints, chosen):
    cuda = SimpleNamespace(is_available=lambda: True, device_count=lambda: len(gpus))
    monkeypatch.setattr(worker, "torch", SimpleNamespace(cuda=cuda, version=Namespace(hip="6.4")))
    monkeypatch.setattr(worker, "identify", gpus.__getitem__)
    monkeypatch.setattr(os, "environ", {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"} if override else {})
    options = Namespace(**dict(device="auto", slot=None, expect=None) | hints)
    if chosen is None:
        with pytest.raises(worker.CannotRun, match="no-rdna1"):
            worker.choose_gpu(options)
    else:
        assert worker.choose_gpu(options)["index"] == chosen


@pytest.mark.parametrize("path", [*workers.ROCM.files, Path(hook.__file__)], ids=lambda p: p.name)
def test_what_the_users_python_runs_is_python_38_and_stands_alone(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 8))
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING or __package__":
            node.body = []  # this branch is taken only where rdna1fix is installed
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    imported |= {a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names}
    if path in workers.ROCM.files:
        imported -= {file.stem for file in workers.ROCM.files}
    assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names
    assert not any(getattr(node, "attr", "") == "numpy" for node in ast.walk(tree))
    # Python 3.8 parses an alias such as `Numbers = Sequence[float]`, and then fails to run it.
    assignments = [node for node in tree.body if isinstance(node, ast.Assign)]
    parts = [part for node in assignments for part in ast.walk(node.value)]
    generics = {ast.unparse(part.value) for part in parts if isinstance(part, ast.Subscript)}
    assert not generics & {"list", "tuple", "dict", "set", *collections.abc.__all__}


@pytest.mark.parametrize(
    ("faults", "gpus", "code", "last"),
    [
        ([], [posing.RX5600XT], 0, "PASSED: training on AMD Radeon RX 5600 XT."),
        ([dict(op="matmul", do="wrong")], [posing.RX5600XT], 1, "FAILED: matmul"),
        ([dict(op="relu", do="spin")], [posing.RX5600XT], 1, "elementwise"),
        ([], [], 3, "CANNOT RUN: PyTorch 2.13.0+rocm6.4 sees no GPU."),
    ],
)
def test_a_copy_of_the_worker_runs_alone(tmp_path, faults, gpus, code, last):
    python = posing.posing_python(tmp_path / "venv", faults, gpus=gpus)
    copy = shutil.copy(worker.__file__, tmp_path)
    shutil.copy(workloads.__file__, tmp_path)
    timeout = "4" if last == "elementwise" else "60"
    done = subprocess.run(
        [python, copy, "--timeout", timeout],
        env={"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stdout.splitlines()[-1][: len(last)]) == (code, last)


@pytest.mark.once
def test_the_oldest_pytorch(cli, tmp_path):
    old = os.environ.get("RDNA1FIX_OLD_PYTHON") or pytest.skip(
        "set RDNA1FIX_OLD_PYTHON to a Python 3.8 that has torch 1.13.1"
    )
    done = cli("smoke", "--device", "cpu", "--python", old)
    assert done.returncode == 0, done.stdout
    assert "PyTorch 1.13.1" in done.stdout and "fp16 was not tested" in done.stdout
