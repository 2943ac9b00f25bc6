|
  # Only rdna1fix-guard.service pulls this in, so nothing is held in a boot that lacks the guard.
  [Unit]
  Description=rdna1fix: keep amdgpu back until the boot guard has decided
  DefaultDependencies=no
  Before=systemd-udev-trigger.service systemd-modules-load.service
  RefuseManualStart=yes

  [Service]
  Type=oneshot
  RemainAfterExit=yes
  ExecStart=/bin/sh /usr/lib/rdna1fix/boot-guard hold
  TimeoutStartSec=30
