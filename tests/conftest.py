"""Fixtures for every test, and the rule that CI skips nothing."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import machine

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A job in the background ignores these, and so would every program that a test sends them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")
    parser.addoption("--pin", action="store_true", help="write the answers in tests/pinned anew")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA test was skipped, and --no-skips forbids that.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "home"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def user_env(home):
    """The environment of a user with an empty home and no ROCm variables."""
    return {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}


@pytest.fixture
def no_ollama():
    """OLLAMA_HOST, set to a port that this test holds, and on which nothing answers."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        yield {"OLLAMA_HOST": f"127.0.0.1:{silent.getsockname()[1]}"}


@pytest.fixture
def cli(user_env):
    """Run the real command line in its own process. `prefix` wraps it, in on-machine say."""

    def run(*arguments, env=None, prefix=(), input="", timeout=600, **options):
        argv = [*prefix, sys.executable, "-m", "rdna1fix", *arguments]
        done = subprocess.run(
            [os.fspath(word) for word in argv],
            env=user_env | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert 'rdna1fix/cli/main.py", line' not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def make_machine(tmp_path):
    """Write a made-up machine with these cards. `files` maps a path to text, or None to remove."""
    made = []

    def make(*cards, files=None, **options):
        root = tmp_path / f"machine{len(made)}"
        made.append(root)
        machine.build(root, list(cards), **options)
        for name, text in (files or {}).items():
            if text is None:
                (root / name).unlink()
            else:
                machine.write(root / name, text)
        return root

    return make
