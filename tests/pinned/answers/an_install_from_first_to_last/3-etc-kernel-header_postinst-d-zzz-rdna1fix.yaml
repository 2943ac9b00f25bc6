"#!/bin/sh\n# Written by rdna1fix: gives a new kernel the patched amdgpu, if its exact source\
  \ is here.\n# Whatever happens it exits with 0, so that the kernel's own installation goes\
  \ on.\n\nupdate() {\n\t/usr/lib/rdna1fix/kernel-update \"$1\" </dev/null >&2 || echo \"rdna1fix:\
  \ $1 will boot its stock amdgpu\" >&2\n}\n\ncase ${1:-} in\n'' | remove) ;;\nadd) update \"\
  ${2:-}\" ;; # kernel-install\n--paths)                # pacman, with usr/lib/modules/KERNEL/...\
  \ on standard input\n\tcut -d/ -f4 | sort -u | while read -r kernel; do update \"$kernel\"\
  ; done\n\t;;\n*) update \"$1\" ;; # Debian's image and headers packages\nesac\nexit 0\n"
