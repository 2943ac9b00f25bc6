"""Run operations on one GPU, and compare every element with the CPU's float64.

The user's own Python runs this file and workloads.py, on its standard library and PyTorch alone.

    python worker.py [--device auto|cpu|N] [--need inference|training|fp16] [--timeout SECONDS]

It prints a line for each case. It exits with 0 if all that are needed pass, 1 if one fails or
hangs, and 3 if the test cannot run here. With --serve it takes its orders from `rdna1fix smoke`.
"""

from __future__ import annotations

import argparse
import faulthandler
import importlib
import importlib.util
import json
import math
import os
import re
import select
import signal
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from rdna1fix.smoke import workloads
else:
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import workloads

torch: Any = None
Tensor = Any
if TYPE_CHECKING:
    #: A description of the device, and the function that runs a case on it by the case's name.
    OpenDevice = tuple[dict[str, Any], Callable[[str], dict[str, Any]]]

LEAST_FREE_MEMORY = 128 * workloads.MIB
REPEATS = 5
REPEAT_SECONDS = 0.25

#: The margins over one rounding of a float32 sum and of a stored result. See `allowed_error`.
SUM_MARGIN = 32
STORE_MARGIN = 8

NO_HALF = re.compile(r"not implemented for 'Half'|AutocastCPU only support")
RDNA1_NAME = re.compile(r"\b(RX|Pro) ?W?5[3-7]00|\bV520\b|\bBC-(160|250)\b|\bNavi ?1[024]\b", re.I)


class CannotRun(Exception):
    """There is nothing to test. The arguments are a short code and the cause in words."""


# Judging and timing


def allowed_error(terms: int, half_stages: int) -> float:
    """Return the error allowed in an element.

    It is a share of the element's size, or of the typical size if that is larger.

    Rounding errors add up like a random walk, so a float32 sum of n terms is off by about eps *
    sqrt(n). Float16 layers sum in float32 too, and round once more to store the result.
    """
    summing = SUM_MARGIN * 2.0**-23 * math.sqrt(terms)
    return summing + STORE_MARGIN * 2.0**-10 * half_stages


def tolerance(work: workloads.Work) -> float:
    """Return the error allowed in the elements of this work's results."""
    return allowed_error(work.terms, work.half_stages)


def compare(got: Tensor, expected: Tensor, allowed: float) -> tuple[str, float]:
    """Return what is wrong with a result or "", and its worst error as a share of that allowed."""
    if got.shape != expected.shape:
        return f"the result has shape {tuple(got.shape)}, not {tuple(expected.shape)}", 0.0
    if allowed:
        typical = expected.square().mean().sqrt().item()
        shares = (got.double() - expected).abs() / (allowed * expected.abs().clamp(min=typical))
        bad = ~(shares <= 1)  # so that NaN is bad
        worst = shares.max().item()
    else:
        bad = got != expected
        worst = 0.0
    if not bad.any():
        return "", worst
    first = tuple(bad.nonzero()[0].tolist())
    return (
        f"{int(bad.sum())} of {bad.numel()} elements wrong; at {list(first)} it gave "
        f"{got[first].item():.7g} for {expected[first].item():.7g}"
    ), 0.0


def as_list(result: Any) -> list[Tensor]:
    """Return one tensor or several as a list."""
    if isinstance(result, (tuple, list)):
        return list(result)
    return [result]


def reference(work: workloads.Work) -> list[Tensor]:
    """Return the right results, which the CPU computes in float64."""
    if work.is_copy:
        return [tensor.clone() for tensor in work.inputs]
    return as_list(work.function(*(tensor.double() for tensor in work.inputs)))


def wants_another_call(seconds: list[float]) -> bool:
    """Return whether to call a case again. Each is called three times, and a quick one more."""
    return len(seconds) < 3 or (len(seconds) <= REPEATS and sum(seconds[1:]) < REPEAT_SECONDS)


