"""Time and memory at the usual size of input, and at ten times that. All input is made up."""

import gzip
import random
import sys
from functools import partial

from benchmarks.measure import MB, RDNA1FIX, Goal, compare, diagnose
from tests.fix.test_carry import installed
from tests.lab import machine, stacks
from tests.logs.test_report import COLLECT_ENV, RX5600XT


def _no_faster_than_the_job(name, usual, ten_times):
    """Ten times the input may cost ten times as much, and a fifth more for noise."""
    growth = max(ten_times.seconds / usual.seconds, ten_times.memory / usual.memory)
    return [Goal(f"Ten times the {name} / the usual", growth, at_most=12)]


def nodes(work):
    commands = {}
    for count in (6, 64):
        root = work / f"gpus{count}"
        machine.build(root, ["rx5600xt"] * count)
        commands[f"`diagnose`, {count} GPUs"] = [*RDNA1FIX, "diagnose", "--json", "--root", root]
    return _no_faster_than_the_job("GPUs", *compare(commands, 9))


def environment(work):
    audits, diagnoses = {}, {}
    for count in (10_000, 100_000):
        python = stacks.make_venv(work / f"venv{count}")
        site = stacks.site_packages(python)
        stacks.write(site, {f"p{n % 500}/d{n % 7}/m{n}.py": "" for n in range(count * 97 // 100)})
        stacks.write(
            site, {f"p{n % 500}/_{n}.so": stacks.library() for n in range(count * 3 // 100)}
        )
        audits[f"`audit`, {count:,} files"] = [*RDNA1FIX, "audit", python.parents[1]]
        diagnoses[f"`diagnose`, {count:,} files"] = diagnose(work, "--python", python)
    return [
        *_no_faster_than_the_job("files for `audit`", *compare(audits, 3)),
        *_no_faster_than_the_job("files for `diagnose`", *compare(diagnoses, 3)),
    ]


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
    costs = []
    for name, (block, count, opener) in kinds.items():
        with opener(work / "log", "wb") as file:
            file.writelines([block] * count)
        costs += compare({f"`diagnose`, {name}": diagnose(work, "--log", work / "log")}, 1)
    return _no_faster_than_the_job("log", *costs[:2])


def reports(work):
    costs = []
    for size in (800_000, 8_000_000):
        post = (RX5600XT + COLLECT_ENV).encode() + _ordinary_lines()[:20_000]
        (work / "post").write_bytes(post * (size // len(post)))
        command = [*RDNA1FIX, "diagnose", "--json", "--report", work / "post"]
        costs += compare({f"`diagnose --report`, {size / MB:g} MB": command}, 3)
    return _no_faster_than_the_job("report", *costs)


_CARRY = """import os, pathlib, sys, venv
from rdna1fix.fix import builds, carry, own_venvs, packages
from rdna1fix.progress import silent
venv.create(folder := pathlib.Path(sys.argv[2]), clear=True, symlinks=True)
old = packages.read_old_environment(sys.argv[1], os.environ, True)
build = builds.Build(None, folder, "{}.{}".format(*sys.version_info))
carry.carry(own_venvs.OwnVenv(folder, build, "", old=old), os.environ, silent)
assert len(packages.installed_in(sys.argv[2] + "/bin/python", os.environ)) == int(sys.argv[3])
"""


def packages(work):
    costs = []
    for count in (100, 1000):
        python = stacks.make_venv(work / f"old{count}")
        for number in range(count):
            files = {f"p{number}/{name}.py": "" for name in ("__init__", *range(19))}
            installed(stacks.site_packages(python), f"p{number}", "1", files)
        command = [sys.executable, "-c", _CARRY, python, work / "new", str(count)]
        costs += compare({f"carrying {count:,} packages of 20 files": command}, 1, accept=(0,))
    return _no_faster_than_the_job("packages", *costs)


def calls(work):
    costs = []
    for count in (500, 5000):
        program = f"import torch\nfor n in range({count // 2}): torch.ones(n + 1).exp()"
        check = [*RDNA1FIX, "check", "--device=cpu", "--", sys.executable, "-c", program]
        command = ["env", f"HOME={work}", "OMP_NUM_THREADS=1", *check]
        costs += compare({f"`check`, {count:,} distinct calls": command}, 1, accept=(0,))
    return _no_faster_than_the_job("calls", *costs)
