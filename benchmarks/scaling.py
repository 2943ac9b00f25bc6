"""Time and memory at the usual size of input, and at ten times that. All input is made up."""

import gzip
import random
from functools import partial

from benchmarks.measure import MB, RDNA1FIX, compare, diagnose
from tests.lab import machine, stacks


def nodes(work):
    for count in (6, 64):
        machine.build(work / f"gpus{count}", ["rx5600xt"] * count)
        compare(
            {
                f"`diagnose`, {count} GPUs": [
                    *RDNA1FIX,
                    "diagnose",
                    "--json",
                    "--root",
                    work / f"gpus{count}",
                ]
            },
            9,
        )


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
