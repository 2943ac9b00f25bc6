exit: 1
schema: 1
version: 0.1.0
ok: false
verdict: '`import torch` will fail: text asks for an executable stack, which glibc text refuses.'
fixed: false
made_up: true
gpus:
- pci_slot: text
  device_id: '0x0007'
  name: AMD GPU
  family: null
  integrated: false
  gfx: null
  effective_gfx: null
  fine_grained_vram: false
  node_id: null
  hip_index: null
  compute_units: null
  wavefront_size: null
  vram:
    total: 7
    used: 7
    free: 0
    pressure: high
  bar_size: 7
  firmware:
    mec: null
    sdma: null
    vbios: text
  atomics: null
  lacks: []
findings:
- id: exec-stack
  severity: error
  summary: '`import torch` will fail: text asks for an executable stack, which glibc text refuses.'
  evidence:
  - source: text
    value: its GNU_STACK header is executable
  basis: observed
  advice: Clear the flag with patchelf 0.18 or later. That changes these files in place.
  commands:
  - patchelf --clear-execstack text
- id: smoke-froze
  severity: warning
  summary: The machine went down during the smoke test, in the case text.
  evidence:
  - source: text
    value: text began at text, with the profile text
  basis: observed
  advice: That combination is not run again without --retry. Look for one that works.
  commands:
  - rdna1fix fallback
- id: no-rdna1-gpu
  severity: info
  summary: No RDNA1 card shows under WSL, which has no amdgpu driver. Boot Linux itself.
  evidence:
  - source: /sys/bus/pci/devices/text/device
    value: 0x0007 (None)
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
  kernel: text
  distro: text
  distro_like:
  - text
  distro_version: text
  distro_name: text
  container: text
  wsl: true
  immutable: true
driver:
  loaded: true
  version: text
  dkms_tree: text
  flavour: rdna1fix
  blocks:
  - path: text
    number: 7
    text: text
  patches: []
  tree_checks_queues: null
stack:
  python: text
  python_version: text
  torch: text
  built_with_rocm: null
  runtime_version: text
  runtime_path: text
gaps:
- path: text
  kind: unparsable
  detail: text
