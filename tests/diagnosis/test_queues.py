"""When `queue-size-mismatch` is raised, and what it does to the routes."""

import json

import pytest

import rdna1fix
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.wheels import route_table
from tests.diagnosis.helpers import diagnosis_of, found, rocm_stack
from tests.lab.parts import REPO

CASES = json.loads((REPO / "tests/cases/queues.json").read_text())
FINDING = "queue-size-mismatch"
PUBLISHED = "rx5500xt,simd_count=40,cwsr_size=0x6a6000,ctl_stack_size=0x2000"
NO_SVM = "capability=0x40A280"
REFUSED = f"{PUBLISHED},{NO_SVM}"
HIP_SAYS, KERNEL_SAYS = CASES[0]["log"], CASES[1]["log"]
REFUSALS = [
    HIP_SAYS,
    KERNEL_SAYS,
    "amdgpu: queue ctl stack size 0x5000 not equal to node ctl stack size 0x4000",
    "python3: amd_gpu_agent.cpp:2011: Assertion `scratch.main_queue_base' failed.",
]
MODULE = "sys/module/amdgpu"
PATCHED = {f"{MODULE}/version": "0.1.0-rdna1fix", f"{MODULE}/parameters/rdna1fix_queue_sizes": "Y"}


def amds(version, code=None):
    tree = {f"usr/src/amdgpu-{version}-1/dkms.conf": ""}
    tree[f"usr/src/amdgpu-{version}-1/amd/amdkfd/kfd_queue.c"] = code
    return {f"{MODULE}/version": version} | (tree if code else {})


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case, cli, make_machine):
    root = make_machine(*case["cards"], files=case["files"])
    log = ["--log", "-"] if "log" in case else []
    done = cli("diagnose", "--root", root, "--json", *log, input=case.get("log", ""))
    ids = [finding["id"] for finding in json.loads(done.stdout)["findings"]]
    assert (FINDING in ids) == ("expect" in case)
    if "exit" in case:
        assert done.returncode == case["exit"]


@pytest.fixture
def severity(make_machine, tmp_path):
    def judge(cards, kernel="6.12.9", rocm="10.0.0", env=None, files=None, log=""):
        (tmp_path / "log").write_text(log)
        files = (files or {}) | ({"opt/rocm/.info/version": rocm} if rocm else {})
        root = make_machine(*cards.split(), kernel=kernel, files=files)
        logs = [str(tmp_path / "log")] if log else []
        machine = rdna1fix.collect(root, env=env or {}, logs=logs)
        finding = found(rdna1fix.diagnose(machine)).get(FINDING)
        return finding and finding.severity

    return judge


@pytest.mark.parametrize(
    ("cards", "facts", "expected"),
    [
        (REFUSED, dict(rocm="7.13.0"), None),
        (REFUSED, dict(rocm="7.14.0"), "warning"),
        (REFUSED, dict(rocm=None), "warning"),
        (REFUSED, dict(kernel="5.14.0-570.el9.x86_64"), "warning"),
        (REFUSED, dict(files=PATCHED), None),
        (REFUSED, dict(files=PATCHED | {list(PATCHED)[1]: "N"}), "warning"),
        (PUBLISHED, {}, None),
        (PUBLISHED, dict(env={"HSA_USE_SVM": "0"}), "warning"),
        (PUBLISHED, dict(env={"HSA_USE_SVM": "false"}), None),
        (f"{PUBLISHED} raphael,{NO_SVM}", {}, "warning"),
        ("rx5700xt", dict(kernel="6.14.0-33-generic"), "warning"),
        ("rx5500xt", dict(kernel="6.14.0-33-generic"), None),
        ("rx5700xt", dict(kernel="6.11.0"), None),
        ("rx5700xt", dict(kernel="6.9.1"), None),
        ("rx5700xt,max_waves_per_simd=16", {}, None),
        ("rx5700xt,kfd=0", {}, None),
        (f"rx6700xt,{NO_SVM}", {}, None),
        ("rx5700xt", dict(kernel="6.8.0", files=amds("6.10.5", "props->cwsr_size")), "warning"),
        ("rx5700xt", dict(kernel="6.14.0", files=amds("6.8.5", "int init_queue")), None),
        ("rx5700xt", dict(kernel="6.8.0", files=amds("6.16.6")), "warning"),
    ],
)
def test_the_prediction(severity, cards, facts, expected):
    assert severity(cards, **facts) == expected


@pytest.mark.parametrize(
    ("cards", "facts", "expected"),
    [
        *((REFUSED, dict(log=text), "error") for text in REFUSALS),
        (PUBLISHED, dict(log=HIP_SAYS), "error"),
        (REFUSED, dict(log=HIP_SAYS, rocm="7.2.4"), None),
        ("rx5500xt", dict(log=HIP_SAYS, kernel="6.8.0"), None),
        (REFUSED, dict(log=HIP_SAYS, files=PATCHED), None),
        (REFUSED, dict(log=KERNEL_SAYS, files=PATCHED), None),
        (PUBLISHED, dict(log="hsa_init: HSA_STATUS_ERROR_OUT_OF_RESOURCES"), None),
        (PUBLISHED, dict(log=KERNEL_SAYS.replace("0x6ad000", "0x2000")), None),
        ("rx7900xtx", dict(log=KERNEL_SAYS), None),
        ("", dict(log=KERNEL_SAYS), "error"),
    ],
)
def test_what_a_log_shows(severity, cards, facts, expected):
    assert severity(cards, **facts) == expected


def test_a_release_that_has_the_repair_is_not_affected(monkeypatch):
    monkeypatch.setitem(route_table()["queue_sizes"], "repaired_in", "10.4")
    releases = ("7.13.0", "7.15.0a20260630", "10.3.1", "10.4.0", None)
    assert [queues.is_affected(one) for one in releases] == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("card", "files", "second", "pinned"),
    [
        (REFUSED, {}, "queue-patch", True),
        (REFUSED, {".dockerenv": ""}, "miopen-only", True),
        (REFUSED, PATCHED, "miopen-only", False),
        (PUBLISHED, {}, "miopen-only", False),
    ],
)
def test_the_routes(make_machine, card, files, second, pinned):
    root = make_machine(card, kernel="6.12.101", files=files)
    best, then, *_ = diagnosis_of(root, stack=rocm_stack("10.0.0")).routes
    assert (best.id, then.id) == ("native-build", second)
    assert ("torch[device-gfx1012]==2.11.0+rocm7.13" in " ".join(best.commands)) == pinned
