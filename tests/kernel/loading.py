"""Load a built module in its real kernel, and see it work."""

from tests.lab import qemu

#: Shell for the guest: load a module, show what proves it to be ours and alive, and unload it.
CYCLE = """\
insmod /plain.ko; echo "insmod $?"
cat /sys/module/amdgpu/version /sys/module/amdgpu/parameters/rdna1fix_fine_grain
cat /sys/module/amdgpu/taint
grep cpu_cores_count /sys/class/kfd/kfd/topology/nodes/0/properties
rmmod amdgpu; echo "rmmod $?"
"""


def assert_cycled(printed, log):
    lines = printed.splitlines()
    assert lines[0] == "insmod 0", printed + log
    assert "rdna1fix" in lines[1]
    assert lines[2] == "N"
    assert "O" in lines[3], "it must own up to being out of tree"
    assert lines[4:6] == ["cpu_cores_count 1", "rmmod 0"]
    assert "Topology: Add CPU node" in log
    assert not qemu.TROUBLE.search(log), log
