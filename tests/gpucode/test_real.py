"""Debian's real libraries against `roc-obj-ls`, and code that LLVM really compiled and bundled."""

import json
import os
import re
import subprocess
import zipfile
from collections import Counter

import pytest

from rdna1fix.probes.gpucode.targets import MACHINES
from tests.gpucode.helpers import read
from tests.lab import debian, stacks
from tests.lab.parts import need_program

DEBIANS = {f"gfx{n}" for n in (803, 900, 906, 908, "90a", 1010, 1030, 1100, 1101, 1102)}
SOURCE = """
#define KERNEL __attribute__((global)) void
typedef _Float16 half2 __attribute__((ext_vector_type(2)));
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
KERNEL plain%(n)d(float *out) { out[0] = 1; }
KERNEL risky%(n)d(half2 *in, float **out) {
#ifdef __gfx1030__
  float sum = __builtin_amdgcn_fdot2(in[0], in[1], 0, false);
  asm volatile("flat_store_dword %%0, %%1 offset:8\\nflat_store_dword %%0, %%1 offset:16\\n"
               "flat_store_dword %%0, %%1\\nglobal_store_dword %%0, %%1, off offset:8"
               :: "v"(out[0]), "v"(sum));
#endif
}
"""


def roc_obj_ls(library):
    """How many bundles have each target id, by AMD's own tool."""
    if subprocess.run([need_program("perl"), "-MFile::Which", "-MURI::Escape", "-e1"]).returncode:
        pytest.skip("roc-obj-ls lacks its Perl modules; .ci/run installs them")
    script = debian.unpack("bookworm", "hipcc") / "usr/bin/roc-obj-ls"
    listing = subprocess.check_output([need_program("perl"), script, library], text=True)
    return Counter(re.findall(r"amdhsa--(\S+)", listing))


def assert_agrees_with_roc_obj_ls(cli, library):
    done = cli("audit", library, "--target", "gfx1010", "--json")
    entry = json.loads(done.stdout)["libraries"][0]
    ours = Counter()
    for group in entry["bundles"]:
        ours.update(dict.fromkeys(group["targets"], group["count"]))
    assert ours == roc_obj_ls(library)
    return done.returncode, entry["targets"]


@pytest.fixture(scope="module")
def rocrand():
    return next(debian.unpack("bookworm", "librocrand1").rglob("librocrand.so.1.*"))


@pytest.mark.real
def test_bookworms_rocrand_lacks_gfx1010(cli, rocrand):
    code, targets = assert_agrees_with_roc_obj_ls(cli, rocrand)
    assert (code, targets) == (1, ["gfx1030", "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a"])


@pytest.mark.real
def test_a_real_library_reads_the_same_in_a_wheel(cli, rocrand, tmp_path):
    wheel = tmp_path / "rand-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(rocrand, "rand/librocrand.so")
    packed, loose = json.loads(cli("audit", wheel, rocrand, "--json").stdout)["libraries"]
    assert packed["bundles"] == loose["bundles"] != []


@pytest.mark.once
@pytest.mark.parametrize(
    ("suite", "package", "name"),
    [
        ("trixie", "librocblas0", "librocblas.so.0.*"),
        ("sid", "libggml0-backend-hip", "libggml-hip.so"),
    ],
)
def test_large_libraries(cli, suite, package, name):
    code, targets = assert_agrees_with_roc_obj_ls(
        cli, next(debian.unpack(suite, package).rglob(name))
    )
    assert code == 0
    assert set(targets) >= DEBIANS


@pytest.mark.once
def test_hazards_in_trixies_rocblas(cli):
    code = next(debian.unpack("trixie", "librocblas0").rglob("Kernels.so-000-gfx1030.hsaco"))
    hazards = json.loads(cli("audit", "--deep", code, "--json").stdout)["libraries"][0]["hazards"]
    assert (hazards["dot_product"], hazards["flat_offset"]) == (21_640, 8_701)


