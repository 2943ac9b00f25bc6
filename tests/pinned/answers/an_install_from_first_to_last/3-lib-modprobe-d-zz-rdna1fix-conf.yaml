|
  # Written by rdna1fix; `rdna1fix rollback` removes it. Do not delete it by hand.

  # The patched module answers to the same PCI ids. Only the boot guard may load it.
  blacklist amdgpu_rdna1fix
  install amdgpu_rdna1fix /sbin/modprobe amdgpu

  # Load the stock module, except in an initramfs (systemd's, plain dracut's, initramfs-tools',
  # mkinitcpio's) and while the boot guard is deciding.
  install amdgpu [ -e /etc/initrd-release ] || [ -e /usr/lib/initrd-release ] || [ -e /conf/initramfs.conf ] || [ -e /buildconfig ] || [ -e /run/rdna1fix/hold ] || /sbin/modprobe --ignore-install amdgpu $CMDLINE_OPTS
