schema: 1
dry_run: true
refused: null
steps:
- id: native-build-venv
  route: native-build
  title: PyTorch built for gfx1010, with no override, using your own packages
  commands:
  - RDNA1FIX_SITE='~/venv/lib/.../site-packages' RDNA1FIX_TORCH=TMP/home/.local/share/rdna1fix/torch/torch-gfx1010-...
    rdna1fix smoke --python '~/venv/bin/python'
  only_if_queue_refused: false
- id: miopen-native-build-venv
  route: miopen-only
  title: Other MIOpen settings for the new PyTorch
  commands:
  - RDNA1FIX_SITE='~/venv/lib/.../site-packages' RDNA1FIX_TORCH=TMP/home/.local/share/rdna1fix/torch/torch-gfx1010-...
    rdna1fix fallback --python '~/venv/bin/python'
  only_if_queue_refused: false
- id: rocm-5.2-venv
  route: rocm-5.2
  title: PyTorch 1.13.1 on ROCm 5.2, with the override, in a new venv
  commands:
  - RDNA1FIX_SITE=TMP/home/.local/share/rdna1fix/venvs/torch-rocm5.2/lib/.../site-packages RDNA1FIX_TORCH=TMP/home/.local/share/rdna1fix/torch/torch-rocm5.2-...
    HSA_OVERRIDE_GFX_VERSION=10.3.0 rdna1fix smoke --python TMP/home/.local/share/rdna1fix/venvs/torch-rocm5.2/bin/python
  only_if_queue_refused: false
- id: kernel-patch
  route: kernel-patch
  title: A patched amdgpu with a fine-grained pool (experimental)
  commands:
  - sudo HSA_OVERRIDE_GFX_VERSION=10.3.0 rdna1fix install --only fine-grained-vram --fetch-source
    --python '~/venv/bin/python'
  only_if_queue_refused: false
edits: []
carry: []
left_behind: []
