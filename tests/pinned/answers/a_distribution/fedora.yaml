exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: A modprobe file keeps amdgpu from loading at boot, though it is loaded now.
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
- id: driver-blacklisted
  severity: error
  summary: A modprobe file keeps amdgpu from loading at boot, though it is loaded now.
  evidence:
  - source: /etc/modprobe.d/off.conf:1
    value: blacklist amdgpu
  - source: /proc/cmdline
    value: nomodeset
  basis: observed
  advice: Remove that line, rebuild the initramfs and reboot. Take that word out of the boot
    loader's settings (for GRUB, as below).
  commands:
  - sudoedit /etc/modprobe.d/off.conf
  - sudo dracut -f
  - sudoedit /etc/default/grub
  - sudo grub2-mkconfig -o /boot/grub2/grub.cfg
- id: dkms-headers-missing
  severity: warning
  summary: DKMS cannot build amdgpu for 6.8.0-45-default, whose headers are missing.
  evidence:
  - source: /lib/modules/6.8.0-45-default/build
    value: absent
  basis: observed
  advice: Install them, and build again.
  commands:
  - sudo dnf install kernel-devel-6.8.0-45-default
  - sudo dkms autoinstall -k 6.8.0-45-default
routes:
- id: native-build
  title: PyTorch built for gfx1010, with no override
  commands:
  - python3 -m venv ~/torch-gfx1010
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
  - title: Fedora's own PyTorch
    commands:
    - sudo dnf install python3-torch
    - rdna1fix audit --python /usr/bin/python3
    evidence: It is built with ROCm. We know of no report from an RDNA1 owner; the audit shows
      whether it has the card's code.
    source: https://github.com/major/fedora-rpm-specs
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
- id: miopen-only
  title: Your PyTorch with other MIOpen settings, with no override
  commands:
  - rdna1fix fallback
  cost: Minutes of testing. Convolutions may get slower. No root, no reboot.
  evidence: MIOpen's source shows solvers that accept gfx101x. It helps only a PyTorch that
    has code for the card.
  sources:
  - https://github.com/ROCm/MIOpen/issues/796
  - https://github.com/pytorch/pytorch/issues/132570
  variants: []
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
  - patchelf --clear-execstack ~/torch-rocm5.2/lib/python*/site-packages/torch/lib/lib*hip*.so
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
  - sudo dnf install mesa-vulkan-drivers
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
  kernel: 6.8.0-45-default
  distro: fedora
  distro_like: []
  distro_version: '42'
  distro_name: null
  container: null
  wsl: false
  immutable: false
driver:
  loaded: true
  version: null
  dkms_tree: null
  flavour: in-tree
  blocks:
  - path: /etc/modprobe.d/off.conf
    number: 1
    text: blacklist amdgpu
  - path: /proc/cmdline
    number: 0
    text: nomodeset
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
