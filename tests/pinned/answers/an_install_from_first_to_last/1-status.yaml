exit: 0
schema: 1
state: not-installed
summary: No kernel patch is installed.
reason: ''
command: null
kernel: KERNEL
patched: false
kernels: []
recovered: false
projects: []
unused: []
disk_bytes: 0