def timed_calls(work: workloads.Work, device: str) -> tuple[list[float], list[list[Tensor]]]:
    """Call the work several times, and return the seconds and the results of each call."""
    if work.is_copy:
        arguments = [device, *work.inputs]
    else:
        arguments = [tensor.to(device) for tensor in work.inputs]

    def wait() -> None:
        if device != "cpu":
            torch.cuda.synchronize()

    seconds: list[float] = []
    results = []
    while wants_another_call(seconds):
        wait()
        start = time.perf_counter()
        result = work.function(*arguments)
        wait()
        seconds.append(time.perf_counter() - start)
        results.append([tensor.cpu() for tensor in as_list(result)])
        del result  # or the next call would need fresh memory, and be timed with its allocation
    return seconds, results


def timing(seconds: list[float]) -> dict[str, float]:
    """Return the time of the first call, and statistics of the later ones, in milliseconds."""
    first, *later = (1000 * value for value in seconds)
    return dict(
        first_ms=first,
        mean_ms=statistics.mean(later),
        spread_ms=statistics.stdev(later),
        median_ms=statistics.median(later),
    )


def cpu_timing(work: workloads.Work) -> dict[str, float] | None:
    """Time the same work on the CPU. Float16 is not timed, because many CPUs lack it."""
    if work.is_copy or work.half_stages:
        return None
    return timing(timed_calls(work, "cpu")[0])


def judge(work: workloads.Work, device: str) -> dict[str, Any]:
    """Check every call, since a fault may show only once MIOpen has settled on a kernel."""
    expected, allowed = reference(work), tolerance(work)
    times, calls = timed_calls(work, device)
    worst = 0.0
    for results in calls:
        for number, wanted in enumerate(expected):
            fault, share = compare(results[number], wanted, allowed)
            if fault:
                return dict(status="wrong", detail=fault)
            worst = max(worst, share)
    beside = None if device == "cpu" else cpu_timing(work)
    return dict(status="pass", tolerance_used=worst, timing=timing(times), cpu_timing=beside)


def run_case(case: workloads.Case, device: str, free_memory: int | None) -> dict[str, Any]:
    """Run one case, and return its status with the details."""
    try:
        return judge(case.build(workloads.Data(case.name, free_memory)), device)
    except workloads.Absent as reason:
        return dict(status="skipped", detail=str(reason), optional=True)
    except Exception as error:
        no_half = isinstance(error, workloads.Unsupported) or NO_HALF.search(str(error))
        if no_half and device == "cpu":
            return dict(status="skipped", detail="this PyTorch has no float16 for it on the CPU")
        return dict(status="error", detail=workloads.describe(error), lost=not answers(device))


def answers(device: str) -> bool:
    """Return whether this process can still use the device.

    Some errors make every later call fail.
    """
    try:
        return bool(workloads.round_trip(device, torch.ones(4)).sum() == 4)
    except Exception:
        return False


# Starting up


def load_torch() -> None:
    """Import PyTorch, and turn off its less precise arithmetic."""
    global torch
    try:
        torch = workloads.torch = importlib.import_module("torch")
        workloads.F = importlib.import_module("torch.nn.functional")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise CannotRun("no-torch", "PyTorch is not installed") from error
        raise CannotRun(
            "broken-torch", f"PyTorch does not load ({workloads.describe(error)})"
        ) from error
    # TF32 keeps 10 bits of a float32, and would fail the comparison on cards that have it.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def identify(index: int) -> dict[str, Any]:
    """Return what PyTorch knows of a GPU. Older versions give neither target nor PCI slot."""
    found = torch.cuda.get_device_properties(index)
    place: list[Any] = [
        getattr(found, f"pci_{part}_id", None) for part in ("domain", "bus", "device")
    ]
    target = str(getattr(found, "gcnArchName", "")).split(":")[0]
    return dict(
        index=index,
        name=str(found.name),
        gfx=target if target.startswith("gfx") else None,
        pci_slot=None if None in place else "{:04x}:{:02x}:{:02x}.0".format(*place),
    )


