"""A made-up RX 5600 XT with a posing PyTorch, and the command line run on it."""

import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.lab import posing
from tests.lab.parts import ON_MACHINE, need_program, need_root


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def statuses(report):
    return {case["name"]: case["status"] for case in report["cases"]}


def case_of(report, name):
    return next(case for case in report["cases"] if case["name"] == name)


class Bench:
    """`boot` is the number of the boot that commands run in."""

    def __init__(self, folder, root, cli, env):
        self.python = posing.posing_python(folder / "vénv one")
        self.root, self.boot, self.started = root, 1, []
        self._folder, self._cli = folder, cli
        self.env = env | {"OMP_NUM_THREADS": "1", "VIRTUAL_ENV": str(self.python.parents[1])}
        self.marks = Path(env["HOME"], ".local/state/rdna1fix/marks")

    def inject(self, *faults, **options):
        posing.set_faults(self.python, faults, **options)

    def recorded(self, event):
        return posing.recorded(self.python, event)

    def _prefix(self):
        return [*posing.in_boot(self._folder, self.boot), ON_MACHINE, self.root]

    def run(self, *arguments, env=None, **options):
        return self._cli(*arguments, env=self.env | (env or {}), prefix=self._prefix(), **options)

    def json(self, *arguments, code, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def start_until_spinning(self, *arguments):
        """Start a command, and return it once its worker is in an endless case."""
        before = len(self.recorded("spin"))
        argv = [*self._prefix(), sys.executable, "-m", "rdna1fix", *arguments]
        quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # A background job ignores Ctrl-C, and its children would inherit that.
        heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(argv, env=self.env, preexec_fn=heed_ctrl_c, **quiet)
        self.started.append(process)
        wait_for(lambda: len(self.recorded("spin")) > before or process.poll() is not None)
        assert process.poll() is None
        return process


@pytest.fixture
def bench(tmp_path, make_machine, cli, user_env):
    need_root()
    need_program("cc")
    made = Bench(tmp_path, make_machine("rx5600xt"), cli, user_env)
    yield made
    for process in made.started:
        process.kill()
        process.wait()
