exit: 1
schema: 1
ok: false
targets:
- gfx1010
libraries:
- path: /bin/true
  targets: []
  role: other
  needed: true
  bundles: []
  verdicts:
  - target: gfx1010
    state: missing
    bundles_with: 0
    bundles: 0
    fails: true
    reason: null
  error: null
  note: null
notes: []