def seems_rdna1(gpu: dict[str, Any]) -> bool | None:
    """Return whether a GPU is an RDNA1, or None if nothing shows that.

    An override changes the target that a GPU reports, but not its name.
    """
    if gpu["gfx"] and not any(name.startswith("HSA_OVERRIDE_GFX_VERSION") for name in os.environ):
        return bool(gpu["gfx"].startswith("gfx101"))
    if RDNA1_NAME.search(gpu["name"]):
        return True
    return None


def choose_gpu(options: argparse.Namespace) -> dict[str, Any]:
    """Return the GPU to test, from those that PyTorch sees."""
    if not torch.cuda.is_available():
        if getattr(torch.version, "hip", None):
            raise CannotRun("no-gpu", f"PyTorch {torch.__version__} sees no GPU")
        kind = "a CUDA build that sees no GPU" if torch.version.cuda else "a CPU-only build"
        raise CannotRun("not-rocm", f"PyTorch {torch.__version__} is {kind}")
    gpus = [identify(index) for index in range(torch.cuda.device_count())]
    if options.device == "auto" and not getattr(torch.version, "hip", None):
        cause = f"PyTorch {torch.__version__} is for CUDA, and sees {gpu_names(gpus)}"
        raise CannotRun("no-rdna1", cause)
    return pick_gpu(gpus, options, "PyTorch")


def gpu_names(gpus: list[dict[str, Any]]) -> str:
    """List the GPUs' numbers and names for a message."""
    return ", ".join("{index}: {name}".format(**gpu) for gpu in gpus)[: workloads.LONGEST_DETAIL]


def pick_gpu(gpus: list[dict[str, Any]], options: argparse.Namespace, who: str) -> dict[str, Any]:
    """Return the GPU that was asked for, or else the RDNA1 card. `who` has listed the GPUs."""
    seen = gpu_names(gpus)
    if options.device != "auto":
        if int(options.device) >= len(gpus):
            raise CannotRun("no-such-device", f"there is no GPU {options.device}, only {seen}")
        return gpus[int(options.device)]
    in_slot = [gpu for gpu in gpus if options.slot and gpu["pci_slot"] == options.slot]
    index, count = options.expect or (0, 0)
    expected = []
    if count == len(gpus):  # with another number of GPUs, the predicted index means nothing
        expected = [gpus[index]]
    known = [gpu for gpu in expected + gpus if seems_rdna1(gpu)]
    nameless = [gpu for gpu in expected if not gpu["pci_slot"] and seems_rdna1(gpu) is None]
    choices = in_slot + known + nameless
    if not choices:
        raise CannotRun("no-rdna1", f"{who} sees no RDNA1 card, only {seen}")
    return choices[0]


def need_free_memory(gpu: dict[str, Any], free: int) -> None:
    """Raise `CannotRun` if the GPU has too little free memory for the test."""
    if free < LEAST_FREE_MEMORY:
        raise CannotRun("no-memory", f"{gpu['name']} has only {free // workloads.MIB} MiB free")


