|
  # It starts before every ordinary service, the display manager included, and stops after them.
  [Unit]
  Description=rdna1fix: load the patched amdgpu, or the stock one
  DefaultDependencies=no
  Wants=rdna1fix-hold.service
  After=rdna1fix-hold.service systemd-remount-fs.service local-fs.target
  Before=sysinit.target shutdown.target
  Conflicts=shutdown.target

  [Service]
  Type=oneshot
  RemainAfterExit=yes
  ExecStart=/bin/sh /usr/lib/rdna1fix/boot-guard start
  ExecStop=/bin/sh /usr/lib/rdna1fix/boot-guard stop
  ExecStopPost=-/bin/sh /usr/lib/rdna1fix/boot-guard release
  TimeoutSec=120
