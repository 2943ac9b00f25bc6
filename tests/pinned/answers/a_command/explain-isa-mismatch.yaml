exit: 0
schema: 1
id: isa-mismatch
title: The card is given code for another instruction set
text: |-
  `HSA_OVERRIDE_GFX_VERSION` changes only the name under which ROCm picks code. The card itself does
  not change. Code for gfx1030 differs from code for RDNA1 in ways that matter:

  - It uses dot-product instructions that gfx1010 does not have. Plain fp16 arithmetic compiles to
    them. gfx1011 and gfx1012 have them, so their code is unsafe on gfx1010 too.
  - It puts offsets into flat memory instructions. RDNA1 has a hardware bug that ignores such an
    offset. So we expect the access to go to a wrong address, with no error.
  - From ROCm 6.1 the runtime also picks copy packets and cache flushes by the false name.

  A program works only as long as its kernels happen to avoid all of this. Owners report that fp32
  work on the ROCm 5.2 wheel does avoid it. So this finding is a warning on that wheel, and an error
  on others. Nobody has traced which change makes later versions fail. The instruction set is the
  cause with the best evidence.

  Remove the override and use a build that has code for your card. `rdna1fix audit --deep` counts both
  kinds of unsafe instruction in your own libraries.
sources:
- ROCR-Runtime, `amd_gpu_agent.cpp` and `amd_blit_sdma.cpp`
- 'LLVM''s AMDGPU back end: the features `dot*-insts` and `flat-segment-offset-bug`'
- https://github.com/ROCm/ROCm/issues/2527
