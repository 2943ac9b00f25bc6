"""A linked Python can start at every moment of a change, and the overlay's rules."""

import errno
import itertools
import os
import shutil
import subprocess

import pytest

from rdna1fix.fix import journal, restore
from rdna1fix.fix.edits import with_block
from rdna1fix.fix.linking import Linker
from rdna1fix.fix.removal import plan_for_project
from rdna1fix.fix.stored import fixed_projects
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.links import link_in
from rdna1fix.profiles.links import why_no_link
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import load_profile, store
from tests.fix.owner import files_of
from tests.lab import stacks


class Quiet:
    yes = True

    def note(self, message):
        pass


def link(python, env, project="", variables=None):
    linker = Linker(env, Quiet(), True)
    try:
        profile = linker.settle(Profile(Setup(str(python), variables or {}), project=project))
        store(profile, env)
        linker.confirm(profile)
    finally:
        linker.withdraw()


def assert_starts(python, **env):
    done = subprocess.run([python, "-B", "-c", "print(1)"], env=env, capture_output=True, text=True)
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
    restore.restore_all(False, user_env)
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


def linked_project(folder, env, python=None, **variables):
    python = python or stacks.make_venv(folder / "venv")
    link(python, env, str(folder), variables)
    return python


def test_a_failed_route_leaves_the_link_of_a_project_that_had_this_name(tmp_path, user_env):
    linked_project(tmp_path / "p", user_env)
    (tmp_path / "p").rename(tmp_path / "old")
    assert_starts(tmp_path / "old/venv/bin/python")
    theirs, linker = files_of(tmp_path / "old"), Linker(user_env, Quiet(), True)
    assert linker.add(Profile(Setup(str(stacks.make_venv(tmp_path / "p/venv")))))
    linker.withdraw()
    assert files_of(tmp_path / "old") == theirs
    assert load_profile(user_env, str(tmp_path / "old")).project == str(tmp_path / "old")


def test_a_project_stays_where_it_is_if_only_its_venv_moves(tmp_path, user_env):
    linked_project(tmp_path / "p", user_env)
    (tmp_path / "p/venv").rename(tmp_path / "venv")
    assert_starts(python := tmp_path / "venv/bin/python")
    profile = load_profile(user_env, str(tmp_path / "p"))
    assert (profile.project, profile.setup.python) == (str(tmp_path / "p"), str(python))


def test_undoing_a_project_removes_the_links_of_its_earlier_venvs(tmp_path, user_env):
    for name in ("v1", "v2"):
        linked_project(tmp_path / "p", user_env, stacks.make_venv(tmp_path / "p" / name))
    restore.restore_all(False, user_env, plan_for_project(str(tmp_path / "p"), user_env).chooses)
    assert list(tmp_path.glob("p/*/lib/*/*/*.pth")) == []


def test_a_link_keeps_the_miopen_settings_of_each_project(tmp_path, user_env):
    python = linked_project(tmp_path / "a", user_env, MIOPEN_DEBUG_CONV_GEMM="0")
    linked_project(tmp_path / "b", user_env, python)
    assert link_in([str(stacks.site_packages(python))]).variables["MIOPEN_DEBUG_CONV_GEMM"] == "0"


@pytest.mark.parametrize("gone", ["hook", "links"])
def test_a_link_that_applies_nothing_counts_as_lost(gone, tmp_path, user_env, home):
    linked_project(tmp_path / "p", user_env)
    assert fixed_projects(user_env)[0][0].link == "yes"
    shutil.rmtree(home / ".local/share/rdna1fix" / gone)
    assert fixed_projects(user_env)[0][0].link == "lost"


def test_the_last_releases_hook_on_pythonpath_does_not_disturb_a_link(tmp_path, user_env, home):
    old = stacks.write(
        home / ".local/share/rdna1fix/no-miopen", {"rdna1fix_inside/__init__.py": ""}
    )
    assert_starts(linked_project(tmp_path / "p", user_env), PYTHONPATH=str(old))


def test_a_purge_stops_at_an_edit_that_cannot_be_undone(cli, tmp_path, user_env, home):
    linked_project(tmp_path / "p", user_env)
    journal.apply_edit(with_block(path := tmp_path / "p/webui-user.sh", ["a=1"]), user_env)
    path.write_text(path.read_text().rpartition("# End")[0])
    done = cli("rollback", "--purge", "--yes")
    assert done.returncode == 3 and "end mark" in " ".join(done.stderr.split())
    assert (home / ".local/share/rdna1fix/hook").exists()
