"""The whole smoke ladder as a CPU self-test, from the command's start to its exit."""

import os
import sys

from benchmarks.measure import RDNA1FIX, compare

SECONDS = 10


def ladder(work):
    """On two cores. A ladder that fails ends the benchmark."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    smoke = [*RDNA1FIX, "smoke", "--device", "cpu", "--need", "fp16", "--python", sys.executable]
    command = ["env", f"XDG_STATE_HOME={work}", "taskset", "-c", cores, *smoke]
    ((wall, _),) = compare({"`smoke --device cpu --need fp16`": command}, 3, accept=(0,))
    return wall < SECONDS
