"""Whether `check` names a fault that is planted in one operator, and repairs it."""

import itertools
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

from benchmarks.sandbox import CORES, DEVICE, LAB, Sandbox, blamed

SAMPLES = LAB / "torch_samples.py"
OPERATORS = """gelu_backward native_layer_norm _softmax bmm native_group_norm_backward silu
    upsample_bilinear2d embedding_dense_backward addmm max_pool2d_with_indices_backward
    gelu native_layer_norm_backward _softmax_backward_data native_group_norm silu_backward
    upsample_bilinear2d_backward max_pool2d_with_indices native_batch_norm native_batch_norm_backward
    avg_pool2d avg_pool2d_backward hardswish hardswish_backward leaky_relu leaky_relu_backward
    threshold_backward softplus softplus_backward elu elu_backward tanh_backward cumsum
    _log_softmax _log_softmax_backward_data nll_loss_backward""".split()  # noqa: SIM905
FAULTS = [
    "percent float32",
    "percent float16",
    *(f"{kind} float32" for kind in ("one", "nan", "raise", "abort", "hang")),
]


def _operators_of_the_samples(work, device, parts):
    """Each operator that can be compared, with a sample of PyTorch's that calls it."""

    def of_part(part):
        sandbox = Sandbox(work, OMP_NUM_THREADS="1", MOST_SAMPLES="6")
        sandbox.python(SAMPLES, "list", device, "float32", part, 16, "found.json")
        with open(f"{sandbox.folder}/found.json") as file:
            return json.load(file)

    with ThreadPoolExecutor(CORES) as pool:
        return dict(sorted(item for found in pool.map(of_part, parts) for item in found.items()))


def plant_in_samples(work, device, operators, at_a_time):
    """The trials in which the operator was not named. Each has a process of its own."""
    kinds = itertools.cycle(["percent", "one", "nan"])
    trials = [[name, next(kinds), *sample] for name, sample in operators.items()]

    def missed_of(some):
        sandbox = Sandbox(work, OMP_NUM_THREADS="1")
        with open(f"{sandbox.folder}/trials", "w") as file:
            file.writelines(f"{json.dumps(trial)}\n" for trial in some)
        report, _ = sandbox.check(device, [SAMPLES, "plant", device, "float32", "trials"])
        named = {(call["name"], call["where"].rpartition(":")[0]) for call in blamed(report)}
        return [trial for trial in some if (trial[0], trial[0]) not in named]

    batches = [trials[start : start + at_a_time] for start in range(0, len(trials), at_a_time)]
    with ThreadPoolExecutor(CORES) as pool:
        return [trial for missed in pool.map(missed_of, batches) for trial in missed]


def _named(work, device, operators, at_a_time, least):
    missed = plant_in_samples(work, device, operators, at_a_time)
    print(f"| faults on the {device} | {len(operators)} operators | missed: {missed} |", flush=True)
    return len(operators) >= least and len(missed) <= len(operators) / 100


def faults(work):
    return _named(work, "cpu", _operators_of_the_samples(work, "cpu", range(16)), 25, 300)


def faults_on_gpu(work):
    found = _operators_of_the_samples(work, DEVICE, range(16))
    chosen = random.Random(0).sample(sorted(found), 32)
    return _named(work, DEVICE, {name: found[name] for name in chosen}, 1, 30)


def now_and_then(work):
    """A fault in one call of twenty, in the last 500 of 1,000 calls of 99,000 elements."""

    def is_found(seed):
        program = [LAB / "now_and_then.py", DEVICE, seed, 99_000, 500, 1000]
        report, _ = Sandbox(work, OMP_NUM_THREADS="1").check(DEVICE, program)
        return [call["name"] for call in blamed(report)] == ["aten.gelu"]

    with ThreadPoolExecutor(CORES) as pool:
        found = sum(pool.map(is_found, range(30)))
    print(f"| a fault in one call of twenty | found in {found} of 30 runs |", flush=True)
    return found >= 27


def _loss(said):
    return float(next(iter(re.findall(r"loss (\S+)", said)[-1:]), "nan"))


def repairs(work):
    """Four of the seven faults in each operator of a small training run, in turn."""
    device, operators = "cpu", OPERATORS
    zoo, faults = [LAB / "zoo.py", device], itertools.cycle(FAULTS)
    healthy = {
        dtype: _loss(Sandbox(work).python(*zoo, dtype).stdout) for dtype in ("float32", "float16")
    }

    def trial(fault):
        name, _, dtype = fault.split()
        sandbox = Sandbox(work, PLANT=fault, PLANT_ON=device, OMP_NUM_THREADS="1")
        report, _ = sandbox.check(device, [*zoo, dtype], "--repair", "--yes", "--timeout=8")
        named = {call["name"] for call in report["repaired"]}
        loss = _loss(sandbox.python("-m", "rdna1fix", "run", "--", "python", *zoo, dtype).stdout)
        is_back = abs(loss - healthy[dtype]) <= (1e-5 if dtype == "float32" else 4e-3)
        if named != {name} or not (is_back and report["passed"]):
            print(
                f"  {fault}: named {named}, {report['detours']}, loss {loss} for {healthy[dtype]}",
                flush=True,
            )
        return named == {name}, is_back and report["passed"]

    with ThreadPoolExecutor(CORES) as pool:
        results = list(
            pool.map(trial, [f"aten.{name} {next(faults)}" for name in operators for _ in range(4)])
        )
    named, repaired = map(sum, zip(*results, strict=True))
    print(
        f"| repairs on the {device}, {len(operators)} operators | {len(results)} trials | {named} named alone | {repaired} repaired |",
        flush=True,
    )
    return min(named, repaired) >= 0.99 * len(results)
