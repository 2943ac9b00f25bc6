format: rdna1fix-recipe
schema: 1
patches:
- name: fine-grained-vram
  title: 'drm/amdkfd: offer fine-grained VRAM on listed RDNA1 cards'
  edits:
  - name: version suffix
    file: amdgpu/amdgpu_drv.c
    anchor: ^MODULE_VERSION\((?P<theirs>[^\n;]+)\);
    place: replace
    text: |
      MODULE_VERSION(\g<theirs> "+0.1.0-rdna1fix");
    inside: null
    never_later: null
    optional: true
    instead_of: null
    shared: true
  - name: version
    file: amdkfd/kfd_topology.c
    anchor: ^int\s+kfd_topology_add_device\([^;{]*\)(?=\s*\{)
    place: before
    text: |+
      MODULE_VERSION("0.1.0-rdna1fix");

    inside: null
    never_later: null
    optional: false
    instead_of: version suffix
    shared: true
  - name: definitions
    file: amdkfd/kfd_topology.c
    anchor: ^int\s+kfd_topology_add_device\([^;{]*\)(?=\s*\{)
    place: before
    text: "static bool rdna1fix_fine_grain;\nmodule_param(rdna1fix_fine_grain, bool, 0444);\n\
      MODULE_PARM_DESC(rdna1fix_fine_grain,\n\t\t \"Offer fine-grained VRAM on listed RDNA1\
      \ cards (experimental; default: off)\");\n\n/*\n * ROCm's runtime offers a fine-grained\
      \ VRAM pool on a node that has a hive id.\n * Only the published property changes, never\
      \ the driver's own hive id. The PCI\n * address makes it unique: user space takes equal\
      \ ids for an XGMI link.\n */\nstatic void rdna1fix_offer_fine_grain(struct kfd_node_properties\
      \ *props)\n{\n\tif (!rdna1fix_fine_grain || props->hive_id || props->num_sdma_xgmi_engines)\n\
      \t\treturn;\n\n\tswitch (props->device_id) {\n\tcase 0x731F:\n\t\tbreak;\n\tdefault:\n\
      \t\treturn;\n\t}\n\n\tprops->hive_id = 0x5244ULL << 48 | (u64)props->domain << 16 |\n\t\
      \t\t (props->location_id & 0xffff);\n\tpr_info(\"rdna1fix: %04x:%02x:%02x.%x [%04x] has\
      \ hive id 0x%llx for fine-grained VRAM\\n\",\n\t\tprops->domain, PCI_BUS_NUM(props->location_id),\n\
      \t\tPCI_SLOT(props->location_id), PCI_FUNC(props->location_id),\n\t\tprops->device_id,\
      \ props->hive_id);\n}\n\n"
    inside: null
    never_later: null
    optional: false
    instead_of: null
    shared: false
  - name: call
    file: amdkfd/kfd_topology.c
    anchor: ^[ \t]*kfd_fill_iolink_non_crat_info\(dev\);
    place: after
    text: "\trdna1fix_offer_fine_grain(&dev->node_props);\n"
    inside: kfd_topology_add_device
    never_later: node_props\.(hive_id|device_id|location_id|domain|num_sdma_xgmi_engines)\s*=(?!=)
    optional: false
    instead_of: null
    shared: false
  marker: rdna1fix_offer_fine_grain
  diff: ''
  needs:
  - CONFIG_HSA_AMD
  uses:
  - hive_id
  - num_sdma_xgmi_engines
  - device_id
  - domain
  - location_id
  only_with: null
- name: queue-sizes
  title: 'drm/amdkfd: also accept queues sized for 40 waves on gfx101x'
  edits:
  - name: version suffix
    file: amdgpu/amdgpu_drv.c
    anchor: ^MODULE_VERSION\((?P<theirs>[^\n;]+)\);
    place: replace
    text: |
      MODULE_VERSION(\g<theirs> "+0.1.0-rdna1fix");
    inside: null
    never_later: null
    optional: true
    instead_of: null
    shared: true
  - name: version
    file: amdkfd/kfd_queue.c
    anchor: ^int\s+kfd_queue_acquire_buffers\([^;{]*\)(?=\s*\{)
    place: before
    text: |+
      MODULE_VERSION("0.1.0-rdna1fix");

    inside: null
    never_later: null
    optional: false
    instead_of: version suffix
    shared: true
  - name: definitions
    file: amdkfd/kfd_queue.c
    anchor: ^int\s+kfd_queue_acquire_buffers\([^;{]*\)(?=\s*\{)
    place: before
    text: "static bool rdna1fix_queue_sizes = true;\nmodule_param(rdna1fix_queue_sizes, bool,\
      \ 0444);\nMODULE_PARM_DESC(rdna1fix_queue_sizes,\n\t\t \"Also accept queues sized for\
      \ 40 waves a compute unit on gfx101x (default: on)\");\n\n/*\n * KFD sizes a queue's save\
      \ area for 32 waves a compute unit. On gfx101x, newer\n * ROCm runtimes size it for 40.\
      \ Returns the mapping that such a runtime makes\n * for this queue, or 0 if the queue\
      \ is not one of theirs.\n */\nstatic u64 rdna1fix_40_wave_mapping(const struct kfd_node_properties\
      \ *node,\n\t\t\t\t    const struct queue_properties *queue)\n{\n\tu32 stack = queue->ctl_stack_size;\n\
      \tu32 waves;\n\n\tif (!rdna1fix_queue_sizes || node->gfx_target_version / 100 != 1001)\n\
      \t\treturn 0;\n\twaves = node->simd_count / node->simd_per_cu * 40;\n\n\t/* The runtime\
      \ takes the node's stack where sysfs shows it. 48 bytes are headers. */\n\tif (stack !=\
      \ node->ctl_stack_size && stack != ALIGN(48 + waves * 12, PAGE_SIZE))\n\t\treturn 0;\n\
      \n\t/*\n\t * The GPU writes the waves' state behind the stack, so the area must grow as\n\
      \t * the stack does. It grows by less than the debugger's part, so an SVM range\n\t *\
      \ that is checked at KFD's own total still holds all of it.\n\t */\n\tif (queue->ctx_save_restore_area_size\
      \ != stack + node->cwsr_size - node->ctl_stack_size)\n\t\treturn 0;\n\n\treturn ALIGN((u64)queue->ctx_save_restore_area_size\
      \ + waves * 32, PAGE_SIZE);\n}\n\n/* Take the save area's buffer, mapped at KFD's own\
      \ size or at the 40-wave one. */\nstatic int rdna1fix_get_save_area(struct amdgpu_vm *vm,\
      \ const struct kfd_node_properties *node,\n\t\t\t\t  struct queue_properties *queue, u64\
      \ own_size)\n{\n\tvoid __user *area = (void __user *)queue->ctx_save_restore_area_address;\n\
      \tu64 other_size = rdna1fix_40_wave_mapping(node, queue);\n\tint err = -EINVAL;\n\n\t\
      if (queue->ctl_stack_size == node->ctl_stack_size)\n\t\terr = kfd_queue_buffer_get(vm,\
      \ area, &queue->cwsr_bo, own_size);\n\tif (err && other_size)\n\t\terr = kfd_queue_buffer_get(vm,\
      \ area, &queue->cwsr_bo, other_size);\n\treturn err;\n}\n\n"
    inside: null
    never_later: null
    optional: false
    instead_of: null
    shared: false
  - name: stack check
    file: amdkfd/kfd_queue.c
    anchor: ^\tif \((?P<test>properties->ctl_stack_size\s*!=\s*topo_dev->node_props\.ctl_stack_size)\)
      \{
    place: replace
    text: "\tif (\\g<test> &&\n\t    !rdna1fix_40_wave_mapping(&topo_dev->node_props, properties))\
      \ {\n"
    inside: kfd_queue_acquire_buffers
    never_later: \bif \([^{;]*\bctl_stack_size\b
    optional: false
    instead_of: null
    shared: false
  - name: area check
    file: amdkfd/kfd_queue.c
    anchor: ^\tif \((?P<test>properties->ctx_save_restore_area_size\s*(?:!=|<)\s*topo_dev->node_props\.cwsr_size)\)
      \{
    place: replace
    text: "\tif (\\g<test> &&\n\t    !rdna1fix_40_wave_mapping(&topo_dev->node_props, properties))\
      \ {\n"
    inside: kfd_queue_acquire_buffers
    never_later: null
    optional: false
    instead_of: null
    shared: false
  - name: mapping
    file: amdkfd/kfd_queue.c
    anchor: ^\terr = kfd_queue_buffer_get\(vm,[^;,]*->ctx_save_restore_area_address,\s*&properties->cwsr_bo,\s*(?P<size>\w+)\);
    place: replace
    text: "\terr = rdna1fix_get_save_area(vm, &topo_dev->node_props, properties, \\g<size>);\n"
    inside: kfd_queue_acquire_buffers
    never_later: null
    optional: false
    instead_of: null
    shared: false
  marker: rdna1fix_40_wave_mapping
  diff: ''
  needs:
  - CONFIG_HSA_AMD
  uses:
  - gfx_target_version
  - simd_count
  - simd_per_cu
  - ctl_stack_size
  - cwsr_size
  only_with:
    what: check of a queue's sizes
    name: cwsr_size
    files:
    - amdkfd/kfd_queue.c
    - amdkfd/kfd_topology.h
strategy: auto
debug_info: false
source_hint: /usr/src/amdgpu-6.8.5-2041575.24.04
