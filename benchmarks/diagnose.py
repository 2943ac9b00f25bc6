"""A full `diagnose` against PyTorch's own report, on a made-up RX 5600 XT."""

import os
import sys
from pathlib import Path

from benchmarks.measure import MB, compare, diagnose, verdict
from tests.lab import stacks

TIMES, MEMORY = 15, 60 * MB


def _rocm_torch(work):
    """600 compressed bundles of text, which is no quicker to decompress than code."""
    text = b"".join(path.read_bytes() for path in sorted(Path(os.__file__).parent.glob("*.py")))
    bundle = stacks.compress(stacks.bundle(stacks.OFFICIAL, text[:1_000_000]))
    python = stacks.make_venv(work / "torch")
    library = {"torch/lib/libtorch_hip.so": stacks.library(*[bundle] * 600)}
    stacks.write(stacks.site_packages(python), library)
    return python


def against_collect_env(work):
    """The goal is judged on the rows that inspect the very PyTorch that `collect_env` loads."""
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
    (theirs, _), *ours = compare(commands, 9)
    return verdict("`collect_env`", theirs, ours, TIMES, MEMORY)
