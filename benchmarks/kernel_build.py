"""Build one amdgpu.ko by plain make, by our full build and by the relink, and compare the cost.

    python benchmarks/kernel_build.py --kernel 6.12.122+deb12-amd64 \\
        --tarball /usr/src/linux-source-6.12.tar.xz --work /var/tmp/bench

Each step's figures and module stay in the work folder, so `--steps` can repeat one alone.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from rdna1fix.builder import kbuild
from rdna1fix.builder.source import DRIVER, open_source
from rdna1fix.builder.target import Kernel

SAMPLE_EVERY = 36
MIB = 1 << 20

#: Step name to its row title, in the order in which they must run.
STEPS = {
    "unpack": "`tar` of the driver's folder, for plain `make`",
    "make": "plain `make`, unpacked source",
    "full": "our full build, from the tarball",
    "relink-tarball": "relink, from the tarball",
    "relink-tree": "relink, unpacked source",
    "relink-one": "the same with `--only fine-grained-vram`",
}


@dataclass(frozen=True)
class Cost:
    """What one command and all its children used."""

    cpu: float
    wall: float
    memory: int
    disk: int
    load: float


def resident(pid: int) -> int:
    """The resident bytes of a process and its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident, children))


def occupied(folder: Path) -> int:
    """The disk space below a folder, whose files may vanish meanwhile."""
    said = subprocess.run(["du", "-sB1", folder], capture_output=True, text=True).stdout
    return int(said.split()[0]) if said else 0


def measure(argv: list[str | Path], folder: Path, env: dict[str, str] | None = None) -> Cost:
    """Run a command, and watch its memory and the size of `folder`."""
    peaks = {"memory": 0, "disk": 0}
    ended = threading.Event()

    def watch(name, read):
        pause = 0.0
        while not ended.wait(pause):
            began = time.monotonic()
            peaks[name] = max(peaks[name], read())
            pause = max(0.1, 20 * (time.monotonic() - began))

    began = time.monotonic()
    with (folder.parent / f"{folder.name}.log").open("wb") as log:
        process = subprocess.Popen(argv, stdout=log, stderr=log, env=env)
    readers = {"memory": lambda: resident(process.pid), "disk": lambda: occupied(folder)}
    for reader in readers.items():
        threading.Thread(target=watch, args=reader, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.monotonic() - began
    ended.set()
    if status:
        sys.exit(f"{argv[0]} failed; see {log.name}")
    memory = max(peaks["memory"], usage.ru_maxrss * 1024)
    disk = max(peaks["disk"], occupied(folder))
    return Cost(usage.ru_utime + usage.ru_stime, wall, memory, disk, os.getloadavg()[0])


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def unpack(options: argparse.Namespace) -> Cost:
    tree = fresh(options.work / "unpack")
    wanted = ["--wildcards", "--no-wildcards-match-slash", "*/Makefile", f"*/{DRIVER}"]
    return measure(
        ["tar", "-xf", options.tarball, "-C", tree, "--strip-components=1", *wanted], tree
    )


def plain_make(options: argparse.Namespace) -> Cost:
    """The usual recipe, with the two changes that any build outside the tree needs."""
    folder = fresh(options.work / "make")
    driver = shutil.copytree(options.work / "unpack" / DRIVER, folder / "amd", symlinks=True)
    trace = driver / "amdgpu/amdgpu_trace.h"
    trace.write_text(re.sub(r"(#define TRACE_INCLUDE_PATH) .*", r"\1 .", trace.read_text()))
    return measure(plain_command(options), folder)


def plain_command(options: argparse.Namespace) -> list[str | Path]:
    headers, driver = f"/lib/modules/{options.kernel}/build", options.work / "make/amd"
    places = [f"M={driver}/amdgpu", f"FULL_AMD_PATH={driver}"]
    return ["make", f"-j{os.cpu_count()}", "-C", headers, *places, "modules"]


def ours(step: str, options: argparse.Namespace) -> Cost:
    """The real command, with an empty cache."""
    folder = fresh(options.work / step)
    source = options.work / "unpack" if step in ("relink-tree", "relink-one") else options.tarball
    argv = [sys.executable, "-m", "rdna1fix", "build-module", "--kernel", options.kernel]
    argv += ["--source", source, "--strategy", step.split("-")[0], "--output", folder / "out"]
    argv += ["--only", "fine-grained-vram"] if step == "relink-one" else []
    homes = {f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("CACHE", "STATE")}
    return measure(argv, folder, os.environ | homes | {"TMPDIR": str(folder)})


def pair(options: argparse.Namespace) -> None:
    """Compile a sample of the files both ways at once, which cancels the load."""
    kernel, driver = Kernel(options.kernel), options.work / "make/amd"
    listed = (driver / "amdgpu/amdgpu.mod").read_text().split()[::SAMPLE_EVERY]
    objects = [name.removeprefix(f"{driver}/amdgpu/") for name in listed]
    for name in objects:
        (driver / "amdgpu" / name).unlink(missing_ok=True)
    work = fresh(options.work / "pair")
    kbuild.Mirror(kernel, open_source(options.work / "unpack", work), work, print)
    commands = (plain_command(options), kbuild.make_command(kernel, work))
    running = [
        subprocess.Popen([*argv[:-1], *objects], stdout=subprocess.DEVNULL) for argv in commands
    ]
    ends = [os.wait4(process.pid, 0) for process in running]
    if any(status for _, status, _ in ends):
        sys.exit("the sample does not compile")
    plain, full = (usage.ru_utime + usage.ru_stime for _, _, usage in ends)
    print(f"- {len(objects)} files at the same moment: plain {plain:.1f} CPU s, ours {full:.1f}")


def report(costs: dict[str, Cost]) -> None:
    print("| Build | CPU s | Wall s | Peak memory MiB | Peak disk MiB | Load average |")
    print("|---|--:|--:|--:|--:|--:|")
    for step, cost in costs.items():
        figures = f"{cost.cpu:.1f} | {cost.wall:.1f} | {cost.memory // MIB} | {cost.disk // MIB}"
        print(f"| {STEPS[step]} | {figures} | {cost.load:.1f} |")
    if {"unpack", "make"} <= costs.keys():
        print()
        for step in ("full", "relink-tarball", "relink-tree"):
            if step in costs:
                plain = costs["make"].cpu + (0 if step == "relink-tree" else costs["unpack"].cpu)
                ratio = plain / costs[step].cpu
                print(f"- {STEPS[step]}: plain `make` takes {ratio:.2f} times its CPU")
        print("- the goal for the relink from the tarball is at least 45")
    if {"relink-tree", "relink-one"} <= costs.keys():
        ratio = costs["relink-tree"].cpu / costs["relink-one"].cpu
        print(f"- both patches take {ratio:.2f} times the CPU of one; the goal is at most 1.5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kernel", required=True, help="a kernel with headers and modules here")
    parser.add_argument("--tarball", required=True, type=Path, help="its source")
    parser.add_argument("--work", required=True, type=lambda text: Path(text).resolve())
    parser.add_argument("--steps", nargs="*", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--pair", action="store_true", help="for a busy machine; see pair()")
    options = parser.parse_args()
    for step in options.steps:
        plain = {"unpack": unpack, "make": plain_make}.get(step)
        cost = plain(options) if plain else ours(step, options)
        (options.work / f"{step}.json").write_text(json.dumps(asdict(cost)))
    saved = {step: options.work / f"{step}.json" for step in STEPS}
    report({s: Cost(**json.loads(path.read_text())) for s, path in saved.items() if path.exists()})
    if options.pair:
        pair(options)


if __name__ == "__main__":
    main()
