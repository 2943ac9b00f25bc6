"""python -m benchmarks.check [--cpu] [PART]...: the figures of `check`. Exit 1 on a missed goal.

It needs a GPU, and expecttest, torchvision, transformers, ultralytics and diffusers in this Python.
Release 3a3aa62 runs beside this tree. It is taken from git, or from the folder in RDNA1FIX_RELEASE.
"""

import functools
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

from benchmarks import planted_faults
from benchmarks.measure import MB
from benchmarks.sandbox import CORES, DEVICE, LAB, Sandbox, blamed
from rdna1fix.probes.settings.variables import DETOURS
from rdna1fix.profiles.setups import Setup
from tests.lab.parts import REPO
from tests.lab.same_results import differences

#: The allowance was tuned on the first models. It had never met the others.
TUNED_ON = (
    "resnet50",
    "mobilenet_v3_large",
    "vit_b_32",
    "convnext_tiny",
    "lstm",
    "llama",
    "yolo",
    "unet",
)
NEW = ("densenet121", "efficientnet_b0", "swin_t", "regnet_y_400mf", "gru", "bert", "t5")
#: Times are taken on four cores. Each run that is timed at the same moment has its own.
FOUR_CORES = [
    sorted(os.sched_getaffinity(0))[start : start + 4] for start in range(0, max(CORES - 3, 1), 4)
]


@functools.cache
def trees(work):
    if not (release := os.environ.get("RDNA1FIX_RELEASE")):
        (release := work / "release").mkdir()
        archive = subprocess.check_output(["git", "-C", REPO, "archive", "3a3aa62"])
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    return {"release": Path(release).resolve(), "now": REPO}


def _result(said):
    return json.loads(next(iter(re.findall(r"result (\{.*)", said)), "") or sys.exit(said[-3000:]))


def samples(work):
    """Every sample of op_db, module_db and optim_db: alone, and under `check` of each tree."""

    def run(dtype, name, part):
        sandbox = Sandbox(work, trees(work).get(name, REPO), OMP_NUM_THREADS="1")
        file = work / f"{dtype}-{name}-{part}.pt"
        program = [LAB / "torch_samples.py", "run", DEVICE, dtype, part, CORES, file]
        return sandbox.python(*program) if name == "alone" else sandbox.check(DEVICE, program)[0]

    met, names = True, ["alone", *os.environ.get("TREES", "release now").split()]
    with ThreadPoolExecutor(CORES) as pool:
        jobs = itertools.product(("float32", "float16"), names, range(CORES))
        runs = {job: pool.submit(run, *job) for job in jobs}
        for dtype, name in itertools.product(("float32", "float16"), names[1:]):
            reports = [runs[dtype, name, part].result() for part in range(CORES)]
            files = [
                [work / f"{dtype}-{one}-{part}.pt" for one in ("alone", name)]
                for part in range(CORES)
            ]
            ran, failed, differed = differences(files)
            calls = [call for report in reports for call in report["operators"]]
            alarms = [call for report in reports for call in blamed(report)]
            bugs = [bug for report in reports for bug in report.get("bugs", ())]
            right = sum(call["status"] == "pass" for call in calls)
            print(
                f"| samples, {dtype}, {name} | {ran} ran alone | {len(failed)} failed | {len(differed)} differed | {right} calls right | {len(alarms)} blamed | {len(bugs)} bugs |"
            )
            print("  blamed:", sorted({call["name"] for call in alarms}), flush=True)
            if name == "now":
                details = list(
                    {c["name"]: f"{c['name']} {c['shapes']} {c['detail']}" for c in alarms}.values()
                )
                refused = {(c["name"], c["detail"]) for c in calls if "CPU cannot" in c["detail"]}
                print(*details[:40], *bugs[:20], *list(failed.items())[:20], *refused, sep="\n")
                print("  differed:", sorted({entry for entry, _ in differed}), flush=True)
                met = met and not (alarms or bugs or failed)
    return met


