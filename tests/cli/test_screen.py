"""The first screen, and the commands that it and other views print."""

import json
import re
import shlex
import sys

import click
import pytest

from rdna1fix.cli import pasting
from rdna1fix.cli.group import cli as group
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import store
from rdna1fix.report.layout import commands
from tests.diagnosis.helpers import OVERRIDE, SPOOF
from tests.lab import stacks

MANY_FAULTS = """Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x1.
HIP error: invalid device function
amdgpu: ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=2
rocBLAS error: Cannot read TensileLibrary.dat: No such file or directory for GPU arch : gfx1010
torch.OutOfMemoryError: HIP out of memory.
AssertionError: Torch not compiled with CUDA enabled
vk::DeviceLostError
modules.devices.NansException: A tensor with all NaNs was produced in Unet.
ImportError: libamdhip64.so: cannot enable executable stack as shared object requires
ImportError: librocblas.so.4: cannot open shared object file: No such file or directory
A module that was compiled using NumPy 1.x cannot be run in
"""


def commands_in(screen):
    return re.findall(r"(?m)^ {6}((?:sudo|rdna1fix|unset) .*)", screen.replace("\\\n", ""))


@pytest.mark.parametrize(
    ("cards", "env", "log"),
    [
        (["rx5600xt"], SPOOF, ""),
        (["rx5600xt"], {}, ""),
        (["rx5600xt"], {OVERRIDE: "x " * 500}, ""),
        (["rx5600xt"], {}, "Error: what is this"),
        (["rx5600xt"] * 9, SPOOF | {"MIOPEN_FIND_MODE": "?"}, MANY_FAULTS),
        ([], {}, MANY_FAULTS),
    ],
    ids=["override", "healthy", "long value", "unknown log", "everything", "no card"],
)
def test_it_fits_and_ends_with_one_command(cards, env, log, cli, make_machine):
    arguments = ["diagnose", "--root", make_machine(*cards), *["--log", "-"] * bool(log)]
    screen = cli(*arguments, env=env, input=log).stdout
    findings = json.loads(cli(*arguments, "--json", env=env, input=log).stdout)["findings"]
    lines = screen.splitlines()
    assert (len(lines) <= 23, max(map(len, lines)) <= 80) == (True, True), screen
    assert commands_in(screen) == [lines[-1].strip()]
    unnamed = sum(f" {finding['id']}:" not in screen for finding in findings)
    assert (f"and {unnamed} more findings" in screen) == bool(unnamed)
    assert not findings or findings[0]["id"] in screen


def test_the_example(cli):
    screen = cli("diagnose", "--example", "rx5600xt").stdout
    assert "made up" in screen and "~/.bashrc:118" in screen and "\x1b" not in screen
    assert "gfx1010 card run gfx1030 code" in screen
    assert cli(*shlex.split(commands_in(screen)[0])[1:]).returncode == 0


def test_the_next_command_keeps_the_python_and_a_recipe_does_not(cli, make_machine, tmp_path):
    python = stacks.make_venv(tmp_path / "it's a venv")
    arguments = ["diagnose", "--root", make_machine("rx5600xt"), "--python", python]
    (line,) = commands_in(cli(*arguments, env=SPOOF | {"COLUMNS": "999"}).stdout)[-1:]
    assert shlex.split(line) == ["rdna1fix", "fix", "--python", str(python)]
    assert "     rdna1fix smoke\n" in cli(*arguments, "--verbose", env=SPOOF).stdout


@pytest.mark.parametrize(
    ("line", "becomes"),
    [
        ("rdna1fix fallback", "~/'a b/start' fallback --need fp16"),
        ("rdna1fix fallback --need inference", "~/'a b/start' fallback --need inference"),
        ("rdna1fix fix -- x --need 1", "~/'a b/start' fix --need fp16 -- x --need 1"),
        ("rdna1fix fix --example rx5600xt", "~/'a b/start' fix --example rx5600xt"),
        (
            "cd x && rdna1fix run -- rdna1fix gpus",
            "cd x && ~/'a b/start' run -- ~/'a b/start' gpus",
        ),
        ("sudo rdna1fix verify", f"sudo {sys.executable} -m rdna1fix verify"),
        ("sudo A=1 B='a b' rdna1fix gpus", f"sudo A=1 B='a b' {sys.executable} -m rdna1fix gpus"),
        ("A=1 rdna1fix gpus", "A=1 ~/'a b/start' gpus"),
    ],
)
def test_a_command_is_for_this_install(line, becomes, monkeypatch):
    monkeypatch.setattr(pasting, "given", {})
    monkeypatch.setenv("HOME", "/h")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("RDNA1FIX_START", "/h/a b/start")
    pasting.remember({"--need": "fp16", "--device": "cpu"})
    assert pasting.pasteable(commands([line]))[0].text == becomes


def test_an_option_is_kept_only_for_commands_that_take_it():
    for option, names in pasting.KEPT.items():
        for name in names:
            taken = group.get_command(click.Context(group), name).params
            assert option in [one.opts[0] for one in taken], name


def test_the_old_name_of_an_option_works_but_is_not_in_the_help(cli, user_env):
    store(Profile(Setup(sys.executable, {"MIOPEN_FIND_MODE": "2"})), user_env)
    for_fish = cli("env", "--format", "fish").stdout
    assert "MIOPEN_FIND_MODE" in for_fish and for_fish != cli("env").stdout
    assert cli("env", "--shell", "fish").stdout == for_fish
    assert "--shell" not in cli("env", "--help").stdout


def test_the_help_leads_with_the_four(cli):
    listed = cli("--help").stdout.partition("Get your program working:\n")[2].splitlines()
    assert [line.split()[0] for line in listed[:4]] == ["diagnose", "fix", "check", "run"]


@pytest.mark.parametrize("target", ["--ollama MODEL", "-- llama-server -m MODEL"])
def test_the_check_of_an_llm_is_not_given_a_python(target, monkeypatch):
    monkeypatch.setattr(pasting, "given", {"--python": "/usr/bin/python3", "--timeout": "9"})
    (line,) = pasting.pasteable(commands([f"rdna1fix check {target}"]))
    assert line.text.strip() == f"rdna1fix check --timeout 9 {target}"
