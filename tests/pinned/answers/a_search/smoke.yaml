exit: 1
schema: 1
passed: false
summary: fp32 inference fails in Conv2d at 32 pixels; training fails in Conv2d backward; fp16
  fails in Conv2d
capabilities:
- name: inference
  works: false
  text: fp32 inference fails in Conv2d at 32 pixels
  needed: true
  partly: false
- name: training
  works: false
  text: training fails in Conv2d backward
  needed: false
  partly: false
- name: fp16
  works: false
  text: fp16 fails in Conv2d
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
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: matmul
  title: matmul
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: conv2d-32
  title: Conv2d at 32 pixels
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-42
  title: Conv2d at 42 pixels
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-44
  title: Conv2d at 44 pixels
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-64
  title: Conv2d at 64 pixels
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-224
  title: Conv2d at 224 pixels
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-1x1
  title: 1x1 Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-3x3
  title: 3x3 Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-7x7
  title: 7x7 Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-strided
  title: strided Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-dilated
  title: dilated Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-grouped
  title: grouped Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-depthwise
  title: depthwise Conv2d
  capability: inference
  status: error
  needed: true
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-transposed
  title: transposed Conv2d
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: batchnorm-inference
  title: BatchNorm
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: groupnorm
  title: GroupNorm
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: attention
  title: attention
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: upsample
  title: upsampling or pooling
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: nonzero
  title: nonzero
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: unique
  title: unique
  capability: inference
  status: pass
  needed: true
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: nms
  title: torchvision's NMS
  capability: inference
  status: skipped
  needed: true
  optional: true
  detail: torchvision is not installed
  last_words: []
  kernel_messages: []
  layer: ''
- name: conv2d-backward
  title: Conv2d backward
  capability: training
  status: error
  needed: false
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: conv2d-backward-strided
  title: strided Conv2d backward
  capability: training
  status: error
  needed: false
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: batchnorm-training
  title: BatchNorm
  capability: training
  status: pass
  needed: false
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: fp16-matmul
  title: matmul
  capability: fp16
  status: pass
  needed: false
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: fp16-conv2d
  title: Conv2d
  capability: fp16
  status: error
  needed: false
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: fp16-autocast-step
  title: an autocast step
  capability: fp16
  status: error
  needed: false
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: layernorm
  title: LayerNorm
  capability: inference
  status: pass
  needed: false
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: conv2d-640
  title: Conv2d at 640 pixels
  capability: inference
  status: error
  needed: false
  optional: false
  detail: 'RuntimeError: no'
  last_words:
  - 'no'
  kernel_messages: []
  layer: ''
- name: lstm
  title: LSTM
  capability: inference
  status: pass
  needed: false
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: fp16-groupnorm
  title: GroupNorm
  capability: fp16
  status: pass
  needed: false
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: fp16-layernorm
  title: LayerNorm
  capability: fp16
  status: pass
  needed: false
  optional: false
  detail: ''
  last_words: []
  kernel_messages: []
  layer: ''
- name: fp16-attention
  title: attention
  capability: fp16
  status: pass
  needed: false
  optional: false
  detail: ''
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
