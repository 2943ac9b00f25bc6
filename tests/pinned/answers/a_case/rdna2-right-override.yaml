exit: 0
schema: 1
version: 0.1.0
ok: true
verdict: 'No RDNA1 card here. No error in the driver and the variables. No PyTorch was examined:
  name yours with --python.'
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x73df'
  name: Navi 22
  family: RDNA2
  integrated: false
  gfx: gfx1031
  effective_gfx: gfx1030
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 40
  wavefront_size: 32
  vram:
    total: 12868124672
    used: 209715200
    free: 12658409472
    pressure: low
  bar_size: 268435456
  firmware:
    mec: 151
    sdma: 35
    vbios: null
  atomics: true
  lacks: []
findings:
- id: no-rdna1-gpu
  severity: info
  summary: This machine has no RDNA1 card. The general checks cover its other AMD GPUs.
  evidence:
  - source: /sys/bus/pci/devices/0000:03:00.0/device
    value: 0x73df (gfx1031)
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