def clang(folder, number, output, *options):
    source = folder / f"{number}.hip"
    source.write_text(SOURCE % {"n": number})
    bare = ("-x", "hip", "-nogpuinc", "-nogpulib", "-O2", "-fPIC", "-c")
    subprocess.run([need_program("clang-19"), *bare, *options, source, "-o", output], check=True)
    return output


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A library of a plain bundle, a compressed one, and one that lacks gfx1010."""
    folder = tmp_path_factory.mktemp("compiled")
    both = ("--offload-arch=gfx1010:xnack-", "--offload-arch=gfx1030")
    builds = (both, (*both, "--offload-compress"), (both[1], "--offload-compress"))
    objects = [clang(folder, n, folder / f"{n}.o", *options) for n, options in enumerate(builds)]
    subprocess.run(
        [need_program("cc"), "-shared", *objects, "-o", folder / "libmade.so"], check=True
    )
    assert (folder / "libmade.so").read_bytes().count(b"CCOB\2\0") == 2
    return folder / "libmade.so"


@pytest.mark.real
def test_a_library_that_llvm_wrote(cli, compiled):
    done = cli("audit", compiled, "--target", "gfx1010")
    assert done.returncode == 1
    assert "2 of 3" in done.stdout
    assert cli("audit", compiled, "--target", "gfx1030").returncode == 0


@pytest.mark.real
def test_deep_counts_in_every_bundle_and_names_the_kernels(cli, compiled, tmp_path):
    need_program("llvm-objdump")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    done = cli("audit", "--deep", compiled, "--json", env={"TMPDIR": str(scratch)})
    hazards = json.loads(done.stdout)["libraries"][0]["hazards"]
    assert (hazards["code_objects"], hazards["dot_product"], hazards["flat_offset"]) == (3, 3, 6)
    assert [k["name"][:6] for k in hazards["worst"]] == ["risky0", "risky1", "risky2"]
    assert not list(scratch.iterdir())
    text = " ".join(cli("audit", "--deep", compiled).stdout.split())
    assert "risky1" in text
    assert "not proof of safety" in text


@pytest.fixture(scope="module")
def gfx1030_code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    options = ("--offload-arch=gfx1030", "--offload-device-only", "--no-gpu-bundle-output")
    return clang(folder, 0, folder / "k.hsaco", *options)


@pytest.mark.real
def test_deep_reaches_archives_tensile_data_and_wheels(cli, gfx1030_code, tmp_path):
    code, keys = gfx1030_code.read_bytes(), ["a#0", "other#0", "a#1"]
    files = {
        "p/liba.so": stacks.kpack_library("a", ".kpack/a_@GFXARCH@.kpack"),
        "p/.kpack/a_gfx1030.kpack": stacks.kpack("gfx1030", keys, code),
        "p/.kpack/b_gfx1030.kpack": stacks.kpack("gfx1030", keys, code, compressed=False),
        "p/rocblas/library/TensileLibrary.dat": b"\x80",
        "p/rocblas/library/Kernels.so-000-gfx1030.hsaco": code,
        "p/libz.so": stacks.library(stacks.compress(stacks.bundle(["gfx1030"], code), 1, "zlib")),
    }
    wheel = stacks.make_wheel(tmp_path / "p-1-py3-none-any.whl", files)
    for place in (stacks.write(tmp_path / "loose", files), wheel):
        found = json.loads(cli("audit", "--deep", place, "--json").stdout)["libraries"]
        dots = {os.path.basename(one["path"]): one["hazards"]["dot_product"] for one in found}
        archives = {"a_gfx1030.kpack": 3, "b_gfx1030.kpack": 3}
        assert dots == {"liba.so": 2, "library": 1, "libz.so": 1, **archives}


@pytest.mark.real
def test_cutting_a_code_object_between_functions_loses_nothing(gfx1030_code, monkeypatch):
    from rdna1fix.probes.gpucode import hazards, survey

    monkeypatch.setattr(hazards, "_PIECE_BYTES", 1)
    steps = []
    found = survey.survey([str(gfx1030_code)], None, {}, print)
    (counted,) = hazards.count_hazards(
        found, need_program("llvm-objdump"), lambda *s: steps.append(s)
    )
    assert (counted.dot_product, counted.flat_offset) == (1, 2)
    assert [step[1:] for step in steps] == [(0, 100), (50, 100), (100, 100)]


@pytest.mark.real
def test_processor_numbers_are_llvms(tmp_path):
    """Every processor that LLVM 19 knows, by the header that its assembler writes."""
    command = [need_program("llvm-mc-19"), "-triple=amdgcn-amd-amdhsa", "-filetype=obj"]
    listed = subprocess.run(
        [*command, "-mcpu=help", "-o", os.devnull], input="", capture_output=True, text=True
    )
    names = set(re.findall(r"^  (gfx\S+) +- Select", listed.stderr, re.MULTILINE))
    assert len(names) > 40
    assert names <= set(MACHINES.values())
    for name in sorted(names):
        options = [f"-mcpu={name}", "--amdhsa-code-object-version=6", "-o", tmp_path / "k.co"]
        subprocess.run([*command, *options], input=b"", check=True, capture_output=True)
        assert read(tmp_path / "k.co").targets == (name,)


@pytest.mark.once
@pytest.mark.parametrize(
    ("suite", "llvm", "xml", "version"),
    [("trixie", 18, "libxml2", 1), ("sid", 21, "libxml2-16", 3)],
)
def test_other_versions_of_compressed_bundle(suite, llvm, xml, version, gfx1030_code, tmp_path):
    own = (f"clang-tools-{llvm}", f"libclang-cpp{llvm}", f"libllvm{llvm}")
    root = debian.unpack(suite, *own, "libc6", "libstdc++6", "libz3-4", xml)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    search = f"{libraries}:{root}/usr/lib/llvm-{llvm}/lib"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", search]
    ids = ["host-x86_64-unknown-linux-gnu", *(f"hipv4-amdgcn-amd-amdhsa--gfx10{n}0" for n in "13")]
    options = ["-type=bc", "-compress", f"-targets={','.join(ids)}", f"-output={tmp_path}/b"]
    inputs = ["-input=/dev/null", *[f"-input={gfx1030_code}"] * 2]
    bundler = root / f"usr/lib/llvm-{llvm}/bin/clang-offload-bundler"
    env = os.environ | {"COMPRESSED_BUNDLE_FORMAT_VERSION": str(version)}
    subprocess.run([*loader, bundler, *options, *inputs], env=env, check=True)
    written = (tmp_path / "b").read_bytes()
    assert written[:6] == b"CCOB" + bytes([version, 0])
    (tmp_path / "lib.so").write_bytes(stacks.library(written, written, written))
    (group,) = read(tmp_path / "lib.so").bundles
    assert (group.targets, group.count) == (("gfx1010", "gfx1030"), 3)
