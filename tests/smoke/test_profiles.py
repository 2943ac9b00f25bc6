"""`rdna1fix env` and `rdna1fix run`, with real shells reading what they print."""

import codecs
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.errors import BadInput
from rdna1fix.profiles import store as profiles
from rdna1fix.profiles.changes import Changes, changes
from rdna1fix.profiles.saved import PROFILE
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.shells import env_text
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import prepare
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.supervisor import all_cases
from rdna1fix.smoke.workflow import save_profile
from tests.lab import stacks
from tests.lab.parts import need_program

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
AWKWARD = "a b'c\"d\\e$(touch x)`y`%h;é\n*"
PASSED = Report("training", tuple(replace(case, status="pass") for case in all_cases("training")))


@pytest.fixture
def save(tmp_path, user_env, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python = stacks.make_venv(tmp_path / "it's a vénv")

    def save(variables=None, report=PASSED, inherited=None, **options):
        setup = Setup(str(python), variables or {}, **options)
        plan = prepare(setup, user_env | (inherited or {}), SmokeOptions())
        return save_profile(plan, report, "miopen-only")

    save.python, save.path = python, profiles.profile_path(user_env)
    return save


def variables_after(shell, script, env):
    done = subprocess.run([shell, "-c", f"{script}\nenv -0"], env=env, capture_output=True)
    assert done.stderr == b""
    return dict(os.fsdecode(pair).split("=", 1) for pair in done.stdout.split(b"\0") if pair)


@pytest.mark.real
@pytest.mark.parametrize(("form", "shell"), [("bash", "bash"), ("bash", "sh"), ("fish", "fish")])
def test_a_shell_ends_up_as_run_does(cli, save, user_env, form, shell):
    save({"MIOPEN_X": AWKWARD}, miopen=False)
    before = {f"{OVERRIDE}_1": "10.3.0", OVERRIDE: "10.3.0", "PYTHONPATH": "/a:/b c"}
    script = cli("env", "--format", form, env=before).stdout
    if shell == "fish":
        script = f"set -Ux {OVERRIDE} 10.3.0\n{script}"
    after = variables_after(need_program(shell), script, user_env | before)
    by_run = json.loads(
        cli(
            "run", "python", "-c", "import json,os;print(json.dumps({**os.environ}))", env=before
        ).stdout
    )
    assert after.items() >= by_run.items()
    assert not any(name.startswith(OVERRIDE) for name in after)
    assert after["MIOPEN_X"] == AWKWARD and after["PYTHONPATH"].endswith("no-miopen:/a:/b c")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=30))
def test_any_value_stays_text_in_a_shell(value):
    script = env_text(Changes({"V": value}, (), {}), "bash")
    assert variables_after("/bin/sh", script, {"PATH": os.defpath})["V"] == value


def test_systemd_gets_unsets_and_escapes(cli, save):
    save({"MIOPEN_X": 'a "b"\\%h\n'})
    lines = cli("env", "--format", "systemd").stdout.splitlines()
    assert lines[:2] == ["[Service]", f"UnsetEnvironment={OVERRIDE}"]
    assert r'Environment="MIOPEN_X=a \"b\"\\%%h\x0a"' in lines


def test_docker_is_told_to_unset_and_does_not_inherit(cli, save, tmp_path):
    save({"MIOPEN_X": AWKWARD})
    docker = tmp_path / "docker"
    docker.write_text(f'#!/bin/sh\nprintf "%s\\0" "${{{OVERRIDE}-gone}}" "$@"')
    docker.chmod(0o755)
    script = cli("env", "--format", "docker").stdout
    env = {"PATH": f"{tmp_path}:{os.defpath}", OVERRIDE: "10.3.0"}
    said = subprocess.check_output(["sh", "-c", script, "sh", "IMAGE"], env=env, text=True)
    words = said.split("\0")
    assert words[:2] == ["gone", "run"]
    settings = [OVERRIDE, "AMDGCN_USE_BUFFER_OPS=0", f"MIOPEN_X={AWKWARD}"]
    assert words[-8:] == [*(word for one in settings for word in ("-e", one)), "IMAGE", ""]