def open_device(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    """Choose the device, and return its name in PyTorch and its description."""
    identity = dict(
        torch=str(torch.__version__),
        hip=getattr(torch.version, "hip", None),
        miopen=bool(torch.backends.cudnn.enabled),
    )
    if options.device == "cpu":
        return "cpu", dict(identity, name="CPU", free_memory=None, kind="cpu")
    gpu = choose_gpu(options)
    torch.cuda.set_device(gpu["index"])
    free = int(torch.cuda.mem_get_info(gpu["index"])[0])
    need_free_memory(gpu, free)
    device = f"cuda:{gpu['index']}"
    kind = torch.empty(0).to(device).device.type
    return device, dict(identity, **gpu, free_memory=free, kind=kind)


# The two ways to run


def die_with_supervisor() -> None:
    """Start a child that kills our process group when the supervisor's pipe closes.

    That works even if this process hangs.
    """
    if os.fork() == 0:
        os.closerange(1, 3)
        watch = select.poll()
        watch.register(0, select.POLLHUP)
        watch.poll()
        os.killpg(0, signal.SIGKILL)


def serve(token: str, load: Callable[[], object], start: Callable[[], OpenDevice]) -> int:
    """Run each case named on standard input, up to an empty line. Replies follow the token.

    `load` loads the software under test, and `start` opens the device.
    """
    die_with_supervisor()
    channel = os.dup(1)

    def reply(**message: Any) -> None:
        os.write(channel, f"\n{token}{json.dumps(message)}\n".encode())

    reply(stage="python")
    try:
        load()
        reply(stage="torch")
        identity, run = start()
    except CannotRun as reason:
        reply(refusal=reason.args[0], detail=reason.args[1])
        return 3
    except Exception as error:
        reply(status="error", detail=workloads.describe(error), lost=True)
        return 1
    reply(status="pass", device=identity)
    while name := sys.stdin.readline().strip():
        reply(**run(name))
    return 0


def start_torch(options: argparse.Namespace) -> OpenDevice:
    """Open the device, and return its description and the function that runs a case on it."""
    device, identity = open_device(options)
    cases = {case.name: case for case in workloads.CASES}
    return identity, lambda name: run_case(cases[name], device, identity["free_memory"])


def run_alone(options: argparse.Namespace) -> int:
    """Run the needed cases without a supervisor, and return the exit code."""
    say = partial(print, flush=True)
    watchdog = partial(faulthandler.dump_traceback_later, exit=True)
    watchdog(max(options.timeout, workloads.DEFAULT_TIMEOUT))
    try:
        load_torch()
        device, identity = open_device(options)
    except CannotRun as reason:
        say(f"CANNOT RUN: {reason.args[1]}.")
        return 3
    where = "the CPU (a self-test; no GPU was tested)" if device == "cpu" else identity["name"]
    say(f"PyTorch {identity['torch']} on {where}")
    for case in workloads.needed_cases(options.need):
        say(f"{case.name:<25}", end="")
        watchdog(options.timeout)
        result = run_case(case, device, identity["free_memory"])
        say(f"{result['status']}  {result.get('detail', '')}".rstrip())
        if result["status"] != "pass" and not result.get("optional"):
            say(f"FAILED: {case.name} on {where}.")
            return 1
    say(f"PASSED: {options.need} on {where}.")
    return 0


def device_choice(word: str) -> str:
    """Check the value of --device."""
    if not re.fullmatch(r"auto|cpu|[0-9]+", word):
        raise argparse.ArgumentTypeError("give auto, cpu or a GPU's number")
    return word


def add_gpu_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say which GPU to test."""
    parser.add_argument("--device", type=device_choice, default="auto", help="auto, cpu or N")
    parser.add_argument("--slot", help="the card's PCI slot, such as 0000:03:00.0")
    parser.add_argument(
        "--expect",
        type=int,
        nargs=2,
        metavar=("N", "OF"),
        help="the card's place, if nothing else tells",
    )


def main() -> int:
    """Run the worker, and return the exit code."""
    parser = argparse.ArgumentParser(description="Prove Conv2d right on an RDNA1 card.")
    add_gpu_options(parser)
    parser.add_argument("--need", choices=workloads.NEEDS, default="training")
    parser.add_argument(
        "--timeout", type=float, default=workloads.DEFAULT_TIMEOUT, help="for each case"
    )
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # Threads that spin while they wait make the CPU's part several times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("AMD_LOG_LEVEL", "1")  # or HIP crashes without saying why
    if options.serve:
        return serve(options.serve, load_torch, partial(start_torch, options))
    return run_alone(options)


if __name__ == "__main__":
    sys.exit(main())
