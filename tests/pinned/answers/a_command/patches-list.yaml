exit: 0
schema: 1
patches:
- name: fine-grained-vram
  order: 10
  title: 'drm/amdkfd: offer fine-grained VRAM on listed RDNA1 cards'
  purpose: Publishes a hive id for the card in KFD's topology, which makes ROCm's runtime offer
    a fine-grained VRAM pool. Off unless the module parameter is set.
  files:
  - amdkfd/kfd_topology.c
  - amdgpu/amdgpu_drv.c
  needs:
  - CONFIG_HSA_AMD
  benefit: unproven
  evidence: The real runtime shows the pool for a node that has a hive id. No report shows that
    the pool stops a crash, and hipMalloc takes the coarse pool either way.
- name: queue-sizes
  order: 20
  title: 'drm/amdkfd: also accept queues sized for 40 waves on gfx101x'
  purpose: Lets ROCm runtimes from 7.14 make a queue on RDNA1. They size its save area for 40
    waves a compute unit, and KFD from Linux 6.12 insists on 32.
  files:
  - amdkfd/kfd_queue.c
  - amdgpu/amdgpu_drv.c
  needs:
  - CONFIG_HSA_AMD
  benefit: shown
  evidence: 'Against the runtime''s and the kernel''s code, not on a card: stock KFD refuses
    the sizes of the public report, and patched KFD accepts them.'
