"""Read one file of GPU code, whichever form it has.

The form is told by the file's first bytes, and not by its name:

- an ELF library or program with offload bundles in its section `.hip_fatbin`;
- an ELF library whose section `.rocm_kpack_ref` points to kpack archives;
- a bare code object, such as a `.hsaco` or `.co` file;
- an offload bundle, plain or compressed with zlib or zstd (header versions 1 to 3);
- a kpack archive.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from os.path import basename, dirname, join, normpath

from rdna1fix import debug, elf
from rdna1fix.elf import Damaged
from rdna1fix.probes.gpucode import bundle, kpack
from rdna1fix.probes.gpucode.binary import Span
from rdna1fix.probes.gpucode.bundle import Bundle, CodeObject
from rdna1fix.probes.gpucode.facts import Bundles, Library, Role
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.targets import of_code_object

_ROLES: dict[str, Role] = {
    "libtorch_hip": "torch",
    "libtorchvision": "torchvision",
    "libggml-hip": "ggml",
    "librocblas": "rocblas",
    "librocrand": "rocrand",
    "libhipblaslt": "hipblaslt",
}
#: auditwheel puts a hash after the name of a library that it bundles.
_LIBRARY = re.compile(r"(.+?)(?:-[0-9a-f]{8})?\.so(?:\.\d+)*")
_IN_PACKAGES = "its GPU code comes in a separate package for each target, and none is here"


class NotCode(Damaged):
    """The file is of no kind that holds GPU code."""


class NoArchive(Damaged):
    """A library keeps its code in kpack archives, and no archive has any."""


def stem(path: str) -> str | None:
    """Return a shared library's name without `.so` and its version, or None for another file."""
    match = _LIBRARY.fullmatch(basename(path))
    return match[1] if match else None


def role_of(path: str) -> Role:
    """Return what a library is for, by its name and its folder."""
    name = stem(path)
    if name and basename(dirname(path)) == "torchvision":
        return "torchvision"
    return _ROLES.get(name or "", "other")


def read_library(
    files: Files, path: str, named: bool = False, quick: bool = False
) -> Library | None:
    """Read a file's targets. Return None if it has no GPU code, and none is expected of it."""
    role = role_of(path)
    expected = named or role in ("torch", "ggml")
    groups: Counter[tuple[str, ...]] = Counter()
    problem = note = None
    try:
        for objects in read_contents(files, path, quick):
            if objects:
                groups[tuple(sorted({code.target for code in objects}))] += 1
    except NoArchive:
        debug.swallowed()
        note = _IN_PACKAGES
    except NotCode as error:
        if expected or role != "other":
            problem = str(error)
    except Damaged as error:
        problem = str(error)
    if not (groups or problem or note or expected):
        return None
    bundles = tuple(Bundles(targets, count) for targets, count in groups.items())
    return Library(path, role, bundles, problem, note, named)


def read_contents(files: Files, path: str, quick: bool = False) -> Iterator[Bundle]:
    """Yield a file's bundles. A code object can be read until the next bundle is asked for."""
    with files.open(path) as span:
        magic = span.peek(0, len(bundle.PLAIN))
        if magic.startswith(elf.MAGIC):
            yield from _in_elf(files, path, span, quick)
        elif magic.startswith((bundle.PLAIN, bundle.COMPRESSED)):
            yield from bundle.read_bundles(span)
        elif magic.startswith(kpack.MAGIC):
            yield from _in_archives(files, [path], None)
        else:
            raise NotCode("not a library, bundle, code object, kpack archive or wheel")


def _in_elf(files: Files, path: str, span: Span, quick: bool) -> Iterator[Bundle]:
    binary = elf.Elf(span.read)
    held = {s.name: (s.offset, s.size) for s in reversed(binary.sections) if s.kind != elf.NOBITS}
    if target := of_code_object(binary):
        yield (CodeObject(target, span.chunks),)
    elif place := held.get(".rocm_kpack_ref"):
        reference = kpack.read_reference(span.part(*place))
        bundles = _in_archives(files, _archives(files, path, reference), reference.name)
        if not bundles:
            raise NoArchive(_IN_PACKAGES)
        yield from bundles
    elif place := held.get(".hip_fatbin"):
        yield from bundle.read_bundles(span.part(*place), quick)


def _archives(files: Files, path: str, reference: kpack.Reference) -> list[str]:
    found = []
    for search_path in reference.search_paths:
        pattern = normpath(join(dirname(files.resolve(path)), search_path))
        found += _matching(files, pattern)
    return list(dict.fromkeys(filter(files.exists, found)))


def _matching(files: Files, pattern: str) -> list[str]:
    """Return the paths that fit a pattern, with any target in place of its placeholder."""
    before, placeholder, after = pattern.partition(kpack.PLACEHOLDER)
    folder, prefix = dirname(before), basename(before)
    suffix, slash, rest = after.partition("/")
    any_target = "gfx.+" if placeholder else ""
    name = re.compile(re.escape(prefix) + any_target + re.escape(suffix))
    return [path + slash + rest for path in files.listing(folder) if name.fullmatch(basename(path))]


def _in_archives(files: Files, paths: list[str], library: str | None) -> list[Bundle]:
    """Return one library's bundles from these archives, or all bundles if `library` is None."""
    bundles = defaultdict(list)
    for path in paths:
        try:
            with files.open(path) as span:
                archive = kpack.Archive(span)
        except Damaged as error:
            if library:
                raise Damaged(f"its archive {path}: {error}") from None
            raise
        for key, targets in (archive.bundles or {"": archive.targets}).items():
            if library in (None, key, key.rpartition("#")[0]):
                for target in targets:
                    chunks = partial(_from_archive, files, path, archive, key, target)
                    bundles[key].append(CodeObject(target, chunks))
    return [tuple(objects) for objects in bundles.values()]


def _from_archive(
    files: Files, path: str, archive: kpack.Archive, key: str, target: str
) -> Iterator[bytes]:
    with files.open(path) as span:
        yield from archive.chunks(span, key, target)
