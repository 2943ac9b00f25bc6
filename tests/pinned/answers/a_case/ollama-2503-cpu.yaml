exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The log shows that rocBLAS has no data for the GPU.
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x731f'
  name: Navi 10 (RX 5600, RX 5700)
  family: RDNA1
  integrated: false
  gfx: gfx1010
  effective_gfx: gfx1010
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 36
  wavefront_size: 32
  vram:
    total: 6425673728
    used: 209715200
    free: 6215958528
    pressure: low
  bar_size: 268435456
  firmware:
    mec: 151
    sdma: 35
    vbios: null
  atomics: true
  lacks:
  - dot products
  - working flat-address offsets
  - matrix instructions
  - bf16 arithmetic
findings:
- id: tensile-missing
  severity: error
  summary: The log shows that rocBLAS has no data for the GPU.
  evidence:
  - source: standard input:2
    value: time=2024-03-15T14:15:29.943-06:00 level=WARN source=amd_linux.go:114 msg="amdgpu
      [0] gfx1010 is not supported by /scratch/ollama402405963/rocm [
  basis: observed
  advice: Most builds leave out RDNA1. Use one that has it. An override to gfx1030 is unsafe.
  commands:
  - rdna1fix audit
routes:
- vulkan:
  - sudo apt install mesa-vulkan-drivers
  - OLLAMA_VULKAN=1 ROCR_VISIBLE_DEVICES=-1 ollama serve
  - 'rdna1fix fix --route vulkan  # for its service, or llama.cpp'
program: ollama
platform: linux
cannot_repair: null
answers:
- A current ollama takes the card by Vulkan; older ones need OLLAMA_VULKAN=1. Its ROCm part
  has no code for RDNA1, and the override crashes the card.
system:
  kernel: 6.8.0-45-generic
  distro: ubuntu
  distro_like:
  - debian
  distro_version: '24.04'
  distro_name: Ubuntu
  container: null
  wsl: false
  immutable: false
driver:
  loaded: true
  version: null
  dkms_tree: null
  flavour: in-tree
  blocks: []
  patches: []
  tree_checks_queues: null
stack:
  python: null
  python_version: null
  torch: null
  built_with_rocm: null
  runtime_version: null
  runtime_path: null
gaps: []
