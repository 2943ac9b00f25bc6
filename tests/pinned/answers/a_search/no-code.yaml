exit: 1
schema: 1
dry_run: false
passed: false
saved: null
obstacle:
  id: no-code
  message: This PyTorch has no code for the card (it crashes in an element-wise kernel), so
    no MIOpen setting can help.
  hint: |-
    A PyTorch that is built for the card can help. For language models, Vulkan can help too. This command installs such a PyTorch:
        rdna1fix fix
profiles:
- name: default
  about: MIOpen's own choice
  set:
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/default/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/default/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: crash
  passed: false
  recalled: false
  report:
    passed: false
    summary: fp32 inference crashes in an element-wise kernel; training was not tested; fp16
      was not tested
    capabilities:
    - name: inference
      works: false
      text: fp32 inference crashes in an element-wise kernel
      needed: true
      partly: false
    - name: training
      works: null
      text: training was not tested
      needed: false
      partly: false
    - name: fp16
      works: null
      text: fp16 was not tested
      needed: false
      partly: false
    failed_layer: null
    need: inference
    cases:
    - name: startup
      title: start-up
      capability: inference
      status: pass
      needed: true
      optional: false
      detail: ''
      last_words: []
      kernel_messages: []
      layer: ''
    - name: copy-small
      title: a small copy
      capability: inference
      status: pass
      needed: true
      optional: false
      detail: ''
      last_words: []
      kernel_messages: []
      layer: ''
    - name: copy-large
      title: a large copy
      capability: inference
      status: pass
      needed: true
      optional: false
      detail: ''
      last_words: []
      kernel_messages: []
      layer: ''
    - name: elementwise
      title: an element-wise kernel
      capability: inference
      status: crash
      needed: true
      optional: false
      detail: the worker was killed by SIGABRT
      last_words:
      - 'HIP error: invalid device function'
      kernel_messages: []
      layer: ''
    - name: matmul
      title: matmul
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-32
      title: Conv2d at 32 pixels
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-42
      title: Conv2d at 42 pixels
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-44
      title: Conv2d at 44 pixels
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-64
      title: Conv2d at 64 pixels
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-224
      title: Conv2d at 224 pixels
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-1x1
      title: 1x1 Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-3x3
      title: 3x3 Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-7x7
      title: 7x7 Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-strided
      title: strided Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-dilated
      title: dilated Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-grouped
      title: grouped Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-depthwise
      title: depthwise Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-transposed
      title: transposed Conv2d
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: batchnorm-inference
      title: BatchNorm
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: groupnorm
      title: GroupNorm
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: attention
      title: attention
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: upsample
      title: upsampling or pooling
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: nonzero
      title: nonzero
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: unique
      title: unique
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: nms
      title: torchvision's NMS
      capability: inference
      status: skipped
      needed: true
      optional: false
      detail: not run after elementwise failed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-backward
      title: Conv2d backward
      capability: training
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-backward-strided
      title: strided Conv2d backward
      capability: training
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: batchnorm-training
      title: BatchNorm
      capability: training
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: fp16-matmul
      title: matmul
      capability: fp16
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: fp16-conv2d
      title: Conv2d
      capability: fp16
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: fp16-autocast-step
      title: an autocast step
      capability: fp16
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: layernorm
      title: LayerNorm
      capability: inference
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: conv2d-640
      title: Conv2d at 640 pixels
      capability: inference
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: lstm
      title: LSTM
      capability: inference
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: fp16-groupnorm
      title: GroupNorm
      capability: fp16
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: fp16-layernorm
      title: LayerNorm
      capability: fp16
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    - name: fp16-attention
      title: attention
      capability: fp16
      status: skipped
      needed: false
      optional: false
      detail: not needed
      last_words: []
      kernel_messages: []
      layer: ''
    python: TMP/vénv one/bin/python
    device:
      name: AMD Radeon RX 5600 XT
      torch: 2.13.0+rocm6.4
      hip: 6.4.0
      miopen: true
      index: 0
      gfx: gfx1010
      pci_slot: '0000:03:00.0'
      free_memory: 314572800
      kind: cpu
    self_test: false
    card_lost: ''
    findings: []
    rocm: ''
- name: no-gemm
  about: no convolution through rocBLAS
  set:
    MIOPEN_DEBUG_CONV_GEMM: '0'
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/no-gemm/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/no-gemm/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: skipped
  passed: false
  recalled: false
  report: null
- name: no-assembly
  about: no assembly kernels
  set:
    MIOPEN_DEBUG_GCN_ASM_KERNELS: '0'
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/no-assembly/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/no-assembly/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: skipped
  passed: false
  recalled: false
  report: null
- name: gemm-only
  about: every convolution through rocBLAS
  set:
    MIOPEN_DEBUG_CONV_WINOGRAD: '0'
    MIOPEN_DEBUG_CONV_DIRECT: '0'
    MIOPEN_DEBUG_CONV_FFT: '0'
    MIOPEN_DEBUG_CONV_IMPLICIT_GEMM: '0'
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/gemm-only/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/gemm-only/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: skipped
  passed: false
  recalled: false
  report: null
- name: opencl-direct
  about: the older direct kernels
  set:
    MIOPEN_DEBUG_CONV_GEMM: '0'
    MIOPEN_DEBUG_CONV_WINOGRAD: '0'
    MIOPEN_DEBUG_ENABLE_DEPRECATED_SOLVERS: '1'
    MIOPEN_FIND_MODE: NORMAL
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/opencl-direct/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/opencl-direct/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: skipped
  passed: false
  recalled: false
  report: null
- name: naive
  about: the plainest kernels
  set:
    MIOPEN_DEBUG_CONV_GEMM: '0'
    MIOPEN_DEBUG_CONV_WINOGRAD: '0'
    MIOPEN_DEBUG_CONV_FFT: '0'
    MIOPEN_DEBUG_CONV_IMPLICIT_GEMM: '0'
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/naive/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/naive/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: skipped
  passed: false
  recalled: false
  report: null
- name: no-miopen
  about: PyTorch's own kernels, without MIOpen
  set:
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/no-miopen/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/no-miopen/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: false
  status: skipped
  passed: false
  recalled: false
  report: null
