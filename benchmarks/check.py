"""python -m benchmarks.check [--cpu] [PART]...: the figures of `check`. Exit 1 on a missed goal.

It needs a GPU, and torchvision, transformers, ultralytics and diffusers in this Python.
"""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import MB, RDNA1FIX
from rdna1fix.probes.environment import DETOURS
from rdna1fix.smoke.setups import Setup
from tests.lab.parts import REPO

DEVICE = "cpu" if "--cpu" in sys.argv else "cuda"
CORES = len(os.sched_getaffinity(0))
MODELS = (
    "resnet50",
    "mobilenet_v3_large",
    "vit_b_32",
    "convnext_tiny",
    "lstm",
    "llama",
    "yolo",
    "unet",
)
#: The first ten are repeated on the GPU.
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


class Sandbox:
    """A home and a project folder of its own."""

    def __init__(self, work, **variables):
        self.folder = tempfile.mkdtemp(dir=work)
        path = os.pathsep.join(filter(None, [str(REPO), os.environ.get("PYTHONPATH")]))
        self.env = {name: value for name, value in os.environ.items() if "XDG_" not in name}
        self.env |= {"HOME": self.folder, "PYTHONPATH": path, "YOLO_OFFLINE": "True", **variables}

    def run(self, *argv):
        return subprocess.run(
            list(map(str, argv)), cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def check(self, device, program, *options):
        options = [*options, "--json", *(["--device=cpu"] if device == "cpu" else [])]
        done = self.run(*RDNA1FIX, "check", *options, "--", sys.executable, *program)
        return json.loads(done.stdout), done.stderr


def alarms(work):
    def train(job):
        report, said = Sandbox(work, OMP_NUM_THREADS="2").check(
            DEVICE, [REPO / "benchmarks/models.py", job[0], DEVICE, job[1], 3]
        )
        calls = report["operators"]
        closest = max(calls, key=lambda call: call["tolerance_used"], default={})
        counts = [
            sum(call["status"] == status for call in calls) for status in ("pass", "unchecked")
        ]
        print(
            f"| {' '.join(job)} | {counts[0]} right | {counts[1]} not compared | {len(calls) - sum(counts)} alarms | {closest.get('tolerance_used', 0):.2f} in {closest.get('name')} |",
            flush=True,
        )
        if not report["passed"]:
            print(
                report["verdict"],
                said[-500:],
                [c for c in calls if c["status"] not in ("pass", "unchecked")][:4],
            )
        print(
            "  ",
            {
                (c["name"], c["detail"])
                for c in calls
                if c["status"] == "unchecked" and not re.search("random|zero", c["detail"])
            }
            or "",
        )
        return report["passed"]

    jobs = [*itertools.product(MODELS, ("fp32", "amp")), ("resnet50", "tf32"), ("llama", "tf32")]
    with ThreadPoolExecutor(max(CORES // 2, 1)) as pool:
        return all(list(pool.map(train, jobs)))


def _loss(said):
    return float(next(iter(re.findall(r"loss (\S+)", said)[-1:]), "nan"))


def _trials(work, device, operators):
    """Four of the seven faults in each operator, in turn."""
    zoo, faults = [REPO / "tests/lab/zoo.py", device], itertools.cycle(FAULTS)
    healthy = {
        dtype: _loss(Sandbox(work).run(sys.executable, *zoo, dtype).stdout)
        for dtype in ("float32", "float16")
    }

    def trial(fault):
        name, _, dtype = fault.split()
        sandbox = Sandbox(work, PLANT=fault, PLANT_ON=device, OMP_NUM_THREADS="1")
        report, _ = sandbox.check(device, [*zoo, dtype], "--repair", "--yes", "--timeout=8")
        named = {call["name"] for call in report["repaired"]}
        loss = _loss(sandbox.run(*RDNA1FIX, "run", "--", "python", *zoo, dtype).stdout)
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
        f"| faults on the {device}, {len(operators)} operators | {len(results)} trials | {named} named alone | {repaired} repaired |",
        flush=True,
    )
    return min(named, repaired) >= 0.99 * len(results)


def faults(work):
    return _trials(work, "cpu", OPERATORS)


def faults_on_gpu(work):
    return _trials(work, DEVICE, OPERATORS[:10])


def first_step(work):
    """The program's own peak memory, alone and checked, over a short run and one ten times as long."""
    peak = "import resource, runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0]); print('peak', resource.getrusage(0).ru_maxrss)"
    rows = {}
    for steps, is_checked in ((20, False), (20, True), (200, True)):
        program = ["-c", peak, REPO / "benchmarks/models.py", "resnet50", DEVICE, "fp32", steps, 16]
        sandbox = Sandbox(work)
        said = (
            sandbox.check(DEVICE, program)[1]
            if is_checked
            else sandbox.run(sys.executable, *program).stdout
        )
        first, last, memory = re.search(
            r"result \S+ \S+ \S+ (\S+) (\S+)\s+peak (\d+)", said
        ).groups()
        rows[steps, is_checked] = float(first), int(memory) * 1024
        print(
            f"| ResNet-50, {steps} steps, {'checked' if is_checked else 'alone'} | first {first} s | last {last} s | {int(memory) * 1024 / MB:.0f} MB |",
            flush=True,
        )
    return rows[20, True][0] < 30 and rows[200, True][1] < 1.1 * rows[20, True][1]


def costs(work):
    def timed(detours, *names):
        sandbox = Sandbox(work)
        setup = Setup(sys.executable, {DETOURS: f"{DEVICE} {detours}"} if detours else {})
        setup.write_hook(sandbox.env)
        sandbox.env = setup.environment(sandbox.env)
        done = sandbox.run(sys.executable, REPO / "benchmarks/detours.py", DEVICE, *names)
        return json.loads(done.stdout or sys.exit(done.stderr))

    attention = " ".join(
        f"aten._scaled_dot_product_{kind}_attention=other-attention" for kind in ("cudnn", "flash")
    )
    vendors = f"aten.cudnn_batch_norm=vendor-off aten._cudnn_rnn=vendor-off {attention} "
    vendors += "aten.convolution=vendor-off aten.convolution_backward=vendor-off"
    names = ["batch norm", "convolution", "lstm", "attention"]
    plain = timed("", *names, "gelu_backward")
    rows = {
        f"{name}, off its vendor's kernel": (name, ms)
        for name, ms in timed(vendors, *names).items()
    }
    for by in ("decomposition", "fp32", "cpu" if DEVICE == "cuda" else "float64"):
        rows[f"gelu_backward by {by}"] = next(
            iter(timed(f"aten.gelu_backward={by}", "gelu_backward").items())
        )
    for title, (name, ms) in rows.items():
        print(
            f"| {title} | {plain[name]:.3f} ms | {ms:.3f} ms | {ms / plain[name]:.1f} times |",
            flush=True,
        )
    elsewhere = f"aten.gelu_backward=fp32 aten._cudnn_rnn=vendor-off {attention}"
    pairs = [[timed(detours, "others")["others"] for detours in ("", elsewhere)] for _ in range(3)]
    without, with_them = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"| a ResNet-50 step, with detours of other operators | {without:.2f} ms | {with_them:.2f} ms | {with_them / without:.3f} times |"
    )
    return with_them <= 1.02 * without


PARTS = {part.__name__: part for part in (alarms, faults, faults_on_gpu, first_step, costs)}

if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word != "--cpu"] or list(PARTS)
    if not set(chosen) <= set(PARTS):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(False in [PARTS[name](Path(folder)) for name in chosen])
