"""What `check` finds, and what it leaves as it was."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rdna1fix.smoke.marks import process_name
from tests.check.conftest import bad
from tests.lab import posing, stacks
from tests.lab.parts import need_root
from tests.smoke.conftest import wait_for

pytestmark = pytest.mark.real

ZOO = ["zoo.py", "cpu", "float32"]
WARNING = "rdna1fix: Your program really runs, so it may write its files."
GELU_BEGAN = re.compile(rb'(?s)aten.gelu.*"begin"')
TANH = "aten.tanh percent float32"


def test_a_healthy_run_passes_and_keeps_its_results_and_random_numbers(project):
    alone = subprocess.check_output(
        [sys.executable, *ZOO], cwd=project.folder, env={"OMP_NUM_THREADS": "1"}, text=True
    )
    report = project.check(ZOO, code=0)
    assert alone in report["said"]
    passed = {call["name"] for call in report["operators"] if call["status"] == "pass"}
    assert {
        "aten.convolution_backward",
        "aten.mkldnn_rnn_layer_backward",
        "aten.add_.Tensor",
    } <= passed
    assert all(call["where"].startswith("zoo.py:") for call in report["operators"])


@pytest.mark.parametrize(
    ("fault", "status", "line"),
    [
        ("aten.native_batch_norm_backward percent float32", "wrong", "loss.backward()"),
        ("aten._softmax percent float16", "wrong", "torch.softmax"),
        ("aten.upsample_bilinear2d one float32", "wrong", "F.interpolate"),
        ("aten.native_layer_norm nan float32", "wrong", "self.layer("),
        ("aten.cumsum raise float32", "error", "cumsum"),
        ("aten.gelu_backward abort float32", "crash", "loss.backward()"),
        ("aten.hardswish hang float32", "hang", "F.hardswish"),
    ],
)
def test_it_names_the_operator_and_no_other(project, fault, status, line):
    name, _, dtype = fault.split()
    report = project.check(["zoo.py", "cpu", dtype], "--timeout=4", plant=fault, code=1)
    assert bad(report) == {name: status}
    call = next(call for call in report["operators"] if call["status"] == status)
    source = (project.folder / "zoo.py").read_text().splitlines()
    assert line in source[int(call["where"].removeprefix("zoo.py:")) - 1]
    assert call["dtype"] == dtype and call["shapes"]


def test_threads_children_inference_mode_and_input(project):
    program = project.write(
        """
        import subprocess, sys, threading

        def first():
            import torch, plant
            plant.plant()
            torch.ones(3).tanh()

        thread = threading.Thread(target=first); thread.start(); thread.join()
        import torch
        with torch.inference_mode():
            torch.nn.functional.linear(torch.ones(2, 3), torch.ones(4, 3))
        thread = threading.Thread(target=lambda: torch.ones(3).sin()); thread.start(); thread.join()
        import _thread
        done = threading.Event()
        _thread.start_new_thread(lambda: (torch.ones(3).tan(), done.set()), ()); done.wait()
        child = "import torch, plant; plant.plant(); torch.ones(3).cos()"
        subprocess.run([sys.executable, "-c", child])
        cut = lambda rows: torch.ones(3).exp()
        list(torch.utils.data.DataLoader(range(2), num_workers=1, collate_fn=cut))
        print("read", input())
        """,
        start="",
    )
    names = ("aten.tanh", "aten.mm", "aten.sin", "aten.tan", "aten.cos", "aten.exp")
    report = project.check(
        program, plant=";".join(f"{name} one float32" for name in names), code=1, input="this\n"
    )
    assert bad(report) == dict.fromkeys(names, "wrong") and "read this" in report["said"]


@pytest.mark.parametrize(
    "then, lines",
    [
        (
            "time.sleep(0.4); print(' done')",
            ["step done", "rdna1fix: aten.tanh is wrong at p.py:7"],
        ),
        (
            "time.sleep(4); print('late')",
            ["step", "rdna1fix: aten.tanh is wrong at p.py:7", "late"],
        ),
        ("time.sleep(0.4)", ["step", "rdna1fix: aten.tanh is wrong at p.py:7"]),
    ],
)
def test_news_stands_on_a_line_of_its_own(project, then, lines):
    program = project.write(
        f"""
        import time; torch.ones(3).sin()
        print("step", end=""); time.sleep(0.4)
        torch.ones(3).tanh()
        {then}
        """
    )
    said = project.check(program, plant=TANH, code=1)["said"].splitlines()
    assert [line for line in said if "calls so far" not in line] == [WARNING, *lines]


def test_a_call_that_proves_nothing_is_tried_again(project):
    program = project.write(
        """
        for value in (0.0, float("nan"), 0.0, 1.0):
            torch.full((3,), value).tanh()
        F.conv2d(torch.zeros(1, 1, 3, 3), torch.ones(1, 1, 3, 3))
        """
    )
    report = project.check(program, plant=TANH, code=1)
    assert bad(report) == {"aten.tanh": "wrong"}
    assert report["verdict"].startswith("MIOpen's") and "aten.convolution." in report["verdict"]


def test_a_crash_in_a_later_call_is_blamed_on_its_operator(project):
    program = project.write(
        """
        import os, plant
        torch.ones(3).tanh()
        os.environ["PLANT"] = "aten.tanh abort float32"
        plant.plant()
        torch.ones(3).tanh()
        """
    )
    assert bad(project.check(program, code=1)) == {"aten.tanh": "crash"}


@pytest.mark.parametrize(
    ("body", "code", "says"),
    [
        ("print(1)", 3, "never used the card"),
        ("torch.ones(2, 3) @ torch.ones(2, 3)", 1, "exited with code 1"),
        ("torch.ones(2, 2) @ torch.ones(2, 2).double()", 1, "exited with code 1"),
        ("torch.ones(2).sin(); import os; os.abort()", 1, "SIGABRT"),
        ("torch.ones(1).expand(1 << 28).sum(); torch.ones(2).sin()", 0, "is right"),
    ],
)
def test_no_operator_is_blamed_for_the_programs_own_doing(project, body, code, says):
    report = project.check(project.write(body), code=code)
    assert not bad(report) and says in report["verdict"] and report["passed"] == (code == 0)
    assert ("too large" in json.dumps(report)) == (code == 0)


SERVER = "import time\ntorch.ones(3).tanh()\nopen('up', 'w')\nwhile 1: time.sleep(0.1)"


@pytest.mark.parametrize("how", ["time", "ctrl-c"])
def test_a_server_is_stopped_and_still_reported(project, user_env, how):
    argv = [
        sys.executable,
        "-m",
        "rdna1fix",
        "check",
        "--json",
        "--device=cpu",
    ]
    if how == "time":
        argv.append("--for=15")
    argv += [sys.executable, *project.write(SERVER)]
    with subprocess.Popen(argv, cwd=project.folder, env=user_env, stdout=subprocess.PIPE) as check:
        if how == "ctrl-c":
            wait_for((project.folder / "up").exists)
            check.send_signal(signal.SIGINT)
        report = json.load(check.stdout)
    assert (check.returncode, report["program"]["stopped"], report["passed"]) == (0, how, True)


def test_a_freeze_is_explained_after_the_reboot_and_then_repaired(project, user_env, tmp_path):
    need_root()
    fault, program = (
        "aten.gelu hang float32",
        project.write("import os\nopen('pid', 'w').write(str(os.getpid()))\nF.gelu(torch.ones(3))"),
    )
    argv = [
        *posing.in_boot(tmp_path, 1),
        sys.executable,
        "-m",
        "rdna1fix",
        "check",
        "--device=cpu",
        sys.executable,
        *program,
    ]
    with subprocess.Popen(argv, cwd=project.folder, env=user_env | {"PLANT": fault}) as check:
        journals = Path(user_env["HOME"], ".local/state/rdna1fix/check")
        wait_for(
            lambda: any(GELU_BEGAN.search(path.read_bytes()) for path in journals.rglob("*.jsonl"))
        )
        check.kill()
    wait_for(lambda: not process_name(int((project.folder / "pid").read_text())))

    later = dict(plant=fault, prefix=posing.in_boot(tmp_path, 2))
    report = project.check(program, code=1, **later)
    assert bad(report) == {"aten.gelu": "hang"} and report["program"] is None
    assert project.check(program, "--repair", "--yes", code=0, **later)["detours"]


def test_the_script_reproduces_it_without_the_owners_data(project):
    program = project.write("F.gelu(torch.full((4, 6), 0.1234567).t(), approximate='tanh')")
    fault = "aten.gelu percent float32"
    script = Path(project.check(program, plant=fault, code=1)["scripts"]["aten.gelu"])
    assert "1234" not in script.read_text()
    run = [
        sys.executable,
        "-c",
        f"import plant, runpy; plant.plant(); runpy.run_path({str(script)!r})",
    ]
    codes = [
        subprocess.run(run, cwd=project.folder, env={"PLANT": one}).returncode
        for one in (fault, "")
    ]
    assert codes == [1, 0]


def test_an_old_pytorch_is_refused(cli, tmp_path):
    done = cli("check", "--", stacks.make_venv(tmp_path / "old", "2.0.1+rocm5.4.2"), "-V")
    assert (done.returncode, "needs PyTorch 2.1" in done.stderr) == (3, True)
