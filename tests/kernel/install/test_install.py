"""`install` and `rollback` through the real DKMS and initramfs-tools, in a throw-away root."""

import pytest

from tests.kernel.install import amd_tree

pytestmark = pytest.mark.real


def test_amds_package_and_modules_are_untouched(stock, installed):
    before, after = stock.state(), installed.state()
    amds = [name for name in before if "amdgpu" in name or "amdkcl" in name]
    assert f"/usr/src/amdgpu-{amd_tree.VERSION}/amd/amdkfd/kfd_topology.c" in amds
    assert all(after[name] == before[name] for name in amds)
    version = installed.sh(f"modinfo -k {installed.kernel} -F version amdgpu_rdna1fix")
    assert version.startswith("6.8.5+") and "rdna1fix" in version
    assert installed.sh(f"modinfo -k {installed.kernel} -F version amdgpu") == "6.8.5"


def test_rollback_restores_every_file_twice_in_a_row(installed, assert_stock):
    assert installed.json("rollback --yes")["removed"]
    assert installed.json("rollback --yes")["removed"] == []
    assert_stock(installed)
    assert installed.json("status")["state"] == "rolled-back"
