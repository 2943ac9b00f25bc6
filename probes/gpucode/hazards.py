"""Count the instructions in gfx1030 code that an RDNA1 card cannot run safely.

This is `audit --deep`. Each code object is written to the temporary folder, disassembled by
`llvm-objdump`, and deleted as soon as it is counted. One `llvm-objdump` runs on each core, so the
folder holds at most one code object per core at a time.
"""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count, islice, pairwise
from os.path import basename
from pathlib import Path

from rdna1fix import runner
from rdna1fix.elf import DYNSYM, FUNCTION, SYMTAB, Damaged, Elf
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode import tensile
from rdna1fix.probes.gpucode.bundle import CodeObject
from rdna1fix.probes.gpucode.facts import GpuFunction, Hazards
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.library import read_contents
from rdna1fix.probes.gpucode.survey import Found
from rdna1fix.probes.gpucode.targets import in_file_name, of_code_object, processor
from rdna1fix.probes.software.installations import rocm_roots
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

#: The code that the override makes ROCm load, the one that it prefers first.
SPOOFED = ("gfx1030", "gfx10-3-generic")

_DOING = "Disassembling the gfx1030 code"
_WORST = 5
_LINKED = 3
_PIECE_BYTES = 2 << 20
_LINE = re.compile(rb"\n(?:\t(?:(v_dot)|flat_[^\n/]* offset:)|([0-9a-f]{16}) <([^\n]*)>:)")


@dataclass
class _Tally:
    code_objects: int = 0
    dots: Counter[bytes] = field(default_factory=Counter)
    flats: Counter[bytes] = field(default_factory=Counter)
    problem: str | None = None

    def hazards(self) -> Hazards:
        ranked = sorted((self.dots + self.flats).items(), key=lambda item: (-item[1], item[0]))
        worst = tuple(
            GpuFunction(name.decode(errors="replace"), self.dots[name], self.flats[name])
            for name, _ in ranked[:_WORST]
        )
        totals = self.dots.total(), self.flats.total()
        return Hazards(self.code_objects, *totals, worst, self.problem)


@frozen
class _Piece:
    """Whole functions of a code object on disk, for one process to disassemble."""

    tally: _Tally
    path: Path
    functions: frozenset[int]
    limits: tuple[str, ...]
    """The options of llvm-objdump that select this piece's addresses."""
    share: float
    unread: set[tuple[str, ...]]
    """The `limits` of all the code object's pieces that are still to be counted."""


def find_objdump(env: Mapping[str, str]) -> str:
    """Return the path of `llvm-objdump`, from PATH or from ROCm. Its name may have a version."""
    tree = Tree()
    own = [f"{root}/{sub}/bin" for root in rocm_roots(tree, env) for sub in ("llvm", "lib/llvm")]
    folders = [*env.get("PATH", os.defpath).split(":"), *own]
    names = (re.fullmatch(r"llvm-objdump-(\d+)", n) for f in folders for n in tree.names(f or "."))
    versions = sorted((int(match[1]) for match in names if match), reverse=True)
    for name in ("llvm-objdump", *(f"llvm-objdump-{version}" for version in versions)):
        if found := shutil.which(name, path=":".join(folders)):
            return found
    raise Refused(
        "--deep needs llvm-objdump, which is not on PATH or in /opt/rocm.",
        "Install the package llvm, for example with `sudo apt install llvm`. "
        "It has the same name in dnf and pacman.",
    )


def count_hazards(found: Sequence[Found], objdump: str, progress: Progress) -> list[Hazards]:
    """Disassemble each library's gfx1030 code, on all cores."""
    tallies = [_Tally() for _ in found]
    total = sum(map(_expected, found))
    done = 0.0
    progress(_DOING, 0, 100 * total)
    with (
        tempfile.TemporaryDirectory(prefix="rdna1fix-") as scratch,
        closing(_in_parallel(objdump, _pieces(found, tallies, Path(scratch)))) as results,
    ):
        for piece, counted in results:
            piece.tally.dots.update(counted.dots)
            piece.tally.flats.update(counted.flats)
            piece.tally.problem = piece.tally.problem or counted.problem
            piece.unread.remove(piece.limits)
            if not piece.unread:
                piece.path.unlink()
            done += piece.share
            progress(_DOING, round(100 * done), 100 * total)
    return [tally.hazards() for tally in tallies]


