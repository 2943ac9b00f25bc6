"""What no fault in PyTorch can stage: resets, and a worker stuck in the driver."""

import os
import signal
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix import runner
from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.profiles.setups import Setup
from rdna1fix.smoke import marks, supervisor
from rdna1fix.smoke.plan import SmokeOptions, SmokePlan
from rdna1fix.smoke.worker_process import WorkerProcess
from tests.lab.parts import need_root

pytestmark = pytest.mark.slow

# It speaks the worker's part, and does in each case what the variable of that name says.
SCRIPTED = """#!/bin/sh
for token; do :; done
say() { printf '\\n%s%s\\n' "$token" "$1"; }
say '{"stage": "python"}'; say '{"stage": "torch"}'
say '{"status": "pass", "device": {"name": "made up", "torch": "2"}}'
while read -r case && [ -n "$case" ]; do
  echo "$case" >>"$LOG"
  eval "$(printenv "DO_$(echo "$case" | tr - _)")"
  say '{"status": "pass"}'
done
"""
BEGIN = "amdgpu 0000:03:00.0: amdgpu: GPU reset begin!"


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Gives a plan for that worker. `dmesg` prints the file that $KERNEL names."""
    for name, text in {
        "python": SCRIPTED,
        "dmesg": f"#!/bin/sh\ncat '{tmp_path}/kernel'\n",
    }.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "kernel").write_text("[    1.000000] amdgpu: from before the test\n")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    env = dict(PATH=os.environ["PATH"], LOG=f"{tmp_path}/log", KERNEL=f"{tmp_path}/kernel")

    def plan(timeout=20, **actions):
        setup = Setup(f"{tmp_path}/python", {f"DO_{case}": does for case, does in actions.items()})
        return SmokePlan(setup, env, SmokeOptions(device=0, timeout=timeout), tmp_path / "marks")

    plan.ran = lambda: (tmp_path / "log").read_text().split()
    return plan


def logs(stamp, message):
    return f"echo '[ {stamp}.000000] {message}' >>\"$KERNEL\""


def test_work_waits_for_a_reset_to_end_and_for_the_card_to_answer(scripted):
    noise = "; ".join([logs(3, "[drm] restoring")] * 60)
    ends = f'echo reset-over >>"$LOG"; {logs(4, "amdgpu: GPU reset(2) succeeded!")}'
    later = 'setsid sh -c "$DO_later" >/dev/null 2>&1 & sleep .3'
    crash = f"{logs(2, BEGIN)}; {noise}; {later}; kill -ABRT $$"
    report = supervisor.run_smoke(scripted(matmul=crash, later=f"sleep 1.5; {ends}"))
    assert report.failure.name == "matmul" and report.failure.kernel_messages[0] == BEGIN
    assert scripted.ran()[3:7] == ["matmul", "reset-over", "elementwise", "conv2d-32"]
    assert not report.card_lost


def test_a_failed_reset_ends_all_work(scripted):
    crash = f"{logs(2, BEGIN)}; {logs(3, 'amdgpu: GPU reset(2) failed')}; kill -ABRT $$"
    report = supervisor.run_smoke(scripted(matmul=crash))
    assert "reset" in report.card_lost and not report.passed
    assert scripted.ran()[-1] == "matmul"


def test_a_card_that_does_not_answer_gets_no_more_work(scripted):
    plan = scripted(
        timeout=2,
        batchnorm_training='touch "$LOG.dead"; sleep 99',
        elementwise='if [ -e "$LOG.dead" ]; then sleep 99; fi',
    )
    report = supervisor.run_smoke(plan)
    assert scripted.ran()[-2:] == ["batchnorm-training", "elementwise"]
    assert "does not answer" in report.card_lost
    assert report.summary.startswith("fp32 inference was tested only in part; training hangs")


def test_crash_after_crash_ends_the_test(scripted):
    cases = ("conv2d_32", "conv2d_42", "conv2d_44", "conv2d_64")
    supervisor.run_smoke(scripted(**dict.fromkeys(cases, "kill -SEGV $$")))
    assert scripted.ran()[-1] == "conv2d-44"


def test_endless_chatter_is_still_a_hang(scripted):
    report = supervisor.run_smoke(scripted(timeout=2, matmul="yes compiling"))
    assert report.failure.status == "hang" and "compiling" in report.failure.last_words


def test_a_stuck_worker_is_not_waited_for_and_bars_the_next_test(scripted, monkeypatch):
    stuck = []
    monkeypatch.setattr(marks, "_SECONDS_TO_DIE", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(runner, "stop", lambda process: stuck.append(process) or False)
        report = supervisor.run_smoke(scripted(timeout=2, matmul="sleep 99"))
    try:
        assert "stuck in the driver" in report.card_lost
        with pytest.raises(Refused, match="still stuck in the driver, in the case matmul"):
            supervisor.run_smoke(scripted())
    finally:
        os.killpg(stuck[0].pid, signal.SIGKILL)
        stuck[0].wait()
    assert supervisor.run_smoke(scripted()).passed


def test_the_mark_is_on_disk_before_its_case(scripted, tmp_path):
    supervisor.run_smoke(scripted(conv2d_44=f'cat "{tmp_path}"/marks/*.json >"{tmp_path}/seen"'))
    assert '"case": "conv2d-44"' in (tmp_path / "seen").read_text()


@pytest.mark.real
def test_another_account_can_read_the_worker(scripted):
    need_root()
    nobody = runner.Account(65534, 65534, ())
    plan = scripted()
    plan = replace(
        plan, setup=Setup("/usr/bin/python3"), options=replace(plan.options, account=nobody)
    )
    with pytest.raises(Refused, match="PyTorch is not installed"):
        supervisor.run_smoke(plan)


@given(st.lists(st.binary(max_size=60), max_size=4))
def test_no_chatter_is_taken_for_a_reply(chatter):
    script = 'printf "$0"; printf \'\\n%s{"status": "pass"}\\n\' "$2"'
    octal = "".join(f"\\{byte:03o}" for byte in b"\n".join(chatter))
    process = WorkerProcess(["/bin/sh", "-c", script, octal], {}, None)
    try:
        assert process.reply(20) == {"status": "pass"}
        assert process.reply(20) is None and process.exit_code == 0
    finally:
        process.kill()


@pytest.mark.parametrize(
    ("trouble", "says"),
    [
        ("kill -KILL $$", "out-of-memory"),
        ("echo 'HIP out of memory. Tried to allocate 2 GiB' >&2; exit 1", "out-of-memory"),
        ("echo 'MIOpen Error: No space left on device' >&2; exit 1", "the disk is full"),
    ],
)
def test_what_the_card_has_no_part_in_is_no_verdict(scripted, tmp_path, trouble, says):
    with pytest.raises(NoVerdict, match=says):
        supervisor.run_smoke(scripted(matmul=trouble))
    assert list((tmp_path / "marks").glob("*.json")) == []
    assert supervisor.run_smoke(scripted()).passed
