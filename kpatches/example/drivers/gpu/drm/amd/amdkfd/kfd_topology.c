// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * NOT KERNEL SOURCE. A made-up skeleton with only the shape that the patch looks
 * for, so that `rdna1fix build-module --dry-run --example` works on any machine.
 */

struct kfd_node_properties {
	unsigned long long hive_id;
	unsigned int device_id, domain, location_id, num_sdma_xgmi_engines;
};

/* Skeleton: the real file describes CPUs and GPUs to user space here. */

int kfd_topology_add_device(struct skeleton_gpu *card)
{
	struct skeleton_node *dev = skeleton_node_for(card);

	/* Skeleton: the real function fills in the node's properties here. */
	kfd_fill_iolink_non_crat_info(dev);

	/* Skeleton: the real function goes on to the node's capabilities. */
	return skeleton_announce(dev);
}
