schema: 1
dry_run: true
example: true
strategy: relink
kernel: 6.8.0-45-generic
source:
  path: the bundled skeleton
  kind: kernel
device_ids:
- '0x731f'
patches:
- name: fine-grained-vram
  status: applies
  detail: ''
  undefined: []
  diff: "--- a/drivers/gpu/drm/amd/amdkfd/kfd_topology.c\n+++ b/drivers/gpu/drm/amd/amdkfd/kfd_topology.c\n\
    @@ -11,12 +11,45 @@\n \n /* Skeleton: the real file describes CPUs and GPUs to user space\
    \ here. */\n \n+MODULE_VERSION(\"0.1.0-rdna1fix\");\n+\n+static bool rdna1fix_fine_grain;\n\
    +module_param(rdna1fix_fine_grain, bool, 0444);\n+MODULE_PARM_DESC(rdna1fix_fine_grain,\n\
    +\t\t \"Offer fine-grained VRAM on listed RDNA1 cards (experimental; default: off)\");\n\
    +\n+/*\n+ * ROCm's runtime offers a fine-grained VRAM pool on a node that has a hive id.\n\
    + * Only the published property changes, never the driver's own hive id. The PCI\n+ * address\
    \ makes it unique: user space takes equal ids for an XGMI link.\n+ */\n+static void rdna1fix_offer_fine_grain(struct\
    \ kfd_node_properties *props)\n+{\n+\tif (!rdna1fix_fine_grain || props->hive_id || props->num_sdma_xgmi_engines)\n\
    +\t\treturn;\n+\n+\tswitch (props->device_id) {\n+\tcase 0x731F:\n+\t\tbreak;\n+\tdefault:\n\
    +\t\treturn;\n+\t}\n+\n+\tprops->hive_id = 0x5244ULL << 48 | (u64)props->domain << 16 |\n\
    +\t\t\t (props->location_id & 0xffff);\n+\tpr_info(\"rdna1fix: %04x:%02x:%02x.%x [%04x]\
    \ has hive id 0x%llx for fine-grained VRAM\\n\",\n+\t\tprops->domain, PCI_BUS_NUM(props->location_id),\n\
    +\t\tPCI_SLOT(props->location_id), PCI_FUNC(props->location_id),\n+\t\tprops->device_id,\
    \ props->hive_id);\n+}\n+\n int kfd_topology_add_device(struct skeleton_gpu *card)\n {\n\
    \ \tstruct skeleton_node *dev = skeleton_node_for(card);\n \n \t/* Skeleton: the real function\
    \ fills in the node's properties here. */\n \tkfd_fill_iolink_non_crat_info(dev);\n+\trdna1fix_offer_fine_grain(&dev->node_props);\n\
    \ \n \t/* Skeleton: the real function goes on to the node's capabilities. */\n \treturn\
    \ skeleton_announce(dev);\n"
- name: queue-sizes
  status: not-needed
  detail: it has no check of a queue's sizes
  undefined: []
  diff: ''
dkms_conf: |
  # Written by rdna1fix 0.1.0.
  PACKAGE_NAME="rdna1fix"
  PACKAGE_VERSION="0.1.0"

  # Under its own file name, the module never displaces the stock one.
  BUILT_MODULE_NAME[0]="amdgpu"
  DEST_MODULE_NAME[0]="amdgpu_rdna1fix"
  DEST_MODULE_LOCATION[0]="/updates/dkms"
  STRIP[0]="yes"
  NO_WEAK_MODULES="yes"

  # It finds the exact source of that kernel, fits the series and checks the result.
  MAKE[0]="sh ./build.sh build $kernelver --headers $kernel_source_dir"

  # DKMS is not asked to build for new kernels: a failure there would fail their update.
preconditions:
- id: headers
  ok: null
  text: 'Taken as given: Ubuntu 24.04 has the kernel''s headers.'
  remedy: ''
- id: tools
  ok: null
  text: 'Taken as given: make, the compiler and the linker.'
  remedy: ''
- id: source
  ok: null
  text: The source is a made-up skeleton, not a kernel's.
  remedy: ''
- id: patch
  ok: true
  text: 'The series applies without fuzz. The source does not need queue-sizes, which is left
    out: it has no check of a queue''s sizes.'
  remedy: ''
checks:
- id: compile
  ok: null
  text: Not compiled, since a skeleton is not a driver.
  remedy: ''
commands:
- sh
- make
- make
- ld
output: null
