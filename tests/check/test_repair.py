"""Detours: finding them, and living with them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.check.conftest import bad
from tests.fix.conftest import owner, wheels  # noqa: F401
from tests.fix.owner import CONVOLVE
from tests.lab import posing, stacks

pytestmark = pytest.mark.real

ATTENTION = "aten._scaled_dot_product_flash_attention_for_cpu"


def loss(said):
    return float(said.rpartition("loss ")[2].split()[0])


@pytest.mark.parametrize(
    ("dtype", "faults"),
    [
        (
            "float32",
            {
                "aten.convolution raise float32 vendor": "vendor-off",
                "aten.mkldnn_rnn_layer percent float32": "vendor-off",
                f"{ATTENTION}_backward nan float32": "other-attention",
                "aten.gelu_backward one float32": "decomposition",
                "aten.avg_pool2d percent float32": "float64",
            },
        ),
        ("float16", {"aten.bmm percent float16": "fp32"}),
    ],
)
def test_each_gets_the_cheapest_detour_and_the_loss_is_back(project, dtype, faults):
    zoo, plant = ["zoo.py", "cpu", dtype], ";".join(faults)
    healthy = subprocess.check_output([sys.executable, *zoo], cwd=project.folder, text=True)
    report = project.check(zoo, "--repair", "--yes", plant=plant, code=0)
    assert {one["operator"]: one["by"] for one in report["detours"]} == {
        fault.split()[0]: by for fault, by in faults.items()
    }
    assert "again for each detour" in " ".join(report["said"].split())
    close = pytest.approx(loss(healthy), abs=1e-5 if dtype == "float32" else 4e-3)
    assert loss(project.cli("run", "--", "python", *zoo, plant=plant).stdout) == close

    script = f"{project.cli('env').stdout}\npython {' '.join(zoo)}"
    said = subprocess.check_output(
        ["sh", "-c", script], cwd=project.folder, env={"PLANT": plant}, text=True
    )
    assert loss(said) == close


def test_without_consent_it_does_not_start(project):
    done = project.cli(
        "check", "--repair", "--", sys.executable, *project.write("open('ran', 'w')"), input="n\n"
    )
    assert done.returncode == 3 and not (project.folder / "ran").exists()


def test_in_place_and_stale_detours(project, tmp_path):
    project.python = posing.posing_python(tmp_path / "venv")
    program = project.write("x = torch.ones(3); y = x.tanh_(); print('got', y is x, x[0].item())")
    plant = "aten.tanh_ percent float32"
    assert project.check(program, "--repair", "-y", plant=plant, code=0)["detours"]
    assert "got True 0.76159" in project.cli("run", "python", *program, plant=plant).stdout

    posing.set_version(project.python, "7.0")
    assert "detours are out of date" in project.cli("run", "true").stderr
    assert project.check(program, "--repair", "-y", code=0)["detours"] == []
    assert project.cli("run", "true").stderr == ""


def test_fix_takes_the_detour_route(owner):  # noqa: F811
    posing.posing_python(owner.project / "venv")
    plant = (Path(posing.__file__).with_name("plant.py")).read_text()
    stacks.write(
        owner.project,
        {"plant.py": plant, "p.py": f"import plant; plant.plant()\n{CONVOLVE}out.cos()"},
    )
    owner.env["PLANT"] = "aten.cos nan float32"
    owner.fixes("--json -- venv/bin/python p.py")
    attempts = json.loads(owner.stdout)["attempts"]
    assert [(one["route"], one["outcome"]) for one in attempts] == [
        ("native-build", "failed"),
        ("native-build", "unavailable"),
        ("detour", "passed"),
    ]
    assert "aten.cos is wrong at p.py:5" in attempts[0]["detail"]
    assert "nan" not in owner.types("rdna1fix run -- python -c 'import p; print(p.out.cos())'")
    assert "never used the card" in owner.fixes("-- venv/bin/python -V", code=3)


@pytest.mark.once
def test_the_oldest_pytorch(project):
    """No fault is planted: on the CPU, its own gelu_backward is wrong for a transposed gradient."""
    project.python = os.environ.get("RDNA1FIX_TORCH_21") or pytest.skip(
        "set RDNA1FIX_TORCH_21 to a Python with torch 2.1"
    )
    report = project.check(["zoo.py", "cpu", "float32"], "--repair", "--yes", code=0)
    assert bad(report, "repaired") == {"aten.gelu_backward": "wrong"}
    assert loss(report["said"]) == pytest.approx(1.2024, abs=1e-3)
