"""What is no verdict on a route or a card, what is never shown, and what root never leaves."""

import json
import os
import signal
import socket

import pytest

from rdna1fix import storage
from rdna1fix.fix.journal import one_at_a_time
from tests.fix import index
from tests.fix.test_endings import BASHRC, story
from tests.lab import stacks
from tests.smoke.conftest import bench  # noqa: F401

pytestmark = pytest.mark.real

NOBODY = 65534


def all_written(home):
    files = (p for p in home.rglob("*") if p.is_file() and "torch" not in p.parts)
    return b"".join(path.read_bytes() for path in files).decode(errors="replace")


@pytest.fixture
def dead_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_no_network_stops_the_walk_and_it_resumes_there(fix, wheels, home, dead_port):
    address = f"http://anna:hunter2@127.0.0.1:{dead_port}/simple"
    quick = {"PIP_RETRIES": "0"}
    done = fix("--yes", "--json", "--index-url", address, env=quick)
    assert story(done) == (3, "stopped", [])
    assert "Connection refused" in done.stdout
    planned = fix("--dry-run", "--index-url", address)
    assert "127.0.0.1" in planned.stdout
    assert "hunter2" not in done.stdout + done.stderr + planned.stdout + all_written(home)

    index.add_native(wheels[0])
    assert story(fix("--yes", "--json")) == (0, "fixed", [("native-build-venv", "passed")])


def test_a_full_disk_stops_the_walk(fix, wheels, home):
    index.add_native(wheels[0])
    (home / ".bashrc").write_text(BASHRC)
    (data := home / ".local/share").mkdir(parents=True)
    script = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    done = fix("--yes", "--json", boot=["unshare", "--mount", "sh", "-c", script, data])
    assert story(done) == (1, "stopped", [])  # 1, for it has disabled the override
    assert "free" in json.loads(done.stdout)["stopped_by"]["message"]


def test_an_index_without_the_wheels_does_not_lead_to_the_unproven_patch(fix):
    code, ending, attempts = story(fix("--yes", "--json"))
    assert (code, ending) == (3, "stopped")
    assert {outcome for _, outcome in attempts} == {"unavailable"}


def test_nor_does_the_lack_of_a_python_for_them(fix, tmp_path):
    none_fits = "from rdna1fix.fix import builds; builds.find_maker = lambda *_: None"
    site = stacks.write(tmp_path / "site", {"sitecustomize.py": none_fits})
    code, ending, attempts = story(fix("--yes", "--json", env={"PYTHONPATH": str(site)}))
    assert (code, ending) == (3, "stopped")
    assert {outcome for _, outcome in attempts} == {"unavailable"}


def test_a_second_fix_is_refused_before_it_edits(fix, home, user_env):
    (home / ".bashrc").write_text(BASHRC)
    with one_at_a_time(storage.state_dir(user_env)):
        done = fix("--yes")
    assert (done.returncode, "Another" in done.stderr) == (3, True)
    assert (home / ".bashrc").read_text() == BASHRC


def kill_in_a_case(bench):  # noqa: F811
    bench.inject(dict(op="conv2d", do="spin"))
    bench.start_until_spinning("smoke", "--yes").kill()
    os.kill(bench.recorded("spin")[0]["pid"], signal.SIGKILL)
    bench.inject()
    bench.boot = 2


@pytest.mark.parametrize(
    ("journal", "answer", "froze"),
    [
        ("Reached target System Reboot.\nJournal stopped", "", False),
        ("Reached target Shutdown.\nReached target Exit the Session.\n", "", False),
        ("Started a session.", "", True),
        ("Reached target Exit the Session.\nStopped User Manager for UID 120.", "", True),
        ("Switching root.\nJournal stopped\nJournal started", "", True),
        ("", "n\n", False),
        ("", "y\n", True),
    ],
)
def test_a_killed_test_is_a_freeze_only_by_the_journal_or_the_owner(
    bench,  # noqa: F811
    tmp_path,
    journal,
    answer,
    froze,
):
    kill_in_a_case(bench)
    stacks.write(tmp_path / "bin", {"journalctl": f"#!/bin/sh\nprintf '{journal}'\n"})
    (tmp_path / "bin/journalctl").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    done = bench.run("smoke", "--need=inference", env=env, input=answer)
    assert done.returncode == (3 if froze else 0), done.stderr
    assert ("Did the machine freeze" in done.stderr) == (not journal)


def test_a_card_lost_in_a_case_that_is_not_needed_fails_the_test(bench):  # noqa: F811
    kills = dict(op="matmul", do="abort", dtype="float16", leaves="dead")
    bench.inject(
        kills, dict(op="ones", do="abort", after="dead"), dict(op="to", do="abort", after="dead")
    )
    report = bench.json("smoke", "--need=inference", "--yes", code=1)
    assert report["card_lost"]


def test_root_leaves_nothing_of_its_own_in_a_users_home(bench, home):  # noqa: F811
    os.chown(home, NOBODY, NOBODY)
    bench.run("smoke", "--need=inference", "--yes", env={"SUDO_USER": "nobody"})
    made = list(home.rglob("*"))
    assert made
    assert [path for path in made if path.lstat().st_uid == 0] == []
