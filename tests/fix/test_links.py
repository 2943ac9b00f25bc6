"""A linked Python can start at every moment of a change, and the overlay's rules."""

import errno
import itertools
import os
import subprocess

import pytest

from rdna1fix.fix import journal
from rdna1fix.fix.linking import Linker, why_no_link
from rdna1fix.probes import overlay
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import store
from tests.fix.owner import files_of
from tests.lab import stacks


class Quiet:
    yes = True

    def note(self, message):
        pass


def link(python, env):
    linker = Linker(env, Quiet(), True)
    try:
        store(profile := linker.settle(Profile(Setup(str(python)))), env)
        linker.confirm(profile)
    finally:
        linker.withdraw()


def assert_starts(python):
    done = subprocess.run([python, "-B", "-c", "print(1)"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_kill_at_any_moment_leaves_a_python_that_starts(tmp_path, user_env, monkeypatch):
    python, moments = stacks.make_venv(tmp_path / "venv"), []

    def after_a_start(change):
        def changing(*arguments, **options):
            assert_starts(python)
            moments.append(change)
            return change(*arguments, **options)

        return changing

    for name in ("replace", "unlink", "fsync"):
        monkeypatch.setattr(os, name, after_a_start(getattr(os, name)))
    link(python, user_env)
    journal.restore_all(False, user_env)
    assert len(moments) > 20


def test_a_full_disk_at_any_moment_leaves_the_environment_as_it_was(
    tmp_path, user_env, monkeypatch
):
    python, real = stacks.make_venv(tmp_path / "venv"), os.replace
    theirs = files_of(tmp_path / "venv")
    for room in itertools.count():
        left = iter(range(room))

        def replace(*arguments, left=left, **options):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace)
            try:
                link(python, user_env)
                break
            except OSError:
                assert_starts(python)
        assert files_of(tmp_path / "venv") == theirs
    assert room > 2 and files_of(tmp_path / "venv") != theirs


def test_a_system_python_and_condas_base_take_no_link(tmp_path, user_env):
    stacks.write(tmp_path, {"conda-meta/history": "", "condabin/conda": "", "bin/python": ""})
    for python in (str(tmp_path / "bin/python"), "/usr/bin/python3"):
        assert "a system Python or conda's base" in why_no_link(python, user_env)


@pytest.mark.parametrize(
    ("version", "condition", "fits"),
    [
        ("1.14.0", ">= 1.13.3", True),
        ("1.9", ">= 1.13", False),
        ("2.0.0rc1", "< 2", False),
        ("1.26.4", "< 2", True),
        ("1.13.1", "== 1.13.*", True),
        ("1.13", "!= 1.13.0", False),
    ],
)
def test_whose_version_comes_first(version, condition, fits):
    assert overlay.fits(version, *condition.split()) == fits


def test_any_text_survives_a_table(tmp_path):
    rows = [["set", "a\tb\n", "zoé \\ \udcff \x85"]]
    (tmp_path / "table").write_text(overlay.text_of("link", rows))
    assert overlay.read_rows("link", str(tmp_path / "table")) == rows
