exit: 0
schema: 1
passed: true
verdict: passed
summary: Passed, with the patch loaded.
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
user: alice
python: /home/alice/venv/bin/python
rocm: null
baseline: null
rolled_back: false
