"""Swap the patched files into the distribution's own module, and compile nothing else."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rdna1fix import runner
from rdna1fix.dkms_templates.builder import STEP, Log, elf, hazards, kbuild, proof
from rdna1fix.dkms_templates.builder.elf import Elf
from rdna1fix.dkms_templates.builder.hazards import Declined
from rdna1fix.dkms_templates.builder.series import Files
from rdna1fix.dkms_templates.builder.source import Source
from rdna1fix.dkms_templates.builder.target import Kernel
from rdna1fix.errors import Failed, Refused
from rdna1fix.identity import MODULE_VERSION_MARK

# Stale type information goes. So does the new objects' seal table: objtool saw one file, and would
# seal functions whose address only the rest of the driver takes.
_LINKER_SCRIPT = """\
SECTIONS {
    /DISCARD/ : {
        *(.BTF) *(.BTF.base) *(.gnu_debuglink) *(.gnu_debugdata) *(.debug_*)
        *(.discard) *(.discard.*) new-*.o(.ibt_endbr_seal)
    }
}
"""
#: `intree` would hide that the module taints the kernel; the others describe the old source.
_STALE_INFO = ("intree=", "version=", "srcversion=")
_NOTE_HEADER = 16


@dataclass(frozen=True)
class _Swap:
    old: Elf
    new: Elf
    proof: proof.Proof


def find_stock(kernel: Kernel, given: Path | None, work: Path) -> Elf:
    """A copy in `work` of the distribution's module: never ours, nor another DKMS package's."""
    work.mkdir(exist_ok=True)
    reason = f"the distribution's amdgpu.ko for {kernel.release} is not installed"
    for path in [given] if given else kernel.stock_modules():
        try:
            module = Elf.unpack(path, work / "stock.o")
        except (elf.Malformed, OSError, Refused) as error:
            reason = f"{path} cannot be read: {str(error).rstrip('.')}"
            continue
        ours = MODULE_VERSION_MARK in "".join(module.info("version"))
        if module.info("name") != ["amdgpu"] or module.info("intree") != ["Y"] or ours:
            reason = f"{path} is not the distribution's own amdgpu"
        elif "".join(module.info("vermagic")).split()[:1] != [kernel.release]:
            reason = f"{path} is for another kernel"
        else:
            return module
    raise Declined(reason)


def relink(
    kernel: Kernel, source: Source, files: Files, stock: Elf, work: Path, log: Log
) -> tuple[Elf, list[str]]:
    """The patched module, and what was proven on the way. Raises `Declined` if in any doubt."""
    mirror = kbuild.Mirror(kernel, source, work, log, kbuild.reach(files))
    swaps = [_swap(name, mirror, source, files, stock, log) for name in sorted(files)]
    replaced = frozenset(name for swap in swaps for name in swap.old.defined)
    hazards.check_tables(stock, replaced)
    log(f"{STEP}Linking into the stock module")
    superseded = {entry for swap in swaps for entry in swap.old.modinfo}
    parts = [swap.new for swap in swaps]
    _give_way(stock, replaced, superseded)
    result = _link(parts, work)
    spans = [span for swap in swaps for span in swap.proof.spans]
    hazards.check_layout(result, stock, parts)
    hazards.check_dead(result, replaced, spans)
    proven = [
        f"unpatched, {name} equals the stock module's in "
        f"{sum(span.size for span in swap.proof.spans):,} bytes "
        f"and {swap.proof.relocations:,} relocations"
        for name, swap in zip(sorted(files), swaps, strict=True)
    ]
    return result, [*proven, "no call or pointer leads into the replaced code"]


def _swap(
    name: str, mirror: kbuild.Mirror, source: Source, files: Files, stock: Elf, log: Log
) -> _Swap:
    log(f"{STEP}Compiling {name}, patched")
    try:
        new = Elf(mirror.compile({name: files[name]}, [name])[0])
    except kbuild.NotCompiled:
        raise Declined(f"{name} is not compiled on its own in this configuration") from None
    log(f"{STEP}Comparing the unpatched {name} with the stock module")
    try:
        old = Elf(mirror.compile({name: source.read(name)}, [name])[0])
    except Failed:
        raise Declined(f"the unpatched {name} does not compile") from None
    hazards.check_objects(name, old, new, stock)
    try:
        return _Swap(old, new, proof.prove(old, stock))
    except proof.Differs as difference:
        raise Declined(
            f"the unpatched {name} does not match the stock module ({difference}): "
            "the source, configuration or compiler differs"
        ) from None


def _give_way(stock: Elf, replaced: frozenset[str], superseded: Iterable[str]) -> None:
    """Make the replaced symbols weak, and blank what is no longer true of the module."""
    for at in stock.binding_offsets(replaced):
        stock.overwrite(at, bytes([elf.WEAK << 4 | stock.data[at] & 15]))
    section = stock.named(".modinfo")
    assert section is not None
    stale = [*superseded, *(entry for entry in stock.modinfo if entry.startswith(_STALE_INFO))]
    entries = stock.body(section).split(b"\0")
    for entry in stale:
        if (raw := entry.encode("latin-1")) in entries:
            entries[entries.index(raw)] = bytes(len(raw))
    stock.overwrite(section.offset, b"\0".join(entries))


def link_command(count: int) -> list[str]:
    """The link of the stock module and so many new objects."""
    parts = (f"new-{number}.o" for number in range(count))
    return ["ld", "-r", "-T", "relink.lds", "-o", "relinked.o", "stock.o", *parts]


def _link(parts: Sequence[Elf], work: Path) -> Elf:
    (work / "relink.lds").write_text(_LINKER_SCRIPT)
    for number, part in enumerate(parts):
        (work / f"new-{number}.o").write_bytes(part.data)
    try:
        runner.run(link_command(len(parts)), cwd=work)
    except Failed as error:
        raise Declined(f"the linker refused: {error.hint}") from error
    result = Elf.map(work / "relinked.o")
    if note := result.named(".note.gnu.build-id"):  # or debuggers would fetch the stock symbols
        digest = hashlib.shake_128(b"".join([result.body(note), *(part.data for part in parts)]))
        result.overwrite(note.offset + _NOTE_HEADER, digest.digest(note.size - _NOTE_HEADER))
    return result