def alarms(work):
    def train(job):
        program = [REPO / "benchmarks/models.py", job[0], DEVICE, job[1], 10]
        report, said = Sandbox(work, OMP_NUM_THREADS="2").check(DEVICE, program)
        calls = report["operators"]
        closest = max(calls, key=lambda call: call["tolerance_used"], default={})
        right = sum(call["status"] == "pass" for call in calls)
        reasons = {(c["name"], c["detail"]) for c in calls if c["status"] == "unchecked"}
        unusual = [reason for reason in reasons if not re.search("random|zero", reason[1])]
        print(
            f"| {' '.join(job)} | {right} of {len(calls)} right | {closest.get('tolerance_used', 0):.2f} in {closest.get('name')} | {unusual} |",
            flush=True,
        )
        if not report["passed"]:
            print(report["verdict"], report["bugs"], said[-500:], blamed(report)[:4])
        return report["passed"]

    jobs = [
        *itertools.product(TUNED_ON + NEW, ("fp32", "amp")),
        ("resnet50", "tf32"),
        ("llama", "tf32"),
    ]
    with ThreadPoolExecutor(max(CORES // 2, 1)) as pool:
        return all(list(pool.map(train, jobs)))


def _measured(work, name, program, cores):
    """What the program says of itself, and the report of `check`."""
    sandbox = Sandbox(work, trees(work).get(name, REPO), cores)
    if name == "alone":
        done = sandbox.python(*program)
        return _result(done.stdout + done.stderr), None
    report, said = sandbox.check(DEVICE, program)
    return _result(said), report


def steps(work):
    """ResNet-50 at batch 16, one run after the other."""
    first, later = {}, {}
    for name, count in (("alone", 20), ("release", 20), ("now", 20), ("now", 200)):
        program = [REPO / "benchmarks/models.py", "resnet50", DEVICE, "fp32", count, 16]
        result, report = _measured(work, name, program, FOUR_CORES[0])
        first[name, count], later[name, count] = (
            result["seconds"][0],
            statistics.mean(result["seconds"][1:]),
        )
        print(
            f"| ResNet-50, {count} steps, {name} | first {first[name, count]:.2f} s | later {later[name, count]:.4f} s | median {statistics.median(result['seconds']):.4f} s | {result['memory'] / MB:.0f} MB |"
        )
        print("  ", report["verdict"] if report else "", flush=True)
    slowest = max(later["now", 20], later["now", 200])
    return first["now", 20] <= first["release", 20] / 2 and slowest <= 4 * later["alone", 20]


def large(work):
    """Stable Diffusion 1.5 and a language model of 1.2 billion weights, in fp16."""

    def of_model(model, cores):
        results, met = {}, True
        for name in ("alone", "release", "now"):
            results[name], report = _measured(
                work, name, [REPO / "benchmarks/large_models.py", model, DEVICE], cores
            )
            left_out = (
                [
                    c
                    for c in report["operators"]
                    if re.search("too large|more data|memory", c["detail"])
                ]
                if report
                else []
            )
            print(
                f"| {model}, {name} | {results[name]['seconds']:.1f} s | {results[name]['memory'] / MB:.0f} MB | {len(left_out)} too large |"
            )
            print("  ", report["verdict"] if report else "", flush=True)
            met = name != "now" or (report["passed"] and not left_out)
        return met and results["now"]["memory"] - results["alone"]["memory"] <= 2000 * MB

    with ThreadPoolExecutor(len(FOUR_CORES)) as pool:
        return all(list(pool.map(of_model, ("diffusion", "llama"), itertools.cycle(FOUR_CORES))))


def costs(work):
    def timed(detours, *names):
        sandbox = Sandbox(work)
        setup = Setup(sys.executable, {DETOURS: f"{DEVICE} {detours}"} if detours else {})
        setup.write_hook(sandbox.env)
        sandbox.env = setup.environment(sandbox.env)
        done = sandbox.python(REPO / "benchmarks/detours.py", DEVICE, *names)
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


_FAULTS = (
    planted_faults.faults,
    planted_faults.faults_on_gpu,
    planted_faults.now_and_then,
    planted_faults.repairs,
)
PARTS = {part.__name__: part for part in (samples, alarms, *_FAULTS, steps, large, costs)}

if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word != "--cpu"] or list(PARTS)
    if not set(chosen) <= set(PARTS):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(False in [PARTS[name](Path(folder)) for name in chosen])
