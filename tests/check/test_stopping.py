"""How a checked program is stopped, and what is said of a call that was cut short."""

import contextlib
import json
import signal
import subprocess
import sys

import pytest

from rdna1fix.profiles.program import Program, run_program
from rdna1fix.smoke.marks import process_name
from tests.check.conftest import bad
from tests.check.test_watching import FAULTY
from tests.smoke.conftest import wait_for

pytestmark = pytest.mark.real

#: gelu's second call takes so many seconds. The file `up` has the process id once that has begun.
SLOW_GELU = """
import os, time
def wait(y, x):
    if second:
        open("up.new", "w").write(str(os.getpid())); os.rename("up.new", "up")
        time.sleep({seconds})
faulty("gelu", wait)
for second in (False, True):
    F.gelu(torch.ones(3))
time.sleep(999)
"""


@contextlib.contextmanager
def started(project, env, program, *options, launcher=()):
    """`check` in the background, from the moment that the program has made the file `up`."""
    argv = [sys.executable, "-m", "rdna1fix", "check", "--json", "--device=cpu", *options, "--"]
    pipes = dict(
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True
    )
    argv += [*launcher, sys.executable, *program]
    with subprocess.Popen(argv, cwd=project.folder, env=env, **pipes) as check:
        try:
            wait_for((project.folder / "up").exists)
            yield check
        finally:
            check.kill()


def ending(check):
    report = json.loads(check.communicate()[0])
    assert report["bugs"] == []
    return check.returncode, report


@pytest.mark.parametrize(
    ("seconds", "code", "faults"), [(999, 1, {"aten.gelu": "hang"}), (3, 0, {})]
)
def test_a_stop_waits_for_the_call_under_way(project, user_env, seconds, code, faults):
    program = project.write(SLOW_GELU.format(seconds=seconds), start=FAULTY)
    with started(project, user_env, program, "--timeout=6") as check:
        check.send_signal(signal.SIGINT)
        returned, report = ending(check)
    assert (returned, bad(report)) == (code, faults)


def test_the_end_of_its_time_waits_too(project):
    program = project.write("import time; time.sleep(1); F.gelu(torch.ones(3))")
    report = project.check(
        program, "--for=12", "--timeout=13", plant="aten.gelu hang float32", code=1
    )
    assert bad(report) == {"aten.gelu": "hang"}


def test_after_a_second_ctrl_c_the_run_is_no_pass(project, user_env):
    program = project.write(SLOW_GELU.format(seconds=999), start=FAULTY)
    with started(project, user_env, program) as check:
        check.send_signal(signal.SIGINT)
        assert any("waiting for aten.gelu" in line for line in check.stderr)
        check.send_signal(signal.SIGINT)
        returned, report = ending(check)
    assert (returned, report["passed"], bad(report)) == (3, False, {})
    assert "aten.gelu, so that call was not compared" in report["verdict"]


SAVING = """
import time
torch.ones(3).sin()
try:
    open("up", "w"); time.sleep(999)
except KeyboardInterrupt:
    time.sleep({seconds}); open("saved", "w")
"""


def test_a_program_gets_the_time_to_save_though_its_launcher_is_gone(project, user_env):
    launcher = [sys.executable, "-c", "import os, sys; os.spawnv(0, sys.argv[1], sys.argv[1:])"]
    program = project.write(SAVING.format(seconds=12))
    with started(project, user_env, program, launcher=launcher) as check:
        check.send_signal(signal.SIGINT)
        assert ending(check)[0] == 0
    assert (project.folder / "saved").exists()


def test_a_second_ctrl_c_ends_a_program_that_is_saving(project, user_env):
    with started(project, user_env, project.write(SAVING.format(seconds=999))) as check:
        check.send_signal(signal.SIGINT)
        assert any("waiting while your program ends" in line for line in check.stderr)
        check.send_signal(signal.SIGINT)
        returned, report = ending(check)
    assert (returned, report["program"]["killed"]) == (3, "ctrl-c")


def test_a_program_that_ignores_the_end_of_its_time_is_killed():
    deaf = Program(("sh", "-c", "trap '' INT; sleep 999"), "/", seconds=0.5, seconds_to_save=0.5)
    run = run_program(deaf, {"PATH": "/usr/bin:/bin"}, None)
    assert (run.stopped, run.killed, run.code) == ("time", "time", -signal.SIGTERM)


def test_the_program_does_not_outlive_a_kill_and_a_second_check_is_refused(project, user_env):
    program = project.write(SLOW_GELU.format(seconds=999), start=FAULTY)
    with started(project, user_env, program):
        second = project.cli("check", "--device=cpu", "--", sys.executable, "-V")
        assert second.returncode == 3 and "`check` or `fix` is using the card" in second.stderr
    wait_for(lambda: not process_name(int((project.folder / "up").read_text())), 10)


WORKER = """
import faulthandler, multiprocessing, os, signal, time
{before}
x = torch.ones(3).sin()
{after}
calls = []
faulty("gelu", lambda y, x: calls.append(1) or len(calls) == {at} and (open("up", "w"), {fault}))
worker = multiprocessing.get_context("fork").Process(target=lambda: (F.gelu(x), F.gelu(x)))
worker.start()
while not os.path.exists("up"):
    time.sleep(0.01)
{end}
worker.join()
"""


@pytest.mark.parametrize(
    ("parts", "code", "faults"),
    [
        (dict(fault="os.abort()"), 1, {"aten.gelu": "crash"}),
        (dict(fault="os.abort()", before="faulthandler.enable(open('log', 'w'))"), 1, {"aten.gelu": "crash"}),
        (dict(fault="os.abort()", after="faulthandler.enable()"), 1, {"aten.gelu": "crash"}),
        (dict(fault="time.sleep(99)", before="faulthandler.enable()", end="worker.terminate()"), 0, {}),
        (dict(fault="time.sleep(99)", end="time.sleep(3); worker.terminate()"), 3, {}),
        (dict(fault="time.sleep(99)", end="worker.terminate()", at=1), 3, {}),
        (dict(fault="time.sleep(99)", end="worker.kill()"), 3, {}),
        (dict(fault="time.sleep(99)", end="time.sleep(0.5); os._exit(0)"), 1, {"aten.gelu": "hang"}),
    ],
)  # fmt: skip
def test_a_worker_that_ends_in_a_call(project, parts, code, faults):
    program = WORKER.format(**dict(before="", after="", end="", at=2) | parts)
    report = project.check(project.write(program, start=FAULTY), "--timeout=5", code=code)
    assert bad(report) == faults
    assert faults or "aten.gelu" in " ".join(report["notes"] + report["doubts"])


def test_each_run_of_a_repair_gets_all_of_the_input(project):
    program = project.write(
        "import sys; print('read', sys.stdin.read().split()); torch.ones(3).tanh()"
    )
    options = dict(plant="aten.tanh one float32", code=0, input="y\none\ntwo\n")
    assert project.check(program, "--repair", **options)["said"].count("read ['one', 'two']") > 1
