format: rdna1fix-install-setup
schema: 1
tester:
  user: alice
  python: /home/alice/venv/bin/python
  variables:
    PATH: /usr/sbin:/usr/bin
  need: training
  timeout: 180.0
  slot: '0000:03:00.0'
  index: null
  rocm: ''
  refused_runtime: ''
recipe: 80656fe916c4f404aef23b8a68548428618b97573091fbfed85bea8005a4b797
device_ids:
- 29471
patches: {}
baseline: null
stock_complaints: []
series:
- fine-grained-vram
- queue-sizes
