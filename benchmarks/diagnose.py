"""A full `diagnose` against PyTorch's own report, on a made-up RX 5600 XT."""

import os
import sys
from pathlib import Path

from benchmarks.measure import RDNA1FIX, Goal, compare, diagnose
from rdna1fix.profiles.saved import Profile, TestedOn
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import store
from tests.lab import stacks


def _rocm_torch(work):
    """600 compressed bundles of text, which is no quicker to decompress than code."""
    text = b"".join(path.read_bytes() for path in sorted(Path(os.__file__).parent.glob("*.py")))
    bundle = stacks.compress(stacks.bundle(stacks.OFFICIAL, text[:1_000_000]))
    python = stacks.make_venv(work / "torch")
    library = {"torch/lib/libtorch_hip.so": stacks.library(*[bundle] * 600)}
    stacks.write(stacks.site_packages(python), library)
    return python


def against_collect_env(work):
    as_json = diagnose(work, "--python", sys.executable)
    for_people = [word for word in as_json if word != "--json"]
    commands = {
        "`python -m torch.utils.collect_env`": [sys.executable, "-m", "torch.utils.collect_env"],
        "`diagnose`": for_people,
        "`diagnose --json`": as_json,
        "`diagnose`, a made-up ROCm PyTorch of 600 compressed bundles": [
            *for_people[:-1],
            _rocm_torch(work),
        ],
    }
    theirs, plain, in_json, with_rocm = compare(commands, 15)
    seconds = max(plain.seconds, in_json.seconds)
    return [
        Goal("`collect_env` / `diagnose`", theirs.seconds / seconds, at_least=15),
        Goal("`collect_env` / `diagnose`, memory", theirs.memory / with_rocm.memory, at_least=4),
        Goal("`diagnose` with 600 bundles / without", with_rocm.seconds / seconds, at_most=1.25),
    ]


def before_the_program(work):
    """`run`, under a profile that has a hook and has not drifted, against the program alone."""
    env = {"HOME": str(work / "home")}
    setup = Setup(str(stacks.make_venv(work / "for-run")), {"RDNA1FIX_NO_OVERRIDE": "1"})
    now = TestedOn(kernel=os.uname().release, torch="2.5.1+rocm6.2")
    store(Profile(setup, ground=now), env)
    start, program = ["env", "-i", f"HOME={env['HOME']}"], [setup.python, "-c", "pass"]
    commands = {
        "`python -c pass`": [*start, *program],
        "the same under `run`": [*start, *RDNA1FIX, "run", "--", *program],
        "`python -c 'import click'`": [*start, sys.executable, "-c", "import click"],
    }
    alone, under_run, click = compare(commands, 21, accept=(0,))
    added = under_run.seconds - alone.seconds
    return [Goal("What `run` adds / importing click", added / click.seconds, at_most=2)]