def test_another_route_keeps_its_override_and_what_it_was_proven_with(cli, save):
    save({OVERRIDE: "10.3.0"}, inherited={"HSA_ENABLE_SDMA": "0", "SECRET": "x"})
    shown = json.loads(cli("env", "--json", env={f"{OVERRIDE}_1": "11.0.0"}).stdout)
    assert shown["set"].keys() == {OVERRIDE, "HSA_ENABLE_SDMA", "VIRTUAL_ENV"}
    assert shown["unset"] == [f"{OVERRIDE}_1"] and shown["warnings"] == []


@pytest.mark.parametrize("report", [Report("training", ()), replace(PASSED, self_test=True)])
def test_only_a_pass_on_a_gpu_can_be_saved(save, report):
    with pytest.raises(ValueError, match="passed on a GPU"):
        save(report=report)


def test_run_passes_on_arguments_exit_code_and_signals(cli, save, user_env):
    save()
    done = cli("run", "--", "sh", "-c", 'echo "$0"; exit 42', "--json")
    assert (done.returncode, done.stdout) == (42, "--json\n")
    argv = [sys.executable, "-m", "rdna1fix", "run", "--", "sh", "-c", "echo up; exec sleep 99"]
    with subprocess.Popen(argv, env=user_env, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("part", "word"), [("card", "The card"), ("kernel", "The kernel"), ("torch", "PyTorch")]
)
def test_both_warn_of_a_change(cli, save, part, word):
    profile = save()
    PROFILE.save(save.path, replace(profile, ground=replace(profile.ground, **{part: "another"})))
    for done in (cli("env"), cli("run", "true")):
        assert done.returncode == 0 and done.stderr.startswith(f"Warning: {word} has changed")
        assert "Warning" not in done.stdout


def test_a_deleted_venv_is_named(cli, save):
    save()
    save.python.unlink()
    done = cli("run", "--", "python", "-V")
    assert done.returncode == 3 and "is gone" in " ".join(done.stderr.split())


def test_reset_forgets_even_a_broken_profile(cli, save):
    save()
    save.path.write_text("{")
    assert cli("env").returncode == 2
    assert cli("fallback", "--reset", "--dry-run").returncode == 0 and save.path.exists()
    assert [cli("fallback", "--reset").returncode for _ in "12"] == [0, 0]
    assert cli("run", "true").returncode == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_profile_resaved_by_an_editor_loads(save, user_env, encoding):
    profile = save({"MIOPEN_X": "é"})
    text = json.dumps(json.loads(save.path.read_text()), indent="\t", ensure_ascii=False)
    save.path.write_bytes(codecs.encode(text.replace("\n", "\r\n"), encoding))
    assert profiles.load_profile(user_env) == profile


@pytest.mark.parametrize(
    "edit",
    [
        dict(variables={"A; rm x": "1"}),
        dict(unset=("$(x)",)),
        dict(variables={"A": "\0"}),
        dict(variables={"A": "\ud800"}),
        dict(python="python"),
    ],
)
def test_an_edit_that_no_shell_could_take_is_refused(save, user_env, edit):
    profile = save()
    PROFILE.save(save.path, replace(profile, setup=replace(profile.setup, **edit)))
    with pytest.raises(BadInput, match="Cannot use the profile"):
        profiles.load_profile(user_env)


def test_a_damaged_profile_loads_or_is_bad_input(save, user_env):
    save({"MIOPEN_X": "1"})
    whole = save.path.read_bytes()

    @given(st.integers(0, len(whole)), st.integers(0, 20), st.binary(max_size=6))
    def damaged(place, cut, put):
        save.path.write_bytes(whole[:place] + put + whole[place + cut :])
        try:
            profile = profiles.load_profile(user_env)
        except BadInput as error:
            assert str(save.path) in error.message
        else:
            assert "PATH" in changes(profile, user_env).apply({})

    damaged()


def test_the_marks_are_where_the_given_environment_says(save, user_env, home):
    assert prepare(Setup(str(save.python)), user_env, SmokeOptions()).marks.is_relative_to(home)


def test_a_folder_with_its_own_venv_is_told_that_it_gets_the_default(cli, save, tmp_path):
    save()
    stacks.make_venv(tmp_path / "venv")
    assert "This folder has no profile" in cli("run", "true").stderr
