exit: 0
schema: 1
state: kept
summary: The patched driver is kept.
reason: It passed verification, and loads at each boot that follows a clean shutdown.
command: null
kernel: KERNEL
patched: true
kernels:
- release: KERNEL
  armed: false
  armed_this_boot: false
  kept: true
  testing: false
  attempt:
    stage: running
    this_boot: true
    strikes: 1
    error: ''
  checks:
  - id: rebooted
    ok: true
    text: The machine has rebooted since the install.
  - id: module
    ok: true
    text: The running amdgpu is ours (6.8.5+0.1.0-rdna1fix).
  - id: parameter
    ok: true
    text: rdna1fix_fine_grain is on.
  - id: topology
    ok: true
    text: The card's hive id is now 0x5244000000000300.
  - id: kernel-log
    ok: true
    text: The kernel's log is clean (taint notices are expected).
  - id: conv2d
    ok: true
    text: 'The Conv2d test passed: fp32 inference works; training works; fp16 was not tested.'
  not_built: null
recovered: false
projects: []
unused: []
disk_bytes: 0
