"""Time whole commands, each in a process of its own, and hold the figures to their goals.

Every goal is a ratio of two figures that were taken together, so it holds on a slow host too.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tests.lab import machine

RDNA1FIX = [os.path.join(os.path.dirname(sys.executable), "rdna1fix")]
MB = 1_000_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory: int
    """The peak resident size, in bytes."""


class Goal(NamedTuple):
    """A measured ratio, and the limits that it must keep."""

    name: str
    ratio: float
    at_least: float = 0
    at_most: float = float("inf")

    @property
    def is_met(self):
        return self.at_least <= self.ratio <= self.at_most


def once(command, accept):
    """Run a command, and return its `Cost`. An exit code outside `accept` ends the benchmark."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-qo", peak.name, "-f", "%M", *command]
        process = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in accept:
            sys.exit(f"{command} ended with {process.returncode}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024)


def compare(commands, runs, accept=(0, 1)):
    """Run the commands in turn, so that each meets the same load. Print and return the medians."""
    costs = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            costs[name].append(once(command, accept))
    medians = []
    for name, measured in costs.items():
        median = Cost(*map(statistics.median, zip(*measured, strict=True)))
        figures = f"{median.seconds:.3f} | {median.cpu_seconds:.3f} | {median.memory / MB:.0f}"
        print(f"| {name} | {figures} |", flush=True)
        medians.append(median)
    return medians


def diagnose(work, *options):
    """Return the command that diagnoses a made-up RX 5600 XT."""
    if not (work / "root").exists():
        machine.build(work / "root", ["rx5600xt"])
    return [*RDNA1FIX, "diagnose", "--json", "--root", work / "root", *options]
