"""Read LLVM's names for AMD's processors from targets, file names and code objects."""

import re

from rdna1fix.elf import Damaged, Elf

SPIRV = "amdgcnspirv"
"""Code that the runtime compiles for whatever card it finds."""

PROCESSOR = rf"gfx\d{{1,2}}(?:-\d)?-generic|gfx\d{{1,2}}[0-9a-f]{{2}}|{SPIRV}"
TARGET = re.compile(rf"({PROCESSOR})((?::[a-z]+[+-])*)", re.ASCII)

_AMDGPU, _CODE_OBJECT_V4 = 224, 2
#: `EF_AMDGPU_MACH` in LLVM's BinaryFormat/ELF.h, from 0x20 on. A dash is a number not in use.
_MACHINES = """
    600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950
    1310 9-generic 10-1-generic 10-3-generic 11-generic 1152 - 1154
    1153 12-generic 1251 12-5-generic 1172 1170 1171 9-4-generic
"""
MACHINES = {0x20 + n: f"gfx{name}" for n, name in enumerate(_MACHINES.split()) if name != "-"}

#: The processors that run each generic target's code, from LLVM's AMDGPUUsage.
GENERIC = {
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx942", "gfx950"),
    "gfx10-1-generic": ("gfx1010", "gfx1011", "gfx1012", "gfx1013"),
    "gfx10-3-generic": tuple(f"gfx103{n}" for n in range(7)),
    "gfx11-generic": tuple(f"gfx11{family}{n}" for family in "05" for n in range(4)),
    "gfx12-generic": ("gfx1200", "gfx1201"),
}


def processor(target: str) -> str:
    """Return a target without its features: `gfx1010` for `gfx1010:xnack-`."""
    return target.partition(":")[0]


def in_file_name(name: str) -> str | None:
    """Return the target in a name such as `Kernels.so-000-gfx90a-xnack-.hsaco`."""
    match = re.search(rf"({PROCESSOR})(?:[-:](xnack[+-]))?", name, re.ASCII)
    if not match:
        return None
    return ":".join(filter(None, match.groups()))


def of_code_object(file: Elf) -> str | None:
    """Return the target of a bare code object, or None if the file is for the CPU."""
    if file.machine != _AMDGPU:
        return None
    if (number := file.flags & 0xFF) not in MACHINES:
        raise Damaged(f"a code object for an unknown processor (number {number:#x})")
    target = MACHINES[number]
    if file.abi < _CODE_OBJECT_V4:
        if file.flags & 0x100:
            target += ":xnack+"
        return target
    signs = {2: "-", 3: "+"}  # Each feature has two bits. 0 is "not supported", and 1 is "any".
    for feature, shift in (("sramecc", 10), ("xnack", 8)):
        state = (file.flags >> shift) & 3
        if state in signs:
            target += f":{feature}{signs[state]}"
    return target
