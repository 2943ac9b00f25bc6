"""The whole smoke test on the CPU, from the command's start to its exit."""

import os
import sys

from benchmarks.measure import RDNA1FIX, Goal, compare


def against_importing_torch(work):
    """Both run on two cores. A case that fails ends the benchmark."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    start = ["env", f"XDG_STATE_HOME={work}", "taskset", "-c", cores]
    smoke = [*RDNA1FIX, "smoke", "--device", "cpu", "--need", "fp16", "--python", sys.executable]
    commands = {
        "`python -c 'import torch'`": [*start, sys.executable, "-c", "import torch"],
        "`smoke --device cpu --need fp16`": [*start, *smoke],
    }
    importing, testing = compare(commands, 3, accept=(0,))
    return [Goal("`smoke` / importing PyTorch", testing.seconds / importing.seconds, at_most=5)]
