"""Relinked modules in their real kernels, under QEMU."""

from pathlib import Path

import pytest

from tests.kernel import loading
from tests.lab import kernels, qemu
from tests.lab.kernels import hive_id

pytestmark = pytest.mark.real

#: A parameter that hands the patch's own function a made-up node, and logs what became of it.
PROBE = r"""
static int try_node(const char *text, const struct kernel_param *unused)
{
	static struct kfd_node_properties node, before;
	u64 hive;

	if (sscanf(text, "%x %x %x %llx %x", &node.device_id, &node.domain, &node.location_id,
		&node.hive_id, &node.num_sdma_xgmi_engines) != 5)
		return -EINVAL;
	before = node;
	rdna1fix_offer_fine_grain(&node);
	hive = node.hive_id;
	node.hive_id = before.hive_id;
	pr_info("tried: %llx %s\n", hive, memcmp(&node, &before, sizeof(node)) ? "more" : "only");
	return 0;
}

static const struct kernel_param_ops try_ops = { .set = try_node };
module_param_cb(try_node, &try_ops, NULL, 0200);
"""
# Device id, PCI domain, location, hive id, XGMI engines; and the hive id that it must end with.
OFF = [("731f 0 300 0 0", 0)]
ON = [
    ("731f 0 300 0 0", 0x5244_0000_0000_0300),
    ("731f 0 a00 0 0", 0x5244_0000_0000_0A00),
    ("731f 10000 300 0 0", 0x5244_0001_0000_0300),
    ("731f 0 0 0 0", 0x5244_0000_0000_0000),
    ("7340 0 300 0 0", 0),
    ("73bf 0 300 0 0", 0),
    ("731f 0 300 abc 0", 0xABC),
    ("731f 0 300 0 2", 0),
]


def trying(nodes, parameter):
    tries = (f"echo {node} > /sys/module/amdgpu/parameters/try_node" for node, _ in nodes)
    return "\n".join([f"insmod /probe.ko {parameter}", *tries, "rmmod amdgpu\n"])


@pytest.mark.parametrize(
    "only",
    [pytest.param((), marks=pytest.mark.once), ("--only", "queue-sizes")],
    ids=["both", "queue-sizes"],
)
def test_6_12_loads_with_the_queue_patch_on(only, ibt_kernel, build, tmp_path):
    built = build(*ibt_kernel.options(), *only)
    assert built["strategy"] == "relink"
    script = "insmod /ours.ko; cd /sys/module/amdgpu; grep . version parameters/rdna1fix_*"
    modules = {"ours": Path(built["module"])}
    printed, log = qemu.boot(ibt_kernel.image, ibt_kernel.release, modules, script, tmp_path)
    fine = [] if only else ["parameters/rdna1fix_fine_grain:N"]
    assert printed.split() == ["version:0.1.0-rdna1fix", *fine, "parameters/rdna1fix_queue_sizes:Y"]
    assert not qemu.TROUBLE.search(log), log


def test_a_relinked_module_loads_gives_hive_ids_and_unloads(kernel, build, tmp_path):
    probe = kernel.appending(tmp_path / "probe.patch", kernels.TOPOLOGY, PROBE)
    builds = {"plain": build(*kernel.options())}
    builds["probe"] = build(*kernel.options(), "--patch", probe, "--strategy", "relink")
    assert [one["strategy"] for one in builds.values()] == ["relink", "relink"]

    script = loading.CYCLE + trying(OFF, "") + trying(ON, "rdna1fix_fine_grain=1")
    modules = {name: Path(one["module"]) for name, one in builds.items()}
    printed, log = qemu.boot(kernel.image, kernel.release, modules, script, tmp_path)

    loading.assert_cycled(printed, log)
    assert len(printed.splitlines()) == 6, printed
    tried = [line.split("tried: ")[1] for line in log.splitlines() if "tried: " in line]
    assert tried == [f"{hive:x} only" for _, hive in OFF + ON]
    acted = [line.split("] ", 1)[1] for line in log.splitlines() if "has hive id" in line]
    assert len(acted) == 4
    assert acted[0] == (
        f"amdgpu: rdna1fix: 0000:03:00.0 [731f] has hive id {hive_id(0, 0x300):#x} "
        "for fine-grained VRAM"
    )
