"""Which of our patches an installation has, through `install`, `verify` and `fix`."""

import json

import pytest

from tests.install.conftest import INSTALL
from tests.install.root import PROGRAM
from tests.install.test_fix import DEVICES
from tests.lab import stacks
from tests.vm import doubles

pytestmark = pytest.mark.real

FINE, QUEUES = "fine-grained-vram", "queue-sizes"
SETUP = "/var/lib/rdna1fix/setup.json"
FIX = f"env -u SUDO_USER {PROGRAM} fix --yes --json --python {doubles.PYTHON}"
FIX += " --index-url file:///nowhere"


def turned_on(root):
    assert root.reboot() == "patched"
    return [word for word in root.loads[0].split() if word.startswith("rdna1fix_")]


def test_the_queue_patch_alone_is_verified_without_a_hive_id_and_stays_alone(checking):
    assert checking.json(f"{INSTALL} --only {QUEUES}")["patches"] == [QUEUES]
    assert turned_on(checking) == ["rdna1fix_queue_sizes=1"]
    assert checking.json("verify")["passed"]
    again = checking.json("install --yes --no-baseline")
    assert (again["outcome"], again["patches"]) == ("already-installed", [QUEUES])


def test_both_are_installed_by_default_and_each_is_verified(checking):
    assert checking.json(INSTALL)["patches"] == [FINE, QUEUES]
    assert sorted(turned_on(checking)) == ["rdna1fix_fine_grain=1", "rdna1fix_queue_sizes=1"]
    checking.sh("echo N >/sys/module/amdgpu/parameters/rdna1fix_queue_sizes")
    failed = [check["text"] for check in checking.json("verify", 1)["checks"] if not check["ok"]]
    assert failed == ["rdna1fix_fine_grain is on. rdna1fix_queue_sizes is off."]


def test_an_installation_from_before_the_second_patch_keeps_the_one_that_it_has(checking):
    checking.json(f"{INSTALL} --only {FINE}")
    record = json.loads(checking.path(SETUP).read_text())
    del record["series"]
    checking.write(SETUP, json.dumps(record))
    assert checking.json("install --yes --no-baseline")["outcome"] == "already-installed"
    checking.sh("rm /lib/modules/*/updates/dkms/amdgpu_rdna1fix.ko")
    assert checking.json("install --yes --no-baseline")["patches"] == [FINE]
    assert turned_on(checking) == ["rdna1fix_fine_grain=1"]


@pytest.fixture
def crashing(checking):
    """Its owner's PyTorch is of ROCm 7.15, and fails."""
    checking.sh(f"{DEVICES}\nsed -i 's/6\\.2/7.15/g' /home/*/venv/lib/*/*/torch/version.py")
    (torch,) = checking.path("/home").glob("*/venv/lib/*/*/torch")
    stacks.write(torch, {"lib/libhsa-runtime64.so": stacks.library()})
    checking.write(doubles.FAULT, "wrong")
    checking.write(doubles.RUNS, "", 0o666)
    return checking


def fix(root, *routes, expect=0):
    report = json.loads(root.sh(" ".join([FIX, *(f"--route={r}" for r in routes)]), expect))
    return report["ending"], [(one["step"], one["outcome"]) for one in report["attempts"]]


def test_fix_installs_the_queue_patch_alone_and_tests_with_no_override(crashing):
    assert fix(crashing, "queue-patch") == ("reboot", [("queue-patch", "waiting")])
    assert turned_on(crashing) == ["rdna1fix_queue_sizes=1"]
    crashing.write(doubles.FAULT, "")
    assert fix(crashing, "queue-patch") == ("fixed", [("queue-patch", "passed")])
    crashing.sh(f"{PROGRAM} run -- printenv HSA_OVERRIDE_GFX_VERSION", expect=1)


def test_fix_does_not_offer_it_once_the_card_has_computed(crashing):
    steps = fix(crashing, "native-build", "queue-patch", expect=1)[1]
    assert steps[0] == ("own-torch", "failed") and "queue-patch" not in dict(steps)


def test_fix_adds_it_to_a_patch_that_is_in_effect(crashing):
    crashing.json(f"{INSTALL} --only {FINE}")
    assert fix(crashing, "queue-patch")[0] == "reboot"
    assert sorted(turned_on(crashing)) == ["rdna1fix_fine_grain=1", "rdna1fix_queue_sizes=1"]


def test_after_it_fails_fix_goes_on_only_once_it_no_longer_runs(crashing):
    routes, failed = ("queue-patch", "kernel-patch"), ("queue-patch", "failed")
    assert fix(crashing, *routes)[0] == "reboot"
    assert crashing.reboot() == "patched"
    assert fix(crashing, *routes) == fix(crashing, *routes) == ("reboot", [failed])
    assert crashing.boot() == "stock"
    assert fix(crashing, *routes) == ("reboot", [failed, ("kernel-patch", "waiting")])
    assert turned_on(crashing) == ["rdna1fix_fine_grain=1"]


def test_fix_finds_a_miopen_profile_in_the_trial_boot_and_verifies_with_it(crashing):
    assert fix(crashing, "queue-patch")[0] == "reboot"
    assert crashing.reboot() == "patched"
    crashing.write(doubles.FAULT, "gemm")
    assert fix(crashing, "queue-patch")[0] == "fixed"
    assert crashing.sh(f"{PROGRAM} run -- printenv MIOPEN_DEBUG_CONV_GEMM") == "0"
    assert crashing.reboot() == "patched" and crashing.json("verify")["passed"]


def test_fix_tests_nothing_else_under_an_unverified_queue_patch(crashing):
    crashing.json(f"{INSTALL} --only {QUEUES}")
    assert crashing.reboot() == "patched"
    crashing.write(doubles.FAULT, "")
    assert "verify" in json.loads(crashing.sh(f"{FIX} --route=native-build", 3))["error"]["hint"]
    assert crashing.json("verify")["passed"]
    assert fix(crashing, "native-build") == ("fixed", [("own-torch", "passed")])

    crashing.write(doubles.FAULT, "wrong")
    assert fix(crashing, "kernel-patch", expect=1)[1] == [("kernel-patch", "unavailable")]
    assert turned_on(crashing) == ["rdna1fix_queue_sizes=1"], "a kept patch is not staked"


def test_no_patch_is_dropped_in_a_stock_boot_or_without_a_word(crashing):
    crashing.json(INSTALL)
    assert (crashing.reboot(), crashing.reboot()) == ("patched", "stock")
    plan = crashing.json(f"install --dry-run --only {QUEUES}")
    assert plan["steps"][0].endswith(f"and {FINE} with it")
    assert fix(crashing, "queue-patch")[0] == "reboot"
    assert len(turned_on(crashing)) == 2
