exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: The log shows that DKMS found no kernel headers.
fixed: false
made_up: false
gpus: []
findings:
- id: dkms-headers-missing
  severity: error
  summary: The log shows that DKMS found no kernel headers.
  evidence:
  - source: standard input:3
    value: kernel headers for this kernel does not seem to be installed.
  basis: observed
  advice: No change to the driver can help here.
  commands: []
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
platform: wsl
cannot_repair: This is WSL, which rdna1fix cannot repair. It has no amdgpu driver, and one owner's
  RDNA1 card did not start there. Run the program on Windows itself, or boot Linux.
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
