exit: 0
schema: 1
python: TMP/vénv one/bin/python
set:
  AMDGCN_USE_BUFFER_OPS: '0'
  VIRTUAL_ENV: TMP/vénv one
unset:
- HSA_OVERRIDE_GFX_VERSION
prepend:
  PATH: TMP/vénv one/bin
warnings: []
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
