exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The override makes the gfx1010 card run gfx1030 code. Expect memory faults, wrong numbers
  or freezes.
fixed: false
made_up: true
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
  compute_units: 36
  wavefront_size: 32
  vram:
    total: 6425673728
    used: 420478976
    free: 6005194752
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
- id: isa-mismatch
  severity: error
  summary: The override makes the gfx1010 card run gfx1030 code. Expect memory faults, wrong
    numbers or freezes.
  evidence:
  - source: HSA_OVERRIDE_GFX_VERSION
    value: 10.3.0
  - source: ~/.bashrc:118
    value: HSA_OVERRIDE_GFX_VERSION=10.3.0
  basis: source
  advice: Remove the override and use a build that has code for the card.
  commands:
  - unset HSA_OVERRIDE_GFX_VERSION
  - ${EDITOR:-nano} +118 ~/.bashrc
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
- id: native-build
  title: PyTorch built for gfx1010, with no override
  commands:
  - unset HSA_OVERRIDE_GFX_VERSION
  - '... -m venv ~/torch-gfx1010'
  - . ~/torch-gfx1010/bin/activate && pip install 'pip>=23.2'
  - pip install --index-url https://stable.repo.amd.com/rocm/whl-next/ --isolated 'torch[device-gfx1010]'
    'torchvision[device-gfx1010]' torchaudio
  - pip freeze | grep '^torch' > ~/torch-gfx1010/constraints.txt
  - pip config --site set install.constraint ~/torch-gfx1010/constraints.txt
  - rdna1fix smoke
  cost: A download that takes about 6 GB of disk. No root, no reboot.
  evidence: AMD marks it release ready. A few gfx1010 owners report results that match the CPU.
  sources:
  - https://github.com/ROCm/TheRock/blob/main/SUPPORTED_GPUS.md
  - https://github.com/ROCm/TheRock/blob/main/RELEASES.md
  - https://rocm.docs.amd.com/en/7.13.0-preview/frameworks/pytorch/install.html
  - https://github.com/fekoester/EchoMario/blob/c2dada784a3fe5e5b67f4089a1abb7bc238cbf6d/docs/gpu.md
  variants:
  - title: The distribution's rocBLAS and hipBLAS (for llama.cpp and your own HIP code; no PyTorch)
    commands:
    - sudo apt install hipcc librocblas-dev libhipblas-dev
    - rdna1fix audit
    evidence: One owner found no RDNA1 code in Ubuntu 26.04's. The audit shows if yours has
      it.
    source: https://github.com/ROCm/ROCm/issues/2527
  - title: PyTorch from source (hours, and a ROCm whose rocBLAS has gfx1010 code)
    commands:
    - git clone --recursive https://github.com/pytorch/pytorch && cd pytorch
    - python3 -m venv .venv && . .venv/bin/activate
    - pip install -r requirements.txt && python tools/amd_build/build_amd.py
    - export USE_FLASH_ATTENTION=0 USE_MEM_EFF_ATTENTION=0
    - PYTORCH_ROCM_ARCH=gfx1010 pip install --no-build-isolation .
    evidence: Owners report working builds on ROCm 6.1 to 7.2. Some needed patches, which the
      source describes.
    source: https://github.com/Efenstor/PyTorch-ROCm-gfx1010-Debian13
- id: rocm-5.2
  title: PyTorch 1.13.1 on ROCm 5.2, with the override
  commands:
  - pipx install uv
  - uv venv --seed --python 3.10 ~/torch-rocm5.2
  - . ~/torch-rocm5.2/bin/activate && pip install 'pip>=23.2'
  - pip install --index-url https://download.pytorch.org/whl/rocm5.2 --isolated torch==1.13.1+rocm5.2
    torchvision==0.14.1+rocm5.2 torchaudio==0.13.1 'numpy<2'
  - pip freeze | grep -E '^(torch|numpy)' > ~/torch-rocm5.2/constraints.txt
  - pip config --site set install.constraint ~/torch-rocm5.2/constraints.txt
  - export HSA_OVERRIDE_GFX_VERSION=10.3.0
  - rdna1fix smoke
  cost: A new venv on Python 3.10 or older, NumPy 1, a PyTorch from 2022, and fp32 only. From
    glibc 2.41 its libraries need patching.
  evidence: Many owners report that fp32 works and fp16 does not. It still runs another GPU's
    code, so it works by luck.
  sources:
  - https://github.com/ROCm/ROCm/issues/2527
  - https://github.com/easydiffusion/easydiffusion/issues/1921
  variants: []
- id: kernel-patch
  title: A patched amdgpu with a fine-grained pool (experimental)
  commands:
  - rdna1fix build-module --only fine-grained-vram --dry-run
  - rdna1fix install --only fine-grained-vram --dry-run
  cost: Root, a module build and a reboot. One power cycle brings the stock driver back.
  evidence: It does expose the pool, as HSA_FORCE_FINE_GRAIN_PCIE=1 does with no reboot. No
    report shows that this cures a crash.
  sources:
  - https://github.com/ROCm/ROCR-Runtime
  - https://github.com/hkevin01/rocm-patch
  variants: []
- id: vulkan
  title: 'For LLMs: ollama or llama.cpp on Vulkan, with no ROCm'
  commands:
  - sudo apt install mesa-vulkan-drivers
  - unset HSA_OVERRIDE_GFX_VERSION
  - OLLAMA_VULKAN=1 ROCR_VISIBLE_DEVICES=-1 ollama serve
  - 'rdna1fix fix --route vulkan  # for its service, or llama.cpp'
  cost: Mesa's Vulkan driver. It does nothing for PyTorch.
  evidence: One owner reports 62 tokens/s on a 7B Q4 model. ollama turns Vulkan on by default
    since mid-2026.
  sources:
  - https://github.com/ollama/ollama/issues/12071
  - https://github.com/ollama/ollama/issues/2503
  variants: []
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
  distro_name: Ubuntu 24.04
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
  python: ~/venv/bin/python
  python_version: '3.12'
  torch: 2.5.1+rocm6.2
  built_with_rocm: '6.2'
  runtime_version: '6.2'
  runtime_path: null
gaps: []
