"""Swap the patched files into the distribution's own module, and compile nothing else."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from rdna1fix import elf, runner
from rdna1fix.builder import STEP, Log, kbuild, proof, safety
from rdna1fix.builder.module import Module
from rdna1fix.builder.safety import Declined
from rdna1fix.builder.series import Files
from rdna1fix.builder.source import Source
from rdna1fix.builder.target import Kernel
from rdna1fix.errors import Failed, Rdna1fixError
from rdna1fix.identity import MODULE_VERSION_MARK

# The script drops type and debug information, which is out of date after the relink. It also drops
# the new object's IBT seal table. objtool saw only the patched files, so it would seal functions
# whose address only the rest of the driver takes. `*new.o` needs its wildcard, because ld links a
# file first if the script names it exactly.
_LINKER_SCRIPT = """\
SECTIONS {
    /DISCARD/ : {
        *(.BTF) *(.BTF.base) *(.gnu_debuglink) *(.gnu_debugdata) *(.debug_*)
        *(.discard) *(.discard.*) *new.o(.ibt_endbr_seal)
    }
}
"""
LINK = ("ld", "-r", "-T", "relink.lds", "-o", "relinked.o", "stock.o", "new.o")
#: `intree` would hide that the module taints the kernel; the others describe the old source.
_STALE_INFO = ("intree=", "version=", "srcversion=")
_NOTE_HEADER = 16


def find_stock(kernel: Kernel, given: Path | None, work: Path) -> Module:
    """Copy the distribution's own amdgpu module to `work` and return it, or raise `Declined`.

    Our module and those of other DKMS packages are never accepted.
    """
    work.mkdir(exist_ok=True)
    reason = f"the distribution's amdgpu.ko for {kernel.release} is not installed"
    candidates: Iterable[Path] = [given] if given else kernel.stock_modules()
    for path in candidates:
        try:
            module = Module.unpack(path, work / "stock.o")
        except (elf.Damaged, OSError, Rdna1fixError) as error:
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
    kernel: Kernel, source: Source, files: Files, stock: Module, work: Path, log: Log
) -> tuple[Module, list[str]]:
    """Return the patched module, and sentences that say what was proven about it.

    Raises `Declined` if there is any doubt that the result is safe.
    """
    mirror = kbuild.Mirror(kernel, source, work, log, kbuild.folders_to_write(files))
    names = sorted(files)
    log(f"{STEP}Compiling {' and '.join(names)}, patched")
    try:
        new = Module(mirror.compile(files, names)[0])
    except kbuild.NotCompiled:
        raise Declined(f"{names[0]} is not compiled on its own in this configuration") from None
    old = {name: _unpatched(name, mirror, source, log) for name in names}
    safety.check_objects(old, new, stock)
    proofs = {name: _proof(name, part, stock) for name, part in old.items()}
    replaced = frozenset(name for part in old.values() for name in part.defined)
    safety.check_tables(stock, replaced)

    log(f"{STEP}Linking into the stock module")
    old_modinfo = {entry for part in old.values() for entry in part.modinfo}
    _prepare_stock(stock, replaced, old_modinfo)
    result = _link(new, work)
    safety.check_layout(result, stock, new)
    old_code = [span for one in proofs.values() for span in one.spans]
    safety.check_dead(result, replaced, old_code)
    proven = [_describe(name, one) for name, one in proofs.items()]
    return result, [*proven, "no call or pointer leads into the replaced code"]


def _describe(name: str, found: proof.Proof) -> str:
    size = sum(span.size for span in found.spans)
    return (
        f"unpatched, {name} equals the stock module's in "
        f"{size:,} bytes and {found.relocations:,} relocations"
    )


def _unpatched(name: str, mirror: kbuild.Mirror, source: Source, log: Log) -> Module:
    """Compile one unpatched file on its own, because each has its own place in the module."""
    log(f"{STEP}Comparing the unpatched {name} with the stock module")
    try:
        return Module(mirror.compile({name: source.read(name)}, [name])[0])
    except kbuild.NotCompiled:
        raise Declined(f"{name} is not compiled on its own in this configuration") from None
    except Failed:
        raise Declined(f"the unpatched {name} does not compile") from None


def _proof(name: str, old: Module, stock: Module) -> proof.Proof:
    try:
        return proof.prove(old, stock)
    except proof.Differs as difference:
        raise Declined(
            f"the unpatched {name} does not match the stock module ({difference}): "
            "the source, configuration or compiler differs"
        ) from None


def _prepare_stock(stock: Module, replaced: frozenset[str], superseded: Iterable[str]) -> None:
    """Make the replaced symbols weak, and blank the `modinfo` entries that become untrue."""
    for at in stock.binding_offsets(replaced):
        symbol_type = stock.data[at] & 0x0F  # The upper four bits are the binding.
        stock.overwrite(at, bytes([elf.WEAK << 4 | symbol_type]))
    section = stock.named(".modinfo")
    assert section is not None
    stale = [*superseded, *(entry for entry in stock.modinfo if entry.startswith(_STALE_INFO))]
    entries = stock.body(section).split(b"\0")
    for entry in stale:
        if (raw := entry.encode("latin-1")) in entries:
            entries[entries.index(raw)] = bytes(len(raw))
    stock.overwrite(section.offset, b"\0".join(entries))


def _link(new: Module, work: Path) -> Module:
    (work / "relink.lds").write_text(_LINKER_SCRIPT)
    (work / "new.o").write_bytes(new.data)
    try:
        runner.run(LINK, cwd=work)
    except Failed as error:
        raise Declined(f"the linker refused: {error.hint}") from error
    result = Module.map(work / "relinked.o")
    # Change the build id. With the old one, debuggers would fetch the stock module's symbols.
    if note := result.named(".note.gnu.build-id"):
        digest = hashlib.shake_128(b"".join([result.body(note), new.data]))
        result.overwrite(note.offset + _NOTE_HEADER, digest.digest(note.size - _NOTE_HEADER))
    return result
