"""Help, completion, installs, and how the program ends when its surroundings fail."""

import json
import os
import shutil
import signal
import subprocess
import sys

import click
import pytest

from rdna1fix.cli.group import cli as group
from rdna1fix.identity import VERSION
from scripts import make_docs
from tests.lab.parts import REPO, need_program, need_root

COMMANDS = group.list_commands(click.Context(group))
PROGRAM = [sys.executable, "-m", "rdna1fix"]
EXAMPLE = ["diagnose", "--example", "rx5600xt"]
VIEWS = pytest.mark.parametrize("view", [[], ["--json"], ["--markdown"]], ids=str)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_and_fits(name):
    command = group.get_command(click.Context(group), name)
    shown = command.get_help(click.Context(command, info_name=name, terminal_width=80))
    assert "Examples:" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_version_and_summaries(cli):
    assert cli("--version").stdout == f"rdna1fix {VERSION}\n"
    listed = " ".join(cli("--help").stdout.split())
    for name in COMMANDS:
        command = group.get_command(click.Context(group), name)
        summary = command.short_help or command.help.split("\n\n")[0]
        assert f"{name} {' '.join(summary.split())}" in listed


def test_completion(cli):
    env = {"_RDNA1FIX_COMPLETE": "bash_complete", "COMP_CWORD": "2"}
    assert cli(env=env | {"COMP_WORDS": "rdna1fix explain isa"}).stdout == "plain,isa-mismatch\n"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["diagnose", "--example", "../x"], "Try: rx5600xt"),
        (["diagnose", "--root", "/no/such"], "does not exist"),
        (["diagnose", "--root", REPO / "docs"], "not a machine's root"),
        (["diagnose", "--python", "/no/such"], "not a Python"),
        (["diagnose", "--pid", "99999999"], "no process"),
        ([*EXAMPLE, "--root", "/"], "only one of"),
        (["snapshot", "--output", "/no/such/file"], "no folder"),
    ],
)
def test_bad_arguments(arguments, says, cli):
    done = cli(*arguments)
    assert (done.returncode, says in done.stderr) == (2, True)


def _writing_to(stdout, view, env):
    done = subprocess.run(
        [*PROGRAM, *EXAMPLE, *view], stdout=stdout, stderr=subprocess.PIPE, env=env
    )
    return done.returncode, done.stderr.decode()


@VIEWS
def test_a_closed_pipe(view, user_env):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        assert _writing_to(closed, view, user_env) == (128 + signal.SIGPIPE, "")


@VIEWS
def test_a_full_disk(view, user_env):
    with open("/dev/full", "w") as full:
        code, said = _writing_to(full, view, user_env)
    assert (code, len(said.splitlines()), "No space left" in said) == (1, 2, True)


def test_ctrl_c(user_env, tmp_path):
    os.mkfifo(tmp_path / "log")
    argv = [*PROGRAM, "diagnose", "--log", tmp_path / "log"]
    process = subprocess.Popen(argv, env=user_env, stderr=subprocess.PIPE, text=True)
    with open(tmp_path / "log", "w"):  # this returns once the program reads
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert (process.returncode, said.strip()) == (130, "Interrupted.")


@pytest.mark.real
def test_a_read_only_home(cli, home, make_machine):
    need_root()
    read_only = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none ~ && exec "$@"', "sh"]
    assert cli("diagnose", "--root", make_machine("rx5600xt"), prefix=read_only).returncode == 0
    done = cli("snapshot", "--output", home / "s.json", prefix=read_only)
    assert (done.returncode, "Read-only" in done.stderr) == (3, True)


def test_diagnose_imports_only_what_it_needs(cli, make_machine):
    arguments = ["diagnose", "--root", make_machine("rx5600xt"), "--python", sys.executable]
    imported = cli(*arguments, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "click" in names
    assert not names & {"torch", "jinja2", "pyudev", "rich", "zstandard", "msgpack", "yaml"}


@pytest.mark.parametrize("page", make_docs.PAGES)
def test_generated_pages_are_current(page):
    assert (make_docs.DOCS / page).read_text() == make_docs.PAGES[page](), "run `make docs`"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("sources") / "rdna1fix"
    shutil.copytree(REPO, folder, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    git = [
        need_program("git"),
        "-C",
        folder,
        "-c",
        "user.name=test",
        "-c",
        "user.email=t@example.org",
    ]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        subprocess.run([*git, *arguments], check=True)
    return folder


@pytest.mark.real
@pytest.mark.parametrize("installer", ["pipx", "uv"])
def test_installed_outside_the_checkout(installer, checkout, tmp_path, user_env):
    """pipx takes the git URL; uv takes a wheel that was built from the sdist."""
    places = {"PIPX_HOME": "pipx", "PIPX_MAN_DIR": "man", "UV_TOOL_DIR": "uv"}
    places |= {"PIPX_BIN_DIR": "bin", "UV_TOOL_BIN_DIR": "bin"}
    env = os.environ | {name: str(tmp_path / place) for name, place in places.items()}
    tool = [sys.executable, "-m", installer]
    if installer == "pipx":
        install = [*tool, "install", f"git+{checkout.as_uri()}"]
    else:
        subprocess.run([*tool, "build", "-q", "-o", tmp_path, checkout], env=env, check=True)
        install = [*tool, "tool", "install", "-q", "-p", sys.executable, *tmp_path.glob("*.whl")]
    subprocess.run(install, env=env, check=True)

    def run(*arguments):
        argv = [tmp_path / "bin/rdna1fix", *arguments]
        return subprocess.run(argv, cwd=tmp_path, env=user_env, capture_output=True, text=True)

    assert json.loads(run(*EXAMPLE, "--json").stdout)["routes"][0]["id"] == "native-build"
    assert "Sources" in run("explain", "bc250").stdout
    assert "DEST_MODULE_NAME" in run("build-module", "--dry-run", "--example", "rx5600xt").stdout
    (site,) = tmp_path.glob(f"{installer}/**/rdna1fix/lib/*/site-packages")
    assert not {"probes", "kpatches", "dkms_templates", "tests"} & set(os.listdir(site))
    assert (site.parents[2] / "share/man/man1/rdna1fix.1").is_file()
