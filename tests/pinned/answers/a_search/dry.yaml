exit: 0
schema: 1
dry_run: true
passed: false
saved: null
obstacle: null
profiles:
- name: default
  about: MIOpen's own choice
  set:
    MIOPEN_USER_DB_PATH: TMP/home/.cache/rdna1fix/miopen/default/db
    MIOPEN_CUSTOM_CACHE_DIR: TMP/home/.cache/rdna1fix/miopen/default/kernels
  unset:
  - HSA_OVERRIDE_GFX_VERSION
  miopen: true
  status: skipped
  passed: false
  recalled: false
  report: null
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
