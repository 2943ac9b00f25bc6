exit: 0
schema: 1
ok: true
sources:
- path: REPO/kpatches/example
  version: null
  ok: true
  patches:
  - name: fine-grained-vram
    status: applies
    detail: ''
    undefined: []
  - name: queue-sizes
    status: not-needed
    detail: it has no check of a queue's sizes
    undefined: []
