exit: 0
schema: 1
id: isa-mismatch
title: The card is given code for another instruction set
text: |-
  `HSA_OVERRIDE_GFX_VERSION` changes only the name under which ROCm picks code. The card stays what
  it is. Code for gfx1030 differs from code for RDNA1 in ways that matter:

  - It uses dot-product instructions that gfx1010 does not have. Plain fp16 arithmetic compiles to
    them. gfx1011 and gfx1012 have them, so their code is unsafe on gfx1010 too.
  - It puts offsets into flat memory instructions. RDNA1 has an erratum that ignores such an offset,
    so the access should go to a wrong address without any trap.
  - From ROCm 6.1 the runtime also picks copy packets and cache flushes by the false name.

  A program survives only while its kernels happen to avoid all of this. Owners report that fp32
  work on the ROCm 5.2 wheel does, which is why this is a warning there and an error elsewhere. Why
  later versions fault has not been bisected; the instruction set is the best-supported cause.

  Remove the override and use a build that has code for your card. `rdna1fix audit --deep` counts
  both hazards in your own libraries.
sources:
- ROCR-Runtime, `amd_gpu_agent.cpp` and `amd_blit_sdma.cpp`
- 'LLVM''s AMDGPU back end: the features `dot*-insts` and `flat-segment-offset-bug`'
- https://github.com/ROCm/ROCm/issues/2527
