exit: 0
schema: 1
passed: false
verdict: untested
summary: The harmless checks pass. This was a dry run, so there is no verdict.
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
user: alice
python: /home/alice/venv/bin/python
rocm: null
baseline: null
rolled_back: false
