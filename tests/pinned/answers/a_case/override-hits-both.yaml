exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The override makes the gfx1010 card run gfx1030 code. Expect memory faults, wrong numbers
  or freezes.
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x731f'
  name: Navi 10 (RX 5600, RX 5700)
  family: RDNA1
  integrated: false
  gfx: gfx1010
  effective_gfx: gfx1030
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 40
  wavefront_size: 32
  vram:
    total: 8573157376
    used: 209715200
    free: 8363442176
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
- pci_slot: '0000:04:00.0'
  device_id: '0x744c'
  name: Navi 31
  family: RDNA3
  integrated: false
  gfx: gfx1100
  effective_gfx: gfx1030
  fine_grained_vram: false
  node_id: 2
  hip_index: 1
  compute_units: 96
  wavefront_size: 32
  vram:
    total: 25753026560
    used: 209715200
    free: 25543311360
    pressure: low
  bar_size: 268435456
  firmware:
    mec: 151
    sdma: 35
    vbios: null
  atomics: true
  lacks: []
findings:
- id: isa-mismatch
  severity: error
  summary: The override makes the gfx1010 card run gfx1030 code. Expect memory faults, wrong
    numbers or freezes.
  evidence:
  - source: HSA_OVERRIDE_GFX_VERSION
    value: 10.3.0
  basis: source
  advice: Remove the override and use a build that has code for the card.
  commands:
  - unset HSA_OVERRIDE_GFX_VERSION
- id: override-wrong-gpu
  severity: error
  summary: The override turns the gfx1100 GPU at 0000:04:00.0 into gfx1030, which is another
    family.
  evidence:
  - source: HSA_OVERRIDE_GFX_VERSION
    value: 10.3.0
  - source: /sys/bus/pci/devices/0000:04:00.0/device
    value: 0x744c (gfx1100)
  basis: source
  advice: The global override reaches every GPU. If another GPU needs it, use HSA_OVERRIDE_GFX_VERSION_<n>,
    which needs ROCm 6.3 or later. `rdna1fix gpus` shows n.
  commands:
  - unset HSA_OVERRIDE_GFX_VERSION
- id: memory-model-mismatch
  severity: warning
  summary: The card is taken for gfx1030 and has no FINE GRAINED VRAM pool. The EXTENDED one,
    which every card shows from ROCm 5.7, is another pool.
  evidence:
  - source: /sys/class/kfd/kfd/topology/nodes/1/properties
    value: hive_id 0
  basis: unproven
  advice: 'Deal with the override first, because a real gfx1030 has no such pool either. If
    you keep the override, this gives you the pool with no kernel patch:'
  commands:
  - export HSA_FORCE_FINE_GRAIN_PCIE=1
routes:
- native-build:
  - unset HSA_OVERRIDE_GFX_VERSION
  - python3 -m venv ~/torch-gfx1010
  - . ~/torch-gfx1010/bin/activate && pip install 'pip>=23.2'
  - pip install --index-url https://stable.repo.amd.com/rocm/whl-next/ --isolated 'torch[device-gfx1010]'
    'torchvision[device-gfx1010]' torchaudio
  - pip freeze | grep '^torch' > ~/torch-gfx1010/constraints.txt
  - pip config --site set install.constraint ~/torch-gfx1010/constraints.txt
  - rdna1fix smoke
- miopen-only:
  - rdna1fix fallback
- rocm-5.2:
  - pipx install uv
  - uv venv --seed --python 3.10 ~/torch-rocm5.2
  - . ~/torch-rocm5.2/bin/activate && pip install 'pip>=23.2'
  - pip install --index-url https://download.pytorch.org/whl/rocm5.2 --isolated torch==1.13.1+rocm5.2
    torchvision==0.14.1+rocm5.2 torchaudio==0.13.1 'numpy<2'
  - pip freeze | grep -E '^(torch|numpy)' > ~/torch-rocm5.2/constraints.txt
  - pip config --site set install.constraint ~/torch-rocm5.2/constraints.txt
  - patchelf --clear-execstack ~/torch-rocm5.2/lib/python*/site-packages/torch/lib/lib*hip*.so
  - export HSA_OVERRIDE_GFX_VERSION=10.3.0
  - rdna1fix smoke
- kernel-patch:
  - rdna1fix build-module --only fine-grained-vram --dry-run
  - rdna1fix install --only fine-grained-vram --dry-run
- vulkan:
  - sudo apt install mesa-vulkan-drivers
  - unset HSA_OVERRIDE_GFX_VERSION
  - OLLAMA_VULKAN=1 ROCR_VISIBLE_DEVICES=-1 ollama serve
  - 'rdna1fix fix --route vulkan  # for its service, or llama.cpp'
program: null
platform: linux
cannot_repair: null
answers: []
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
