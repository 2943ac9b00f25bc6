exit: 3
schema: 1
error:
  message: There is nothing to verify. Installed, and waiting for a reboot. The next boot tries
    the patched module, once.
  hint: '`rdna1fix status` gives the next step.'
  exit: 3
