"""Run the cases of `smoke --rocm` on ROCm's own libraries, and check every element.

It takes its orders as worker.py does. It needs Python 3.8, and no package and no compiler.
"""

from __future__ import annotations

import argparse
import math
import os
import random
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from rdna1fix.smoke import rocm_calls, rocm_workloads, worker, workloads
else:
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import rocm_calls
    import rocm_workloads
    import worker
    import workloads

#: What HIP answers when it finds no GPU: hipErrorNoDevice, and hipErrorInvalidDevice in ROCm 5.
_NO_GPU = (100, 101)


def compare(got: Sequence[float], expected: Sequence[float], allowed: float) -> tuple[str, float]:
    """Return what is wrong with a result or "", and its worst error as a share of that allowed."""
    if got == tuple(expected):
        return "", 0.0
    typical = math.sqrt(sum(value * value for value in expected) / len(expected))
    bad, worst = [], 0.0
    for place, wanted in enumerate(expected):
        error = abs(got[place] - wanted)
        limit = allowed * max(abs(wanted), typical)
        if math.isnan(error) or error > limit:
            bad.append(place)
        elif error:
            worst = max(worst, error / limit)
    if not bad:
        return "", worst
    return (
        f"{len(bad)} of {len(expected)} elements wrong; at [{bad[0]}] it gave "
        f"{got[bad[0]]:.7g} for {expected[bad[0]]:.7g}"
    ), 0.0


def judge(rocm: rocm_calls.Rocm, work: rocm_workloads.RocmWork) -> dict[str, Any]:
    """Run the work several times. Each result starts as NaN, so work that is not done is wrong."""
    pack = partial(rocm_calls.pack, kind=work.kind)
    inputs = [pack(values) for values in work.inputs]
    blanks = [pack([math.nan]) * len(values) for values in work.expected]
    memory = [rocm.allocate(len(data)) for data in inputs + blanks]
    results = memory[len(inputs) :]
    for number, data in enumerate(inputs):
        rocm.write(memory[number], data)

    start = time.perf_counter()
    launch = work.prepare(rocm, *memory)
    seconds_to_prepare = time.perf_counter() - start
    half_stages = 1 if work.kind == rocm_calls.HALF else 0
    allowed = worker.allowed_error(work.terms, half_stages)
    seconds: list[float] = []
    worst = 0.0
    while worker.wants_another_call(seconds):
        for number, blank in enumerate(blanks):
            rocm.write(results[number], blank)
        start = time.perf_counter()
        launch()
        rocm.call("hipDeviceSynchronize")
        seconds.append(time.perf_counter() - start)
        for number, wanted in enumerate(work.expected):
            got = rocm.read(results[number], len(wanted), work.kind)
            fault, share = compare(got, wanted, allowed)
            if fault:
                return dict(status="wrong", detail=fault)
            worst = max(worst, share)
    seconds[0] += seconds_to_prepare
    return dict(status="pass", tolerance_used=worst, timing=worker.timing(seconds))


def answers(rocm: rocm_calls.Rocm) -> bool:
    """Return whether this process can still use the card.

    Some errors make every later call fail.
    """
    try:
        return bool(judge(rocm, rocm_workloads.copy(random.Random(0), 4))["status"] == "pass")
    except rocm_calls.CallFailed:
        return False


def run_case(rocm: rocm_calls.Rocm, name: str) -> dict[str, Any]:
    """Run one case, and return the reply for the supervisor."""
    case = next(case for case in rocm_workloads.CASES if case.name == name)
    is_a_library = case.layer in (rocm_workloads.ROCBLAS, rocm_workloads.MIOPEN)
    if is_a_library and case.layer not in rocm.files:
        return dict(status="skipped", detail=f"this installation has no {case.layer}")
    try:
        rocm.free_all()
        return judge(rocm, case.build(random.Random(name)))
    except Exception as error:
        lost = case.layer == rocm_workloads.QUEUE or not answers(rocm)
        is_from_rocm = isinstance(error, rocm_calls.CallFailed)
        detail = str(error) if is_from_rocm else workloads.describe(error)
        return dict(status="error", detail=detail, lost=lost)


def list_gpus(rocm: rocm_calls.Rocm) -> list[dict[str, Any]]:
    """Return each GPU that HIP sees. Raise `CannotRun` if there is none."""
    try:
        count = rocm.number("hipGetDeviceCount")
    except rocm_calls.CallFailed as error:
        if error.status not in _NO_GPU:
            raise
        count = 0
    if not count:
        raise worker.CannotRun("no-gpu", "HIP sees no GPU")
    return [
        dict(
            index=index,
            name=rocm.text("hipDeviceGetName", index) or "a GPU without a name",
            gfx=None,
            pci_slot=rocm.text("hipDeviceGetPCIBusId", index).lower(),
        )
        for index in range(count)
    ]


def open_device(rocm: rocm_calls.Rocm, options: argparse.Namespace) -> worker.OpenDevice:
    """Choose the GPU, and return its description and the function that runs a case on it."""
    gpu = worker.pick_gpu(list_gpus(rocm), options, "HIP")
    rocm.call("hipSetDevice", gpu["index"])
    free = rocm.free_memory()
    worker.need_free_memory(gpu, free)
    version = rocm.number("hipRuntimeGetVersion")
    hip = f"{version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}"
    return dict(gpu, torch="", hip=hip, free_memory=free, kind="hip"), partial(run_case, rocm)


def main() -> int:
    """Serve the supervisor, and return the exit code."""
    parser = argparse.ArgumentParser(description="The worker of `rdna1fix smoke --rocm`.")
    worker.add_gpu_options(parser)
    parser.add_argument("--library", nargs=2, action="append", metavar=("NAME", "FILE"))
    parser.add_argument("--serve", required=True)
    options = parser.parse_args()
    os.environ.setdefault("AMD_LOG_LEVEL", "1")  # or HIP crashes without saying why
    rocm = rocm_calls.Rocm(dict(options.library))
    load = partial(rocm.load, "HIP")
    start = partial(open_device, rocm, options)
    return worker.serve(options.serve, load, start)


if __name__ == "__main__":
    sys.exit(main())
