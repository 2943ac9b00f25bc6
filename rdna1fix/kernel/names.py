"""Catch a patch that uses names which the kernel does not define, without compiling anything."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rdna1fix.builder import archive, ctext
from rdna1fix.builder.series import Files, Fit
from rdna1fix.builder.source import Source, files_below
from rdna1fix.builder.target import with_headers
from rdna1fix.kernel import declarations

_HEADER_FOLDERS = ("include", "arch/x86/include")
#: The prefixes and suffixes that the kernel's macros add to a name.
_AFFIXES = re.compile(r"^(?:trace_|dev_attr_|sensor_dev_attr_|bin_attr_)|_(?:fops|groups?)$")


def _c_text(files: Files) -> str:
    return "\n".join(text or "" for name, text in files.items() if name.endswith((".c", ".h")))


def judge(fits: Sequence[Fit], source: Source, cache: Path) -> tuple[Fit, ...]:
    """Return the fits, and mark as `undefined` each patch that uses a name that nothing defines."""
    declared: set[str] = set()
    pasted: set[str] = set()
    if any(fit.patch.diff for fit in fits):
        patched_code = "\n".join(_c_text(fit.after) for fit in fits)
        declared = declarations.declared(patched_code)
        pasted = declarations.pasted(patched_code)
    needed = [_needed_names(fit, declared) for fit in fits]
    all_needed = {name for names in needed for name in names}
    missing = _not_found(all_needed, pasted, _files(source, cache))
    return tuple(
        _judged(fit, sorted(names & missing)) for fit, names in zip(fits, needed, strict=True)
    )


def _needed_names(fit: Fit, declared: set[str]) -> set[str]:
    """Return the names that a patch needs from the kernel. `declared` come from patched files."""
    names: set[str] = set()
    if fit.diff:
        names.update(fit.patch.uses)
    if fit.patch.diff:
        new_names = declarations.used(_c_text(fit.after)) - declarations.used(_c_text(fit.before))
        for name in new_names:
            if name not in declared and _AFFIXES.sub("", name) not in declared:
                names.add(name)
    return names


def _judged(fit: Fit, names: Sequence[str]) -> Fit:
    if not names:
        return fit
    return replace(fit, state="undefined", detail=", ".join(names), undefined=tuple(names))


def _not_found(names: set[str], pasted: set[str], files: Iterable[Path]) -> set[str]:
    """Return the names that are in none of the files. A `pasted` one may be part of a name."""
    stems = {name: _AFFIXES.sub("", name) if name.startswith("trace_") else name for name in names}
    for path in files:
        data = path.read_bytes()
        if candidates := [name for name, stem in stems.items() if stem.encode() in data]:
            code = ctext.code(data.decode("latin-1"))
            for name in candidates:
                if name in pasted:
                    pattern = rf"(?:\b|__|\b(?:mm|reg|ix)){stems[name]}(?:\b|__)"
                else:
                    pattern = rf"\b{stems[name]}\b"
                if re.search(pattern, code):
                    del stems[name]
        if not stems:
            break
    return set(stems)


def _files(source: Source, cache: Path) -> Iterator[Path]:
    """Yield the driver's code and the kernel's headers, with the huge register headers last."""
    names = [name for name in files_below(source.driver) if name.endswith((".c", ".h"))]
    # Our patches' names are mostly in these files. False sorts before True.
    names.sort(key=lambda name: ("kfd_topology" not in name, "amdkfd/" not in name))
    yield from (source.driver / name for name in names if "asic_reg/" not in name)
    for top in _header_trees(source, cache):
        for folder in (top / name for name in _HEADER_FOLDERS):
            yield from (folder / name for name in files_below(folder) if name.endswith(".h"))
    yield from (source.driver / name for name in names if "asic_reg/" in name)


def _header_trees(source: Source, cache: Path) -> Iterator[Path]:
    """Yield the trees that have the source's headers, or else the best installed headers."""
    kernels = with_headers()
    exact = [kernel for kernel in kernels if kernel.version == source.version]
    if (source.tree / "include/linux/kernel.h").is_file():
        yield source.tree
        return
    if source.origin.is_file() and not exact:
        wanted = [f"{folder}/*.h" for folder in _HEADER_FOLDERS]
        unpacked = archive.unpack(source.origin, wanted, cache)
        if trees := [t for t in (unpacked, *unpacked.iterdir()) if (t / "include/linux").is_dir()]:
            yield from trees
            return
    yield source.tree
    if exact:
        yield exact[0].top
    else:
        yield from (kernel.top for kernel in kernels)
