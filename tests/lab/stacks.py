"""Made-up ROCm software: files with real headers and no code in them.

Real libraries, and bundles that LLVM wrote, are in tests/gpucode/test_real.py.
"""

import hashlib
import struct
import sys
import zipfile
import zlib
from pathlib import Path

import msgpack
import zstandard

OFFICIAL = ("gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100")
"""The targets of a build that leaves out RDNA1."""

AMDGPU, X86_64 = 224, 62


def elf(sections=None, *, exec_stack=False, machine=X86_64, flags=0, abi=0):
    """A shared object with these sections, each a name and its bytes."""
    sections = dict(sections or {})
    names = b"\0" + b"".join(name.encode() + b"\0" for name in [*sections, ".shstrtab"])
    body, table = bytearray(120), bytes(64)
    for name, data in (sections | {".shstrtab": names}).items():
        body += bytes(-len(body) % 4096 if name == ".hip_fatbin" else 0)
        name_at, kind = names.index(name.encode() + b"\0"), 3 if name == ".shstrtab" else 1
        table += struct.pack("<II16xQQ24x", name_at, kind, len(body), len(data))
        body += data
    count = len(table) // 64
    body[:16] = b"\x7fELF\2\1\1" + bytes([64 * (machine == AMDGPU), abi]) + bytes(7)
    header = (3, machine, 1, 0, 64, len(body), flags, 64, 56, 1, 64, count, count - 1)
    body[16:120] = struct.pack("<HHIQQQI6HII48x", *header, 0x6474E551, 7 if exec_stack else 6)
    return bytes(body) + table


def code_object(flags, abi=2):
    """A bare code object. The low byte of `flags` is its processor."""
    return elf(machine=AMDGPU, flags=flags, abi=abi)


def bundle(targets, payload=b"code"):
    """A plain offload bundle."""
    ids = ["host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{t}" for t in targets)]
    offset = 32 + sum(24 + len(name) for name in ids)
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids))
    for number, name in enumerate(ids):
        size = len(payload) if number else 0
        table += struct.pack("<QQQ", offset, size, len(name)) + name.encode()
        offset += size
    return table + payload * len(targets)


def compress(plain, version=2, method="zstd"):
    """A bundle as `CCOB`."""
    packed = zstandard.compress(plain) if method == "zstd" else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(packed), len(plain)),
        3: struct.pack("<QQ", 32 + len(packed), len(plain)),
    }[version]
    start = b"CCOB" + struct.pack("<HH", version, method == "zstd")
    return start + sizes + hashlib.md5(plain).digest()[:8] + packed


def library(*bundles, exec_stack=False):
    """A library with these bundles, each as bytes or as its targets."""
    made = (one if isinstance(one, bytes) else bundle(one) for one in bundles)
    fatbin = b"".join(one + bytes(-len(one) % 4096) for one in made)
    return elf({".hip_fatbin": fatbin} if bundles else {}, exec_stack=exec_stack)


def kpack_library(name, *search_paths):
    """A library that keeps its code in archives."""
    reference = msgpack.packb({"kernel_name": name, "kpack_search_paths": search_paths})
    return elf({".hip_fatbin": bytes(64), ".rocm_kpack_ref": reference + bytes(7)})


def kpack(target, keys, payload=b"code", compressed=True):
    """An archive with one target's code for each key."""
    entry = {"type": "hsaco", "original_size": len(payload)}
    toc = {key: {target: entry | {"ordinal": n}} for n, key in enumerate(keys)}
    table = {"format_version": 1, "gfx_arches": [target], "toc": toc}
    if compressed:
        frame = zstandard.compress(payload)
        blob = struct.pack("<I", len(keys)) + (struct.pack("<I", len(frame)) + frame) * len(keys)
        table |= {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64}
    else:
        blob = payload * len(keys)
        blobs = [{"offset": 64 + n * len(payload), "size": len(payload)} for n in range(len(keys))]
        table |= {"compression_scheme": "none", "blobs": blobs}
    return struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(blob)) + blob + msgpack.packb(table)


def write(folder, files):
    """Write files, each a path below `folder` and its text or bytes."""
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def make_wheel(path, files, method=zipfile.ZIP_DEFLATED):
    """A wheel of these files."""
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def rocblas_files(folder, targets):
    """rocBLAS and its data, for `write`."""
    data = {f"{folder}/rocblas/library/TensileLibrary_lazy_{t}.dat": b"\x80" for t in targets}
    return {f"{folder}/librocblas.so": library(targets), **data}


def torch_files(
    torch="2.5.1+rocm6.2", targets=OFFICIAL, exec_stack=False, bundles=1, compressed=False
):
    """A PyTorch wheel's files. Its version says which build it is: `+rocmX.Y`, `+cuNNN`, `+cpu`."""
    local = torch.partition("+")[2]
    hip = ".".join([*local[4:].split(".")[:2], "41133-0"]) if local.startswith("rocm") else None
    cuda = f"{local[2:4]}.{local[4:]}" if local.startswith("cu") else None
    version = f"__version__ = {torch!r}\ncuda: Optional[str] = {cuda!r}\nhip = {hip!r}\n"
    files = {
        "torch/__init__.py": "raise SystemExit('this made-up torch must never be imported')\n",
        "torch/version.py": "from typing import Optional\n" + version,
        "torch/lib/libtorch_cpu.so": library(),
    }
    if hip:
        one = compress(bundle(targets)) if compressed else bundle(targets)
        files |= rocblas_files("torch/lib", targets) | {
            "torch/lib/libtorch_hip.so": library(*[one] * bundles),
            "torch/lib/librocrand.so": library(one),
            "torch/lib/libamdhip64.so": library(exec_stack=exec_stack),
            "torch/lib/libhsa-runtime64.so": library(),
            "torch/lib/libMIOpen.so": library(),
        }
    return files


def site_packages(python):
    """Where a venv of `make_venv`'s keeps its packages."""
    return next(Path(python).parents[1].glob("lib/python*/site-packages"))


def make_venv(folder, torch="2.5.1+rocm6.2", targets=OFFICIAL, numpy=None, **options):
    """A venv with a made-up PyTorch, or with None for `torch` an empty one. Gives its Python."""
    base, release = Path(sys.executable).resolve(), "{}.{}".format(*sys.version_info)
    write(folder, {"pyvenv.cfg": f"home = {base.parent}\nversion = {release}.0\n"})
    python, site = Path(folder, "bin/python"), Path(folder, f"lib/python{release}/site-packages")
    python.parent.mkdir()
    python.symlink_to(base)
    site.mkdir(parents=True)
    if torch:
        write(site, torch_files(torch, targets, **options))
    if numpy:
        write(site, {"numpy/__init__.py": "", f"numpy-{numpy}.dist-info/METADATA": ""})
    return python
