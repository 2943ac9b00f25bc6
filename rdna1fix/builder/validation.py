"""Check a finished module against the kernel that it is for."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdna1fix import elf
from rdna1fix.builder import ctext
from rdna1fix.builder.module import Module
from rdna1fix.builder.target import Kernel
from rdna1fix.errors import Failed
from rdna1fix.identity import MODULE_VERSION_MARK

_HINT = "The module was thrown away. Check that the headers belong to the installed kernel."


def exports(tables: Sequence[Path]) -> Mapping[str, int]:
    """Return the CRC of each symbol that these Module.symvers files export."""
    rows = (line.split("\t") for path in tables for line in ctext.read(path).splitlines())
    return {row[1]: int(row[0], 16) for row in rows if len(row) > 2}


def recorded_crcs(module: Module) -> Mapping[str, int]:
    """Return the CRC that the module expects for each import. Kernels use three layouts."""
    if crcs := module.body(module.named("__version_ext_crcs")):
        names = module.body(module.named("__version_ext_names")).decode("latin-1").split("\0")
        return dict(zip(names, (crc for (crc,) in struct.iter_unpack("<I", crcs)), strict=False))
    table = module.body(module.named("__versions"))
    # An entry is 64 bytes and starts with the CRC, or it starts with its length and then the CRC.
    has_lengths = any(table[4:8])
    found, at = {}, 0
    while at + 8 < len(table):
        first, second = struct.unpack_from("<II", table, at)
        if has_lengths:
            length, crc = first, second
        else:
            length, crc = 64, first
        if not length:
            break
        found[table[at + 8 : at + length].split(b"\0")[0].decode("latin-1")] = crc
        at += length
    return found


def check(
    module: Module,
    kernel: Kernel,
    stock: Module | None,
    siblings: Sequence[Path],
    parameters: Sequence[str],
) -> str:
    """Check that the kernel can load the module, and return a line that says what was checked.

    Raises `Failed` if it cannot. `siblings` are the Module.symvers files of other modules that this
    one may import from. `parameters` has one module parameter for each of our patches.
    """
    vermagic = "".join(module.info("vermagic")[:1])
    expected = stock.info("vermagic")[0] if stock else None
    if vermagic.split()[:1] != [kernel.release] or expected not in (None, vermagic):
        wanted = (expected or kernel.release).strip()
        raise Failed(f"The module is for {vermagic.strip()!r}, not {wanted!r}.", _HINT)
    _check_ours(module, parameters)
    available = exports([kernel.headers / "Module.symvers", *siblings])
    needed = [name for name, symbol in module.imported.items() if symbol.binding != elf.WEAK]
    if missing := [name for name in needed if name not in available]:
        raise Failed(f"Kernel {kernel.release} does not export {', '.join(missing[:5])}.", _HINT)
    if "CONFIG_MODVERSIONS" not in kernel.config:
        return f"vermagic and {len(needed)} imports match the kernel"
    recorded = recorded_crcs(module)
    if wrong := [n for n in (*needed, "module_layout") if recorded.get(n) != available.get(n)]:
        raise Failed(f"The CRC of {', '.join(wrong[:5])} is not kernel {kernel.release}'s.", _HINT)
    return f"vermagic, and {len(needed)} imports with their CRCs, match the kernel"


def _check_ours(module: Module, parameters: Sequence[str]) -> None:
    lacking = [f"the parameter {name}" for name in parameters if name not in module.parameters]
    if MODULE_VERSION_MARK not in "".join(module.info("version")[:1]):
        lacking.append("our version")
    if lacking:
        raise Failed(
            f"The module lacks {' and '.join(lacking)}.",
            "It was thrown away. Check that no --patch removes one or sets another MODULE_VERSION.",
        )