def _in_parallel(
    objdump: str, pieces: Iterator[_Piece]
) -> Generator[tuple[_Piece, _Tally], None, None]:
    cores = _cores()
    command = (objdump, "--disassemble", "--demangle", "--mcpu=gfx1030")
    running: dict[Future[_Tally], tuple[_Piece, runner.Process]] = {}
    with ThreadPoolExecutor(cores) as readers:
        try:
            while True:
                for piece in islice(pieces, cores - len(running)):
                    argv = (*command, *piece.limits, str(piece.path))
                    process = runner.start(argv, stderr=runner.DEVNULL)
                    running[readers.submit(_count, process, piece.functions)] = piece, process
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future)[0], future.result()
        finally:
            for _, process in running.values():
                runner.stop(process)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _is_spoofed(target: str | None) -> bool:
    return target is not None and processor(target) in SPOOFED


def _paths(found: Found) -> list[str]:
    files, library = found.files, found.library
    if library.role == "kdb" or tensile.is_index(basename(library.path)):
        return []
    if library.is_folder:
        code = tensile.code_files(files, library.path)
        return [path for path in code if _is_spoofed(in_file_name(basename(path)))]
    if any(map(_is_spoofed, library.targets)):
        return [library.path]
    return []


def _expected(found: Found) -> int:
    groups = (g for g in found.library.bundles if any(map(_is_spoofed, g.targets)))
    return max(len(_paths(found)), sum(group.count for group in groups))


def _code_objects(found: Found, path: str) -> Iterator[CodeObject]:
    for bundle in read_contents(found.files, path):
        by_processor = {processor(code.target): code for code in bundle}
        for name in SPOOFED:
            if name in by_processor:
                yield by_processor[name]
                break


def _pieces(found: Sequence[Found], tallies: Sequence[_Tally], scratch: Path) -> Iterator[_Piece]:
    numbers = count()
    for library, tally in zip(found, tallies, strict=True):
        for path in _paths(library):
            try:
                for code in _code_objects(library, path):
                    yield from _split(code, scratch / f"{next(numbers)}.co", tally)
                    tally.code_objects += 1
            except Damaged as error:
                tally.problem = f"{basename(path)}: {error}"


def _split(code: CodeObject, copy: Path, tally: _Tally) -> Iterator[_Piece]:
    """Write a code object out, and cut it between functions so that all cores can share it."""
    with copy.open("wb") as file:
        file.writelines(code.chunks())
    with Files(Tree()).open(str(copy)) as span:
        elf = Elf(span.read)
        if not _is_spoofed(of_code_object(elf)):
            raise Damaged("an entry for gfx1030 holds no code object for it")
        tables = (s for s in elf.sections if s.kind in (SYMTAB, DYNSYM) and elf.kind == _LINKED)
        symbols = (symbol for table in tables for symbol in elf.symbols_in(table))
        functions = frozenset(symbol.value for symbol in symbols if symbol.kind == FUNCTION)
    # Each process sorts all the symbols again, so the pieces are few.
    cuts = [0]
    step = max(_PIECE_BYTES, span.size // (4 * _cores()))
    for address in sorted(functions)[1:]:
        if address - cuts[-1] >= step:
            cuts.append(address)
    ranges: list[tuple[str, ...]] = [
        (f"--start-address={start}", f"--stop-address={stop}") for start, stop in pairwise(cuts)
    ]
    ranges.append((f"--start-address={cuts[-1]}",))
    unread = set(ranges)
    yield from (_Piece(tally, copy, functions, limits, 1 / len(cuts), unread) for limits in ranges)


def _count(process: runner.Process, functions: frozenset[int]) -> _Tally:
    """Count the unsafe instructions in llvm-objdump's output, by function.

    A label that is not in `functions` is a place inside a function. Tensile's assembly has those.
    """
    assert process.stdout is not None
    tally, kernel = _Tally(), b"(unnamed)"
    with process.stdout as output:
        while text := output.read(1 << 20):
            for dot, address, label in _LINE.findall(b"\n" + text + output.readline()):
                if dot:
                    tally.dots[kernel] += 1
                elif not address:
                    tally.flats[kernel] += 1
                elif not functions or int(address, 16) in functions:
                    kernel = label
    if process.wait():
        tally.problem = f"llvm-objdump {runner.ending(process.returncode)}; a newer one may read it"
    return tally
