exit: 0
schema: 1
version: 0.1.0
ok: true
verdict: 'No error, but 1 warning, in the driver and the variables. No PyTorch was examined:
  name yours with --python. Only a test on the card can show that it computes right.'
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x13fe'
  name: Cyan Skillfish (BC-250)
  family: RDNA1
  integrated: false
  gfx: gfx1013
  effective_gfx: gfx1013
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 24
  wavefront_size: 32
  vram:
    total: 536870912
    used: 209715200
    free: 327155712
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
- id: bc250
  severity: warning
  summary: This is a gfx1013, such as the BC-250. AMD has no wheels for it, and owners report
    freezes on the stock driver.
  evidence:
  - source: /sys/bus/pci/devices/0000:03:00.0/device
    value: 0x13fe (gfx1013)
  basis: reported
  advice: One owner succeeded with a native gfx1013 build, no SDMA, and a driver patch of their
    own. `rdna1fix install --patch FILE` can try such a patch for one boot.
  commands:
  - export HSA_ENABLE_SDMA=0
  - rdna1fix explain bc250
routes:
- native-build:
  - git clone --recursive https://github.com/pytorch/pytorch && cd pytorch
  - python3 -m venv .venv && . .venv/bin/activate
  - pip install -r requirements.txt && python tools/amd_build/build_amd.py
  - export USE_FLASH_ATTENTION=0 USE_MEM_EFF_ATTENTION=0
  - PYTORCH_ROCM_ARCH=gfx1013 pip install --no-build-isolation .
- miopen-only:
  - rdna1fix fallback
- kernel-patch:
  - rdna1fix build-module --only fine-grained-vram --dry-run
  - rdna1fix install --only fine-grained-vram --dry-run
- vulkan:
  - sudo apt install mesa-vulkan-drivers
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
