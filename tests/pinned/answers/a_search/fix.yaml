exit: 0
schema: 1
dry_run: false
edited: []
passed: true
ending: fixed
route: native-build
start: null
notes:
- text: To start your program without `rdna1fix run`, run this again with --link.
  commands: []
attempts:
- step: own-torch
  route: native-build
  title: Your own PyTorch, with no override
  outcome: passed
  detail: fp32 inference works; training was not tested; fp16 was not tested.
  setup:
    python: TMP/vénv one/bin/python
    variables: {}
    unset:
    - HSA_OVERRIDE_GFX_VERSION
    name: ''
    miopen: true
    rocm: ''
  card_lost: false
  queue_refused: false
  program_failed: false
profile:
  setup:
    python: TMP/vénv one/bin/python
    variables:
      AMDGCN_USE_BUFFER_OPS: '0'
    unset:
    - HSA_OVERRIDE_GFX_VERSION
    name: ''
    miopen: true
    rocm: ''
  route: native-build
  need: inference
  summary: fp32 inference works; training was not tested; fp16 was not tested
  ground:
    card: 0x731f rev c1 with 6 GiB at 0000:03:00.0
    kernel: 6.8.0-45-generic
    torch: 2.13.0+rocm6.4
    rocm: ''
  project: ''
  replaces: TMP/vénv one/bin/python
  start: ''
  torch_from: []
  fp32: false
  detours_for: ''
  link: ''
  app: ''
  compared: ''
  former_folders: []
  project_inode: 0
stopped_by: null
bug_report: null
