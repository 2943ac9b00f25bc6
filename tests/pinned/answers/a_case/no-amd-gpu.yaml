exit: 0
schema: 1
version: 0.1.0
ok: true
verdict: No AMD GPU here, so there is nothing to fix.
fixed: false
made_up: false
gpus: []
findings:
- id: no-rdna1-gpu
  severity: info
  summary: This machine has no AMD GPU, so there is no RDNA1 card to fix.
  evidence:
  - source: /sys/bus/pci/devices
    value: no AMD display device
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
  loaded: false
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
