"#!/bin/sh\n# rdna1fix's boot guard: decides, once in each boot, which amdgpu module is loaded.\n\
  # After any doubt or failure it loads the stock module. It needs no Python and no boot loader.\n\
  #\n#   hold               before udev: stop the stock module from loading, if ours may be\
  \ needed\n#   start              once the disks are writable: record the attempt, then load\
  \ our module\n#   release            end the hold, and load the stock module if no amdgpu\
  \ is loaded\n#   stop               at shutdown: write down that this boot ended cleanly\n\
  #   fingerprint K      print the hashes of kernel K's stock and patched modules\nset -fu\n\
  umask 022\nexport PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C\n\nstate=/var/lib/rdna1fix\n\
  run=/run/rdna1fix\nread -r kernel </proc/sys/kernel/osrelease\nread -r boot </proc/sys/kernel/random/boot_id\n\
  trial=$state/kernels/$kernel\n\n# Replace a file, and return only when that is on the disk.\n\
  put() {\n\tprintf '%s\\n' \"$2\" >\"$1.new\" && sync \"$1.new\" && mv -f \"$1.new\" \"$1\"\
  \ && sync \"${1%/*}\"\n}\n\n# Remove a file, and return only when that is on the disk.\ndrop()\
  \ {\n\trm -f \"$1\" && [ ! -e \"$1\" ] && sync \"${1%/*}\"\n}\n\nfingerprint() {\n\tstock=$(modinfo\
  \ -k \"$1\" -n amdgpu) && ours=$(modinfo -k \"$1\" -n amdgpu_rdna1fix) &&\n\t\tsha256sum \"\
  $stock\" \"$ours\"\n}\n\n# Set last_boot, stage and strikes. A strike is a boot with our module\
  \ that did not end cleanly.\n# A record that cannot be read counts as too many strikes.\n\
  read_attempt() {\n\tlast_boot='' stage='' strikes=0\n\t[ ! -e \"$trial/attempt\" ] || read\
  \ -r last_boot stage strikes _ <\"$trial/attempt\"\n\tcase $strikes in [0-9]) ;; *) strikes=2\
  \ ;; esac\n}\n\n# Succeed if this kernel has a trial boot left, or its patch has been verified.\n\
  wanted() {\n\t[ -e \"$trial/token\" ] || [ -e \"$trial/kept\" ]\n}\n\n# Succeed if the kernel\
  \ command line asks for a rescue boot or switches rdna1fix off.\nswitched_off() {\n\tread\
  \ -r arguments </proc/cmdline\n\tfor word in $arguments; do\n\t\tcase $word in\n\t\trdna1fix.off\
  \ | nomodeset | single | recovery | rescue | emergency) return 0 ;;\n\t\tsystemd.unit=rescue.target\
  \ | systemd.unit=emergency.target) return 0 ;;\n\t\tesac\n\tdone\n\treturn 1\n}\n\n# Succeed\
  \ in an offline update. That boot only installs packages, so nobody could verify in it.\n\
  updating() {\n\t[ -L /system-update ] || [ -L /etc/system-update ]\n}\n\n# Succeed if the\
  \ owner has blocked amdgpu, or given it an install rule of their own.\noverruled() {\n\tmodprobe\
  \ --showconfig | grep -E '^(blacklist amdgpu$|install amdgpu )' | grep -qv rdna1fix\n}\n\n\
  # Succeed if our state is not stored on a disk. A used trial would then return after a power\
  \ cut.\nforgetful() {\n\tcase $(stat -f -c %T \"$trial\") in overlay* | tmpfs | ramfs) return\
  \ 0 ;; esac\n\treturn 1\n}\n\n# Print why this boot must be a stock one, or nothing. rdna1fix\
  \ has a sentence for each word.\nobstacle() {\n\tif [ -e \"$state/journal.json\" ]; then echo\
  \ unfinished\n\telif ! wanted || [ -e \"$trial/testing\" ] || [ \"$strikes\" -ge 2 ]; then\
  \ echo spent\n\telif [ -n \"$unclean\" ]; then echo unclean\n\telif switched_off; then echo\
  \ off\n\telif updating; then echo updating\n\telif overruled; then echo overruled\n\telif\
  \ [ -d /sys/module/amdgpu ]; then echo preloaded\n\telif forgetful; then echo forgetful\n\t\
  elif ! now=$(fingerprint \"$kernel\") || [ \"$now\" != \"$(cat \"$trial/fingerprint\")\" ];\
  \ then echo changed\n\tfi\n}\n\n# Count a strike and remove the token before our module loads,\
  \ in case it crashes the machine.\nuse_up_try() {\n\tstrikes=$((strikes + 1))\n\tput \"$trial/attempt\"\
  \ \"$boot loading $strikes\" && drop \"$trial/token\"\n}\n\nload_ours() {\n\t# modprobe goes\
  \ by the file's name, so it would not pass on what is set for amdgpu.\n\toptions=$(modprobe\
  \ --showconfig | sed -n 's/^options amdgpu //p')\n\t# Turn on each patch that this module\
  \ has.\n\tpatches=$(modinfo -k \"$kernel\" -F parm amdgpu_rdna1fix | sed -nE 's/^(rdna1fix_fine_grain|rdna1fix_queue_sizes):.*/\\\
  1=1/p')\n\t# shellcheck disable=SC2086 # a list of words\n\tif said=$(modprobe --ignore-install\
  \ --first-time amdgpu_rdna1fix $options $patches 2>&1); then\n\t\tput \"$trial/attempt\" \"\
  $boot running $strikes\"\n\t\techo \"rdna1fix: loaded the patched amdgpu\"\n\telse\n\t\tput\
  \ \"$trial/attempt\" \"$boot failed $strikes\n$said\"\n\t\techo \"rdna1fix: the patched amdgpu\
  \ did not load: $said\"\n\tfi\n}\n\ndecide() {\n\tread_attempt\n\twhy=$(obstacle)\n\tif [\
  \ -z \"$why\" ] && [ -n \"$opened\" ] && use_up_try; then\n\t\tload_ours\n\telse\n\t\techo\
  \ \"${why:=unwritable}\" >\"$run/stock\"\n\t\techo \"rdna1fix: this boot uses the stock amdgpu\
  \ ($why)\"\n\tfi\n}\n\nhold() {\n\t# If the state folder is missing, /var may not be mounted\
  \ yet. So hold in that case too.\n\tif [ ! -e \"$run/decided\" ] && { wanted || [ ! -d \"\
  $state\" ]; }; then\n\t\tmkdir -p \"$run\" && : >\"$run/hold\"\n\tfi\n}\n\nrelease() {\n\t\
  [ -e \"$run/hold\" ] || return 0\n\trm -f \"$run/hold\"\n\t[ -d /sys/module/amdgpu ] || modprobe\
  \ --use-blacklist amdgpu\n}\n\nstart() {\n\tunclean='' opened=''\n\t[ ! -e \"$state/open-boot\"\
  \ ] || unclean=yes\n\tput \"$state/open-boot\" \"$boot\" && opened=yes\n\t# systemd may start\
  \ this unit again in a boot that has its driver.\n\tif [ ! -e \"$run/decided\" ] && mkdir\
  \ -p \"$run\" && : >\"$run/decided\"; then\n\t\tdecide\n\tfi\n\trelease\n\treturn 0\n}\n\n\
  # Succeed if the power button was pressed. An owner who holds it down on a frozen machine\
  \ also\n# starts an orderly shutdown, which may get here before the power goes off.\nended_by_button()\
  \ {\n\tjournalctl --quiet --boot --since=-5min _COMM=systemd-logind 2>/dev/null |\n\t\tgrep\
  \ -q 'Power key pressed'\n}\n\nstop() {\n\t[ \"$(systemctl is-system-running)\" = stopping\
  \ ] || return 0\n\tread -r taint </proc/sys/kernel/tainted\n\t[ $((taint & (128 | 16384)))\
  \ -eq 0 ] || return 0 # After an oops or a soft lock-up, the end is not clean.\n\tread_attempt\n\
  \tif [ \"$last_boot $stage\" = \"$boot running\" ]; then\n\t\tput \"$trial/attempt\" \"$boot\
  \ closed 0\"\n\t\tif ended_by_button; then return 0; fi\n\tfi\n\tdrop \"$state/open-boot\"\
  \n}\n\ncase ${1:-} in\nhold) hold ;;\nstart) start ;;\nrelease) release ;;\nstop) stop ;;\n\
  fingerprint) fingerprint \"${2:-$kernel}\" ;;\n*)\n\techo \"usage: $0 hold | start | release\
  \ | stop | fingerprint [KERNEL]\" >&2\n\texit 2\n\t;;\nesac\n"
