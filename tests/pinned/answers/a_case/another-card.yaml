exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The log shows a crash, but not its cause.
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
- id: program-crashed
  severity: error
  summary: The log shows a crash, but not its cause.
  evidence:
  - source: standard input:2
    value: Segmentation fault (core dumped)
  basis: observed
  advice: 'Run the program again with AMD_LOG_LEVEL=1 PYTHONFAULTHANDLER=1 before its name,
    and give that log. The kernel''s log may have the cause too:'
  commands:
  - sudo dmesg | rdna1fix diagnose --log -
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
