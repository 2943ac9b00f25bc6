exit: 0
schema: 1
findings:
- id: app-incomplete
  title: The app lacks some of its requirements
- id: bc250
  title: The BC-250 needs advice of its own
- id: boot-full
  title: /boot has no room for an initramfs
- id: build-lacks-target
  title: A part of a source build does not support the target
- id: dkms-build-failed
  title: DKMS did not build amdgpu
- id: dkms-headers-missing
  title: DKMS has no headers for this kernel
- id: dkms-stale
  title: DKMS's records do not match the disk
- id: dkms-wrong-kernel
  title: DKMS built amdgpu for another kernel
- id: driver-blacklisted
  title: Something keeps amdgpu from loading
- id: driver-not-loaded
  title: The amdgpu driver is not loaded
- id: exec-stack
  title: An old wheel's library asks for an executable stack
- id: fixed
  title: A saved profile makes this work
- id: gpu-fault
  title: A kernel faulted on the GPU
- id: gpu-hang
  title: The GPU timed out or was reset
- id: gpu-hidden
  title: A visibility variable hides the card
- id: gpu-not-found
  title: The program found no GPU
- id: igpu-dropped
  title: ollama took the card for an integrated GPU
- id: igpu-visible
  title: An integrated GPU is visible beside the card
- id: isa-mismatch
  title: The card is given code for another instruction set
- id: kernels-missing
  title: A library has no code for this GPU
- id: kfd-missing
  title: /dev/kfd does not exist
- id: kfd-permission
  title: You cannot open /dev/kfd or the card's render node
- id: kfd-rejected-gpu
  title: The compute driver did not take the card
- id: library-missing
  title: A ROCm library cannot be loaded
- id: link-lost
  title: The link in your environment is gone
- id: log-unrecognised
  title: A log that rdna1fix does not understand
- id: mem-flags-patched
  title: The driver has the memory-flag patch, which does nothing
- id: memory-model-mismatch
  title: No fine-grained VRAM pool; unproven as a cause
- id: miopen-compile-failed
  title: MIOpen could not compile a kernel
- id: miopen-db-missing
  title: MIOpen has no prebuilt kernels for this GPU
- id: miopen-env-invalid
  title: A MIOpen variable has a value that MIOpen rejects
- id: module-key-rejected
  title: Secure Boot refuses the module
- id: nan-output
  title: The program computed NaNs
- id: needs-nvidia
  title: The program needs an NVIDIA card
- id: no-rdna1-gpu
  title: No RDNA1 card is present
- id: numpy-abi
  title: This PyTorch cannot use NumPy 2
- id: out-of-memory
  title: Memory ran out
- id: override-elsewhere
  title: A file sets the override for other shells or services
- id: override-ineffective
  title: A per-node override reaches no GPU
- id: override-invalid
  title: The override cannot be parsed, so ROCm will not start
- id: override-unknown-target
  title: The override names no target, so the GPU vanishes
- id: override-wrong-gpu
  title: The override turns a GPU into another family
- id: patch-inactive
  title: The patched module is installed, but the stock one runs
- id: pcie-atomics
  title: The card's PCIe link has no atomics
- id: program-crashed
  title: The program crashed
- id: queue-size-mismatch
  title: The kernel refuses ROCm's queue
- id: smoke-froze
  title: The machine went down during a smoke test
- id: tensile-missing
  title: rocBLAS has no data for this GPU
- id: torch-not-rocm
  title: This PyTorch is not a ROCm build
- id: vulkan-device-lost
  title: Vulkan lost the device
programs:
- id: pytorch
  name: PyTorch
  linux: works
  windows: works
- id: sd.next
  name: SD.Next
  linux: not known
  windows: not known
- id: forge
  name: Forge
  linux: not known
  windows: not known
- id: automatic1111
  name: AUTOMATIC1111
  linux: partly
  windows: partly
- id: comfyui
  name: ComfyUI
  linux: partly
  windows: partly
- id: ultralytics
  name: Ultralytics
  linux: not known
  windows: not known
- id: unsloth
  name: Unsloth
  linux: partly
  windows: partly
- id: llama.cpp
  name: llama.cpp
  linux: works
  windows: works
- id: ollama
  name: ollama
  linux: works
  windows: works
- id: lm-studio
  name: LM Studio
  linux: works
  windows: not known
- id: whisper.cpp
  name: whisper.cpp
  linux: not known
  windows: not known
- id: faster-whisper
  name: faster-whisper
  linux: 'no'
  windows: partly
- id: tensorflow
  name: TensorFlow
  linux: 'no'
  windows: not known
- id: onnx-runtime
  name: ONNX Runtime
  linux: not known
  windows: not known
- id: blender
  name: Blender
  linux: works
  windows: works
- id: opencl
  name: OpenCL
  linux: partly
  windows: not known
- id: bitsandbytes
  name: bitsandbytes
  linux: not known
  windows: not known
- id: xformers
  name: xformers
  linux: 'no'
  windows: 'no'
- id: flash-attention
  name: flash-attention
  linux: 'no'
  windows: 'no'
