exit: 3
schema: 1
error:
  message: No profile is saved.
  hint: |-
    Find one with:
        rdna1fix fix
  exit: 3
