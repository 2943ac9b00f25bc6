exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: /dev/kfd, through which ROCm reaches every GPU, does not exist.
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x731f'
  name: Navi 10 (RX 5600, RX 5700)
  family: RDNA1
  integrated: false
  gfx: gfx1010
  effective_gfx: null
  fine_grained_vram: false
  node_id: 1
  hip_index: null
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
- id: kfd-missing
  severity: error
  summary: /dev/kfd, through which ROCm reaches every GPU, does not exist.
  evidence:
  - source: /dev/kfd
    value: absent
  basis: observed
  advice: The kernel needs CONFIG_HSA_AMD=y. If it has that, let udev make the node.
  commands:
  - grep CONFIG_HSA_AMD= "/boot/config-$(uname -r)"
  - sudo udevadm trigger
  - ls -l /dev/kfd /dev/dri
routes:
- native-build:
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
