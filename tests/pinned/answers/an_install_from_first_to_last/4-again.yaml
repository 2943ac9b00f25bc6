exit: 0
schema: 1
outcome: already-installed
kernel: KERNEL
guards:
- id: rdna1-gpu
  ok: true
  text: Found the gfx1010 GPU at 0000:03:00.0.
  remedy: ''
  commands: []
  otherwise: []
- id: root
  ok: true
  text: Running as root.
  remedy: ''
  commands: []
  otherwise: []
- id: platform
  ok: null
  text: /var/lib may lose its files at a reboot, so the boot guard will refuse.
  remedy: Install on a system whose root is on a disk.
  commands: []
  otherwise: []
- id: headers
  ok: true
  text: The headers of KERNEL are installed.
  remedy: ''
  commands: []
  otherwise: []
- id: tools
  ok: true
  text: make, the compiler and the linker are installed.
  remedy: ''
  commands: []
  otherwise: []
- id: source
  ok: true
  text: The source is AMD's amdgpu-dkms tree, /usr/src/amdgpu-6.8.5-2041575.24.04.
  remedy: ''
  commands: []
  otherwise: []
- id: patch
  ok: true
  text: 'The series applies without fuzz. The source does not need queue-sizes, which is left
    out: it has no check of a queue''s sizes.'
  remedy: ''
  commands: []
  otherwise: []
- id: disk
  ok: true
  text: There is room for the build (1.2 GiB).
  remedy: ''
  commands: []
  otherwise: []
- id: system-python
  ok: true
  text: /usr/bin/python3 can run the post-reboot scripts.
  remedy: ''
  commands: []
  otherwise: []
- id: dkms
  ok: true
  text: DKMS is healthy.
  remedy: ''
  commands: []
  otherwise: []
- id: stock-module
  ok: true
  text: The stock amdgpu stays in place, to fall back on.
  remedy: ''
  commands: []
  otherwise: []
- id: modprobe
  ok: true
  text: No modprobe rule is in the way of ours.
  remedy: ''
  commands: []
  otherwise: []
- id: boot-space
  ok: true
  text: /boot has room for a new initramfs.
  remedy: ''
  commands: []
  otherwise: []
- id: secure-boot
  ok: true
  text: Secure Boot is off, or asks for no signed modules.
  remedy: ''
  commands: []
  otherwise: []
- id: luks-prompt
  ok: true
  text: No disk asks for a passphrase at boot.
  remedy: ''
  commands: []
  otherwise: []
- id: newest-kernel
  ok: true
  text: KERNEL is the newest kernel.
  remedy: ''
  commands: []
  otherwise: []
- id: pytorch
  ok: true
  text: PyTorch 2.5.1+rocm6.2 is there to verify with.
  remedy: ''
  commands: []
  otherwise: []
- id: no-other-run
  ok: true
  text: No other run is in progress.
  remedy: ''
  commands: []
  otherwise: []
steps:
- Put the boot guard and the post-reboot scripts in /usr/lib/rdna1fix
- Add /lib/modprobe.d/zz-rdna1fix.conf
- Rebuild that kernel's initramfs, so that it leaves amdgpu to the guard
- Enable the boot units in /etc/systemd/system
- Add a kernel hook to /etc/kernel/postinst.d and /etc/kernel/header_postinst.d
- Grant one trial boot
patches:
- fine-grained-vram
cautions:
- The patch fine-grained-vram is experimental. It gives the card a fine-grained VRAM pool; no
  report shows that this stops a crash.
- HSA_FORCE_FINE_GRAIN_PCIE=1 tries such a pool for one program, with no reboot.
- A PyTorch built for your card, with no override, has a better record. `rdna1fix fix` tries
  that first.
- 'If anything goes wrong, hold the power button and start again: the stock driver is back.'
test:
  user: alice
  python: /home/alice/venv/bin/python
  variables:
    PATH: /usr/sbin:/usr/bin
  need: training
  timeout: 180.0
  slot: '0000:03:00.0'
  index: null
  rocm: ''
  refused_runtime: ''
baseline: null
recovered: false
