exit: 0
schema: 1
gpus:
- pci_slot: '0000:03:00.0'
  device_id: '0x731f'
  name: Navi 10 (RX 5600, RX 5700)
  family: RDNA1
  integrated: false
  gfx: gfx1010
  effective_gfx: gfx1030
  fine_grained_vram: false
  node_id: 1
  hip_index: 0
  compute_units: 36
  wavefront_size: 32
  vram:
    total: 6425673728
    used: 420478976
    free: 6005194752
    pressure: low
  bar_size: 268435456
  firmware:
    mec: 151
    sdma: 35
    vbios: null
  atomics: true
  lacks:
  - dot products
  - working flat-address offsets
  - matrix instructions
  - bf16 arithmetic
