"""Time `audit` against AMD's `roc-obj-ls`, and the readers on large and hostile input.

    python -m benchmarks.audit [ggml] [torch] [environment] [logs]

`ggml` downloads Debian sid's 1.27 GB ggml HIP library. All other input is made up.
"""

import gzip
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.lab import debian, machine, stacks

RDNA1FIX = [sys.executable, "-m", "rdna1fix"]
MB = 1_000_000


def once(command):
    """Seconds on the clock, seconds of CPU, and peak resident bytes."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-qo", peak.name, "-f", "%M", *command]
        process = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{command} ended with {process.returncode}")
        return wall, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024


def compare(commands, runs):
    """Run the commands in turn, so that each meets the same load; print and give the medians."""
    rounds = [[once(command) for command in commands.values()] for _ in range(runs)]
    medians = []
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        wall, cpu, memory = map(statistics.median, zip(*results, strict=True))
        print(f"| {name} | {wall:.3f} s | {cpu:.3f} s | {memory / MB:.0f} MB |", flush=True)
        medians.append((wall, memory))
    return medians


def diagnose(work, *options):
    if not (work / "root").exists():
        machine.build(work / "root", ["rx5600xt"])
    return [*RDNA1FIX, "diagnose", "--json", "--root", work / "root", *options]


def ggml(work):
    """The goal is for the same work as `roc-obj-ls` does, which looks for no card."""
    library = next(debian.unpack("sid", "libggml0-backend-hip").rglob("libggml-hip.so"))
    script = debian.unpack("bookworm", "hipcc") / "usr/bin/roc-obj-ls"
    audit = [*RDNA1FIX, "audit", library]
    commands = {
        "`roc-obj-ls`, ggml": ["perl", script, library],
        "`audit --target gfx1010`, ggml": [*audit, "--target", "gfx1010"],
        "the same with `--json`": [*audit, "--target", "gfx1010", "--json"],
        "`audit`, ggml, looking for the card itself": audit,
    }
    (theirs, _), *ours = compare(commands, 15)
    ratios = ", ".join(f"{theirs / wall:.1f}" for wall, _ in ours)
    met = all(theirs >= 2 * wall and memory < 100 * MB for wall, memory in ours[:2])
    print(f"| times as fast as `roc-obj-ls` | {ratios} | {'met' if met else 'MISSED'} | |")
    return met


def torch(work):
    """600 compressed bundles of text, which is no quicker to decompress than code."""
    text = b"".join(path.read_bytes() for path in sorted(Path(os.__file__).parent.glob("*.py")))
    bundle = stacks.compress(stacks.bundle(stacks.OFFICIAL, text[:1_000_000]))
    python = stacks.make_venv(work / "torch")
    library = {"torch/lib/libtorch_hip.so": stacks.library(*[bundle] * 600)}
    stacks.write(stacks.site_packages(python), library)
    commands = {
        "`diagnose`, no PyTorch": diagnose(work),
        "`diagnose`, PyTorch of 600 compressed bundles": diagnose(work, "--python", python),
    }
    compare(commands, 9)


def environment(work):
    for count in (10_000, 100_000):
        python = stacks.make_venv(work / f"venv{count}")
        site = stacks.site_packages(python)
        stacks.write(site, {f"p{n % 500}/d{n % 7}/m{n}.py": "" for n in range(count * 97 // 100)})
        stacks.write(
            site, {f"p{n % 500}/_{n}.so": stacks.library() for n in range(count * 3 // 100)}
        )
        commands = {
            f"`audit`, {count:,} files": [*RDNA1FIX, "audit", python.parents[1]],
            f"`diagnose`, {count:,} files": diagnose(work, "--python", python),
        }
        compare(commands, 3)


def _ordinary_lines():
    choose = random.Random(0)
    forms = (
        "May 25 19:29:{1:02} pc kernel: amdgpu 0000:03:00.0: ring comp_1.{1}.0 uses VM inv eng {1}",
        "May 25 19:29:{1:02} pc python[{0}]: step {0} loss 0.{0} error 0.{1} saved to /data/{0}",
        ":3:hip_module.cpp :669 : {0} us: hipLaunchKernel: Returned hipSuccess : stream {1}",
    )
    lines = (choose.choice(forms).format(choose.getrandbits(30), n % 60) for n in range(12_000))
    return "\n".join(lines).encode()[: MB - 1] + b"\n"


def logs(work):
    ordinary, fault = _ordinary_lines(), b"Memory access fault by GPU node-1 on address 0x1000.\n"
    kinds = {
        "50 MB log": (ordinary, 50, open),
        "500 MB log": (ordinary, 500, open),
        "500 MB log, gzip": (ordinary, 500, partial(gzip.open, compresslevel=1)),
        "500 MB log, one line": (ordinary.replace(b"\n", b" "), 500, open),
        "500 MB log, every line a fault": (fault * (MB // len(fault)), 500, open),
    }
    for name, (block, count, opener) in kinds.items():
        with opener(work / "log", "wb") as file:
            file.writelines([block] * count)
        compare({f"`diagnose`, {name}": diagnose(work, "--log", work / "log")}, 1)


def main():
    parts = {part.__name__: part for part in (ggml, torch, environment, logs)}
    chosen = sys.argv[1:] or list(parts)
    if not set(chosen) <= set(parts) or not shutil.which("/usr/bin/time"):
        sys.exit(f"{__doc__}\nIt needs GNU time (the package `time`).")
    print("| Command | Wall | CPU | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        results = [parts[name](Path(work)) for name in chosen]
    sys.exit(False in results)


if __name__ == "__main__":
    main()
