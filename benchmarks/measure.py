"""Time whole commands, each in a process of its own."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from tests.lab import machine

_SCRIPT = os.path.join(os.path.dirname(sys.executable), "rdna1fix")
RDNA1FIX = [_SCRIPT] if os.path.exists(_SCRIPT) else [sys.executable, "-m", "rdna1fix"]
MB = 1_000_000


def once(command, accept):
    """Seconds on the clock, seconds of CPU, and peak resident bytes."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-qo", peak.name, "-f", "%M", *command]
        process = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode not in accept:
            sys.exit(f"{command} ended with {process.returncode}")
        return wall, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024


def compare(commands, runs, accept=(0, 1)):
    """Run the commands in turn, so that each meets the same load; print and give the medians."""
    rounds = [[once(command, accept) for command in commands.values()] for _ in range(runs)]
    medians = []
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        wall, cpu, memory = map(statistics.median, zip(*results, strict=True))
        print(f"| {name} | {wall:.3f} s | {cpu:.3f} s | {memory / MB:.0f} MB |", flush=True)
        medians.append((wall, memory))
    return medians


def verdict(rival, theirs, ours, times, most_memory):
    """Print how many times as fast we are. Every row must meet the goal."""
    ratios = ", ".join(f"{theirs / wall:.1f}" for wall, _ in ours)
    met = all(theirs >= times * wall and memory < most_memory for wall, memory in ours)
    print(f"| times as fast as {rival} | {ratios} | {'met' if met else 'MISSED'} | |")
    return met


def diagnose(work, *options):
    if not (work / "root").exists():
        machine.build(work / "root", ["rx5600xt"])
    return [*RDNA1FIX, "diagnose", "--json", "--root", work / "root", *options]
