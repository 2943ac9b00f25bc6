exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The override turns the gfx906 GPU at 0000:03:00.0 into gfx1030, which is another family.
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x66a1'
  name: Vega 20
  family: Vega
  integrated: false
  gfx: gfx906
  effective_gfx: gfx1030
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 60
  wavefront_size: 64
  vram:
    total: 17163091968
    used: 209715200
    free: 16953376768
    pressure: low
  bar_size: 268435456
  firmware:
    mec: 151
    sdma: 35
    vbios: null
  atomics: true
  lacks: []
- pci_slot: '0000:04:00.0'
  device_id: '0x73ff'
  name: Navi 23
  family: RDNA2
  integrated: false
  gfx: gfx1032
  effective_gfx: gfx1030
  fine_grained_vram: false
  node_id: 2
  hip_index: 1
  compute_units: 32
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
  lacks: []
findings:
- id: override-wrong-gpu
  severity: error
  summary: The override turns the gfx906 GPU at 0000:03:00.0 into gfx1030, which is another
    family.
  evidence:
  - source: HSA_OVERRIDE_GFX_VERSION
    value: 10.3.0
  - source: /sys/bus/pci/devices/0000:03:00.0/device
    value: 0x66a1 (gfx906)
  basis: source
  advice: The global override reaches every GPU. If another GPU needs it, use HSA_OVERRIDE_GFX_VERSION_<n>,
    which needs ROCm 6.3 or later. `rdna1fix gpus` shows n.
  commands:
  - unset HSA_OVERRIDE_GFX_VERSION
- id: gpu-fault
  severity: error
  summary: The log shows a memory fault or an illegal instruction on the GPU.
  evidence:
  - source: standard input:1
    value: 'Memory access fault by GPU node-2 (Agent handle: 0x63155be5d980) on address (nil).
      Reason: Unknown.'
  basis: observed
  advice: This has many causes on any card. See whether a plain Conv2d does it too.
  commands:
  - rdna1fix smoke
- id: no-rdna1-gpu
  severity: info
  summary: This machine has no RDNA1 card. The general checks cover its other AMD GPUs.
  evidence:
  - source: /sys/bus/pci/devices/0000:03:00.0/device
    value: 0x66a1 (gfx906)
  - source: /sys/bus/pci/devices/0000:04:00.0/device
    value: 0x73ff (gfx1032)
  basis: observed
  advice: To see what rdna1fix does, diagnose a made-up machine.
  commands:
  - rdna1fix diagnose --example rx5600xt
routes: []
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
