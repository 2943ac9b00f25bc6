"""Time the whole smoke ladder as a CPU self-test, from the command's start to its exit.

    python benchmarks/smoke_ladder.py [--python EXE] [--runs 3] [--cores 2]

It exits with 1 if the ladder fails, or if the median run takes 30 seconds or more.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

LIMIT_SECONDS = 30


def cpu_seconds() -> float:
    """What all finished children have used."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def one_run(python: str) -> tuple[float, float, str]:
    """The wall and CPU seconds of one passing run, and what it ran."""
    argv = [sys.executable, "-m", "rdna1fix", "smoke", "--device", "cpu", "--need", "fp16"]
    with tempfile.TemporaryDirectory() as state:
        wall, cpu = time.perf_counter(), cpu_seconds()
        done = subprocess.run(
            [*argv, "--python", python, "--json"],
            env=os.environ | {"XDG_STATE_HOME": state},
            capture_output=True,
            text=True,
        )
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    if done.returncode != 0:
        sys.exit(f"The ladder did not pass:\n{done.stdout}{done.stderr}")
    report = json.loads(done.stdout)
    passed = sum(case["status"] == "pass" for case in report["cases"])
    return wall, cpu, f"torch {report['device']['torch']}, {passed} cases passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    load = os.getloadavg()[0]
    walls, cpus, subjects = zip(
        *(one_run(options.python) for _ in range(options.runs)), strict=True
    )
    median = statistics.median(walls)
    print(f"{subjects[0]}, on {len(os.sched_getaffinity(0))} cores with a load of {load:.1f}")
    print(
        f"wall: median {median:.1f} s of {len(walls)} runs ({min(walls):.1f} to {max(walls):.1f})"
    )
    print(f"CPU:  median {statistics.median(cpus):.1f} s")
    return 0 if median < LIMIT_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
