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
  device_id: '0x7340'
  name: Navi 14 (RX 5300, RX 5500)
  family: RDNA1
  integrated: false
  gfx: gfx1012
  effective_gfx: gfx1012
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 20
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
  - working flat-address offsets
  - matrix instructions
  - bf16 arithmetic
findings:
- id: queue-size-mismatch
  severity: warning
  summary: This kernel should refuse the queues that ROCm 7.14 and later make for the card,
    so a program would crash at its first GPU work.
  evidence:
  - source: /sys/class/kfd/kfd/topology/nodes/1/properties
    value: '20 compute units: ROCm makes a mapping of 0x6ad000 bytes, and KFD wants 0x6ab000'
  - source: /sys/class/kfd/kfd/topology/nodes/1/properties
    value: capability 0x40a280 (no SVM)
  basis: source
  advice: 'A PyTorch on ROCm 7.13 or older avoids it, with no root; the kernel patch queue-sizes
    cures it. A kernel before 6.12 makes no such check. This tries the first two:'
  commands:
  - rdna1fix fix
routes:
- native-build:
  - python3 -m venv ~/torch-gfx1012-rocm7.13
  - . ~/torch-gfx1012-rocm7.13/bin/activate && pip install 'pip>=23.2'
  - pip install --index-url https://rocm.nightlies.amd.com/whl-staging-multi-arch/ --isolated
    'torch[device-gfx1012]==2.11.0+rocm7.13.0a20260515' 'torchvision[device-gfx1012]==0.26.0+rocm7.13.0a20260515'
    torchaudio==2.11.0+rocm7.13.0a20260515
  - pip freeze | grep '^torch' > ~/torch-gfx1012-rocm7.13/constraints.txt
  - pip config --site set install.constraint ~/torch-gfx1012-rocm7.13/constraints.txt
  - rdna1fix smoke
- queue-patch:
  - rdna1fix build-module --only queue-sizes --dry-run
  - rdna1fix install --only queue-sizes --dry-run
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
  - OLLAMA_VULKAN=1 ROCR_VISIBLE_DEVICES=-1 ollama serve
  - 'rdna1fix fix --route vulkan  # for its service, or llama.cpp'
program: null
platform: linux
cannot_repair: null
answers: []
system:
  kernel: 6.12.101+deb13-amd64
  distro: debian
  distro_like: []
  distro_version: '13'
  distro_name: Debian GNU/Linux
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
  runtime_version: 10.0.0
  runtime_path: null
gaps: []
