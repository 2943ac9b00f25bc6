|
  [Unit]
  Description=rdna1fix: check the patched amdgpu, without GPU work
  After=rdna1fix-guard.service

  [Service]
  Type=oneshot
  RemainAfterExit=yes
  ExecStart=/usr/lib/rdna1fix/verify --record-checks
  TimeoutStartSec=120
