exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The log shows a program that could not open the GPU's device nodes.
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x744c'
  name: Navi 31
  family: RDNA3
  integrated: false
  gfx: gfx1100
  effective_gfx: gfx1100
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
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
- id: kfd-permission
  severity: error
  summary: The log shows a program that could not open the GPU's device nodes.
  evidence:
  - source: standard input:2
    value: 'Unable to open /dev/kfd read-write: Permission denied'
  basis: observed
  advice: The program's user must be in the group of those nodes, and must log in again after
    joining it.
  commands:
  - ls -l /dev/kfd /dev/dri
  - id
- id: no-rdna1-gpu
  severity: info
  summary: This machine has no RDNA1 card. The general checks cover its other AMD GPUs.
  evidence:
  - source: /sys/bus/pci/devices/0000:03:00.0/device
    value: 0x744c (gfx1100)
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
