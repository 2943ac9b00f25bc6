"""`install --rocm` and `verify`: a patched driver is tested on a machine that has no PyTorch."""

import pytest

from rdna1fix.identity import QUEUE_SIZES
from tests.lab import scripted_rocm

pytestmark = pytest.mark.real

ROCM = "/opt/made-up"
INSTALL = f"install --yes --baseline --only {QUEUE_SIZES} --rocm {ROCM} --python {ROCM}/python"


def install_and_reboot(root, release):
    """The test fails on the stock driver, and would pass after the reboot."""
    scripted_rocm.write(root.path(ROCM), release)
    scripted_rocm.set_faults(root.path(ROCM), {"queue": ("no queue", "")})
    guards = {guard["id"]: guard["ok"] for guard in root.json(INSTALL)["guards"]}
    assert root.reboot() == "patched"
    scripted_rocm.set_faults(root.path(ROCM), {})
    return guards["rocm"]


def test_the_queue_patch_is_credited_with_a_runtime_that_the_stock_driver_refuses(checking):
    assert install_and_reboot(checking, "7.15.0") is True
    result = checking.json("verify")
    assert (result["verdict"], result["rocm"]) == ("fixed", f"{ROCM}/lib")


def test_it_is_not_credited_with_an_older_runtime(checking):
    assert install_and_reboot(checking, "7.2.4") is None
    said = " ".join(checking.sh("/usr/lib/rdna1fix/verify").split())
    assert "This does not show that the queue patch helps" in said


def test_it_is_not_credited_if_the_runtime_has_changed_since_the_install(checking):
    install_and_reboot(checking, "7.15.0")
    checking.write(f"{ROCM}/lib/libhsa-runtime64.so", "an older one")
    assert checking.json("verify")["verdict"] == "passed"
