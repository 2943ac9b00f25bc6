exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The log shows that rocBLAS has no data for the GPU.
fixed: false
made_up: false
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x73ff'
  name: Navi 23
  family: RDNA2
  integrated: false
  gfx: gfx1032
  effective_gfx: gfx1032
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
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
- id: tensile-missing
  severity: error
  summary: The log shows that rocBLAS has no data for the GPU.
  evidence:
  - source: standard input:1
    value: 'rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat: Illegal
      seek for GPU arch : gfx1032'
  basis: observed
  advice: Use a build that has this GPU's target. The audit shows what each library has.
  commands:
  - rdna1fix audit
- id: no-rdna1-gpu
  severity: info
  summary: This machine has no RDNA1 card. The general checks cover its other AMD GPUs.
  evidence:
  - source: /sys/bus/pci/devices/0000:03:00.0/device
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
