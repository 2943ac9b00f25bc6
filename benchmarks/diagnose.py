"""A full `diagnose` against PyTorch's own report, on a made-up RX 5600 XT."""

import os
import sys
from pathlib import Path

from benchmarks.measure import MB, RDNA1FIX, compare, diagnose, verdict
from rdna1fix.profiles.saved import Profile, TestedOn
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import store
from tests.lab import stacks

RUN_SECONDS = 0.1
TIMES, MEMORY = 25, 60 * MB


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
    floor = {"`python -c 'import click'`": [sys.executable, "-c", "import click"]}
    (theirs, _), *ours, _ = compare(commands | floor, 9)
    return verdict("`collect_env`", theirs, ours, TIMES, MEMORY)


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
    }
    (alone, _), (under, _) = compare(commands, 21, accept=(0,))
    return under - alone < RUN_SECONDS
