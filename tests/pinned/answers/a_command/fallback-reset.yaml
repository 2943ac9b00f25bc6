exit: 0
schema: 1
dry_run: false
existed: false
path: TMP/home/.config/rdna1fix/profile.json
