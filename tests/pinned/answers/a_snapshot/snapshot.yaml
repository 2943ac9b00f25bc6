format: rdna1fix-snapshot
schema: 1
system:
  kernel: 6.8.0-45-default
  distro: ubuntu
  distro_like:
  - debian
  distro_version: '24.04'
  distro_name: Ubuntu
  container: null
  wsl: false
  immutable: false
driver:
  loaded: true
  version: null
  dkms_tree: null
  flavour: in-tree
  blocks:
  - path: /etc/modprobe.d/off.conf
    number: 1
    text: blacklist amdgpu
  - path: /proc/cmdline
    number: 0
    text: nomodeset
  patches: []
  tree_checks_queues: null
pci:
- slot: '0000:03:00.0'
  device_id: 29471
  revision: 193
  driver: amdgpu
  render_minor: 128
  vram_total: 6425673728
  vram_used: 209715200
  vram_visible: 268435456
  bar_size: null
  vbios: null
- slot: '0000:04:00.0'
  device_id: 5710
  revision: 193
  driver: amdgpu
  render_minor: 129
  vram_total: 536870912
  vram_used: 209715200
  vram_visible: 268435456
  bar_size: null
  vbios: null
nodes:
- index: 0
  properties:
    simd_count: 0
    mem_banks_count: 1
    caches_count: 0
    io_links_count: 2
    cpu_core_id_base: 0
    simd_id_base: 0
    gfx_target_version: 0
    vendor_id: 0
    device_id: 0
    drm_render_minor: 0
    hive_id: 0
    max_engine_clk_ccompute: 3000
  banks:
  - heap_type: 0
    size: 17179869184
    flags: 0
  links:
  - type: 2
    node_to: 1
    flags: 3
  - type: 2
    node_to: 2
    flags: 3
  denied: false
- index: 1
  properties:
    cpu_cores_count: 0
    simd_count: 72
    mem_banks_count: 1
    caches_count: 1
    io_links_count: 1
    p2p_links_count: 0
    cpu_core_id_base: 0
    simd_id_base: 2147487744
    max_waves_per_simd: 20
    lds_size_in_kb: 64
    gds_size_in_kb: 0
    num_gws: 0
    wave_front_size: 32
    array_count: 4
    simd_arrays_per_engine: 2
    cu_per_simd_array: 10
    simd_per_cu: 2
    max_slots_scratch_cu: 32
    gfx_target_version: 100100
    vendor_id: 4098
    device_id: 29471
    location_id: 768
    domain: 0
    drm_render_minor: 128
    hive_id: 0
    num_sdma_engines: 2
    num_sdma_xgmi_engines: 0
    num_sdma_queues_per_engine: 8
    num_cp_queues: 24
    max_engine_clk_fcompute: 1780
    local_mem_size: 0
    fw_version: 151
    capability: 138453632
    sdma_fw_version: 35
    unique_id: 0
    num_xcc: 1
    max_engine_clk_ccompute: 3000
  banks:
  - heap_type: 2
    size: 6425673728
    flags: 0
  links:
  - type: 2
    node_to: 0
    flags: 1
  denied: false
- index: 2
  properties:
    cpu_cores_count: 0
    simd_count: 4
    mem_banks_count: 1
    caches_count: 1
    io_links_count: 1
    p2p_links_count: 0
    cpu_core_id_base: 0
    simd_id_base: 2147487744
    max_waves_per_simd: 20
    lds_size_in_kb: 64
    gds_size_in_kb: 0
    num_gws: 0
    wave_front_size: 32
    array_count: 4
    simd_arrays_per_engine: 2
    cu_per_simd_array: 10
    simd_per_cu: 2
    max_slots_scratch_cu: 32
    gfx_target_version: 100306
    vendor_id: 4098
    device_id: 5710
    location_id: 1024
    domain: 0
    drm_render_minor: 129
    hive_id: 0
    num_sdma_engines: 2
    num_sdma_xgmi_engines: 0
    num_sdma_queues_per_engine: 8
    num_cp_queues: 24
    max_engine_clk_fcompute: 1780
    local_mem_size: 0
    fw_version: 151
    capability: 138453632
    sdma_fw_version: 35
    unique_id: 0
    num_xcc: 1
    max_engine_clk_ccompute: 3000
  banks:
  - heap_type: 2
    size: 536870912
    flags: 0
  links:
  - type: 2
    node_to: 0
    flags: 1
  denied: false
devices:
- path: /dev/kfd
  access: ok
  mode: 438
  group: null
  joined_group: false
- path: /dev/dri/renderD128
  access: ok
  mode: 438
  group: null
  joined_group: false
- path: /dev/dri/renderD129
  access: ok
  mode: 438
  group: null
  joined_group: false
environment:
  variables: {}
  origins: []
  of_process: null
  programs: []
stack:
  python: null
  python_version: null
  torch: null
  numpy_version: null
  glibc_version: null
  runtime_version: null
  runtime_path: null
  miopen_version: null
  libraries: []
  executable_stacks: []
  others: []
  is_shared: false
log_events: []
modules:
  dkms:
  - module: amdgpu
    version: 6.8.5
    state: added
    kernel: null
    arch: null
    notes: []
  failed_builds: []
  kernels: []
  headers: []
  secure_boot:
    enforced: false
    key: /var/lib/dkms/mok.key
    certificate: /var/lib/dkms/mok.pub
    has_certificate: false
    enrolled: null
  install:
    installed: false
    journal: null
    busy: false
    kernels: []
    stock_because: null
    rolled_back: null
  our_files: []
  ours_running: false
freezes: []
gaps: []
made_up: false
logs: 0
ollama: null
