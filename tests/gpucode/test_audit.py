"""`rdna1fix audit` on made-up software."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from rdna1fix.diagnosis.audit import judge, loads_on
from rdna1fix.probes.gpucode.facts import Bundles, Library
from rdna1fix.probes.gpucode.survey import survey
from tests.gpucode.helpers import audit
from tests.lab import stacks
from tests.lab.parts import ON_MACHINE, need_root

NATIVE = ("gfx1010", "gfx1030")
FOR_1010 = ("--target", "gfx1010")


@pytest.mark.parametrize(
    ("code", "target", "loads"),
    [
        ("gfx1010", "gfx1010", True),
        ("gfx1010", "gfx1012", False),
        ("gfx1010:xnack-", "gfx1010", True),
        ("gfx1010:xnack+", "gfx1010", False),
        ("gfx1010:xnack+", "gfx1010:xnack+", True),
        ("gfx1010", "gfx1010:xnack+", True),
        ("gfx906:sramecc+:xnack-", "gfx906", True),
        ("gfx906:sramecc+", "gfx906:sramecc-", False),
        ("gfx10-1-generic", "gfx1013", True),
        ("gfx10-1-generic:xnack+", "gfx1012", False),
        ("gfx10-3-generic", "gfx1010", False),
        ("amdgcnspirv", "gfx1010", True),
    ],
)
def test_matching(code, target, loads):
    assert loads_on(code, target) is loads


@pytest.mark.parametrize(("rest", "fails"), [(("gfx1030",), True), (("gfx90a", "gfx942"), False)])
def test_part_of_a_library(rest, fails):
    verdict = judge(Library("x", "torch", (Bundles(NATIVE, 5), Bundles(rest, 2))), "gfx1010")
    assert (verdict.state, verdict.bundles_with, verdict.bundles) == ("partial", 5, 7)
    assert verdict.fails is fails


def test_an_environment_by_its_folder_its_python_or_its_activation(cli, tmp_path):
    venv = tmp_path / "mój venv"
    python = stacks.make_venv(venv, compressed=True)
    active = dict(env={"VIRTUAL_ENV": str(venv)})
    for arguments, options in (
        ([venv], {}),
        ([python], {}),
        (["--python", python], {}),
        ([], active),
    ):
        code, found = audit(cli, *arguments, *FOR_1010, **options)
        assert code == 1
        assert found["libtorch_hip.so"]["targets"] == sorted(stacks.OFFICIAL)
        assert {"librocblas.so", "library", "librocrand.so"} <= set(found)
        assert "libtorch_cpu.so" not in found
    assert audit(cli, venv, "--target", "GFX1030")[0] == 0


@pytest.mark.parametrize(
    ("name", "needed"),
    [
        ("torch/lib/libtorch_hip.so", True),
        ("torchvision/_C.so", True),
        ("lib/libggml-hip.so.0.9", True),
        ("x.libs/librocrand-0a1b2c3d.so.1", True),
        ("lib/libhipblaslt.so", False),
        ("lib/librccl.so", False),
        ("bin/llama-bench", False),
    ],
)
def test_which_libraries_are_needed(cli, tmp_path, name, needed):
    folder = stacks.write(tmp_path / "f", {name: stacks.library(["gfx1030"])})
    code, found = audit(cli, folder, *FOR_1010)
    assert (code, [entry["needed"] for entry in found.values()]) == (needed, [needed])
    assert audit(cli, folder / name, *FOR_1010)[0] == 1


def test_missing_hipblaslt_and_kdb_are_shown_as_harmless(cli, tmp_path):
    files = stacks.torch_files(targets=NATIVE) | {
        "torch/lib/hipblaslt/library/TensileLibrary_lazy_gfx942.dat": b"\x80",
        "torch/share/miopen/db/gfx90a68.kdb": b"",
        "torch/share/miopen/db/gfx1030_36.kdb": b"",
    }
    folder = stacks.write(tmp_path / "f", files)
    done = cli("audit", folder, *FOR_1010, env={"COLUMNS": "80"})
    assert done.returncode == 0
    assert "hipBLASLt is harmless" in done.stdout
    assert ".kdb is harmless" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert audit(cli, folder)[1]["db"]["targets"] == ["gfx1030", "gfx90a"]


@pytest.mark.parametrize(
    ("names", "has"),
    [
        (["rocblas/library/TensileLibrary_lazy_gfx1010.dat"], True),
        (["rocblas/library/TensileLibrary_gfx1010.dat"], True),
        (["rocblas/library/gfx1010/TensileLibrary_lazy_gfx1010.dat"], True),
        (
            [
                "rocblas/2.47.0/library/" + n
                for n in ("TensileLibrary.dat", "Kernels.so-000-gfx1010.hsaco")
            ],
            True,
        ),
        (
            [
                "rocblas/library/" + n
                for n in ("TensileLibrary.dat", "Kernels.so-000-gfx1030.hsaco")
            ],
            False,
        ),
        (
            [
                "rocblas/library/" + n
                for n in ("TensileLibrary_lazy_gfx1030.dat", "Kernels.so-000-gfx1010.hsaco")
            ],
            False,
        ),
        ([], False),
    ],
)
def test_tensile_layouts(tmp_path, names, has):
    files = dict.fromkeys(names, b"\x80") | {"librocblas.so.0": stacks.library(NATIVE)}
    _, data = (one.library for one in survey([str(stacks.write(tmp_path, files))], None, {}, print))
    assert (data.role, "gfx1010" in data.targets) == ("tensile", has)


def test_a_linked_index_is_pointed_out_and_a_cut_kernel_file_counts(cli, tmp_path):
    data = stacks.write(tmp_path / "f", {"TensileLibrary_lazy_gfx1030.dat": b"\x80"})
    (data / "TensileLibrary_lazy_gfx1010.dat").symlink_to("TensileLibrary_lazy_gfx1030.dat")
    stacks.write(data, {"Kernels.so-000-gfx1030.hsaco": stacks.code_object(0x36)[:-9]})
    code, found = audit(cli, data, *FOR_1010)
    assert code == 0
    assert "only a link to gfx1030's" in found["f"]["note"]
    assert audit(cli, data, "--target", "gfx1030")[0] == 1


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_wheel(cli, tmp_path, method):
    wheel = stacks.make_wheel(tmp_path / "torch-2-cp311.whl", stacks.torch_files(), method)
    no_writing = ["prlimit", "--fsize=0"]  # The wheel must be read without being unpacked.
    code, found = audit(cli, wheel, *FOR_1010, prefix=no_writing)
    assert code == 1
    assert found["libtorch_hip.so"]["path"] == f"{wheel}/torch/lib/libtorch_hip.so"
    assert found["library"]["targets"] == sorted(stacks.OFFICIAL)
    assert audit(cli, wheel, "--target", "gfx1030")[0] == 0
    assert audit(cli, wheel.rename(tmp_path / "download"), *FOR_1010)[1].keys() == found.keys()


def test_amds_split_wheels_are_judged_together(cli, tmp_path):
    library = stacks.kpack_library("t", "../.kpack/torch_@GFXARCH@.kpack")
    host = stacks.make_wheel(tmp_path / "torch.whl", {"torch/lib/libtorch_hip.so": library})
    archive = {"torch/.kpack/torch_gfx1010.kpack": stacks.kpack("gfx1010", ["t#0"])}
    device = stacks.make_wheel(tmp_path / "device.whl", archive)
    assert audit(cli, host, *FOR_1010)[0] == 1
    assert audit(cli, host, device, *FOR_1010)[0] == 0
    assert audit(cli, tmp_path, *FOR_1010)[1]["libtorch_hip.so"]["targets"] == ["gfx1010"]
    assert audit(cli, device, "--target", "gfx1012")[0] == 1


def test_a_bad_file_is_named_and_the_rest_goes_on(cli, tmp_path):
    good = stacks.library(NATIVE)
    files = {"libgood.so": good, "libcut.so": good[:5000], "notes.so": "text", "bad.whl": "PK"}
    folder = stacks.write(tmp_path / "f", files)
    os.mkfifo(folder / "libpipe.so")
    (folder / "loop").symlink_to(".")
    (folder / "libgood.so.1").symlink_to("libgood.so")
    code, found = audit(cli, folder, *FOR_1010)
    assert code == 0
    assert {name: bool(entry["error"]) for name, entry in found.items()} == {
        "libgood.so": False,
        "libcut.so": True,
        "bad.whl": True,
    }
    done = cli("audit", folder / "libcut.so", folder / "libgood.so", *FOR_1010)
    assert done.returncode == 2
    assert "Could not read libcut.so" in done.stdout
    assert "libgood.so" in done.stdout
    (folder / "libcut.so").rename(folder / "libtorch_hip.so")
    assert audit(cli, folder, *FOR_1010)[0] == 1


@pytest.mark.parametrize(
    "arguments", [["/no/such"], [".", "--target", "gfx1019"], ["--python", "/no"]]
)
def test_bad_arguments(cli, arguments):
    done = cli("audit", *arguments)
    assert done.returncode == 2
    assert arguments[-1] in done.stderr


def test_file_names_stay_text(cli, tmp_path):
    name = os.fsdecode(b"lib\x1b[31m[bold]\xff.so")
    folder = stacks.write(tmp_path / "f", {name: stacks.library(NATIVE)})
    assert "lib\\x1b[31m[bold]" in cli("audit", folder).stdout
    assert list(audit(cli, folder)[1]) == [name]


def test_with_no_path_it_finds_what_is_installed(cli, tmp_path):
    files = {
        "rocm/lib/librocrand.so.1": stacks.library(["gfx1030"]),
        "o/bin/ollama": "",
        "o/lib/ollama/rocm/libggml-hip.so": stacks.library(NATIVE),
        "l/llama-server": stacks.library(["gfx906"]),
    }
    top = stacks.write(tmp_path / "f", files)
    env = {"ROCM_PATH": f"{top}/rocm", "PATH": f"{top}/o/bin:{top}/l"}
    code, found = audit(cli, *FOR_1010, env=env)
    assert code == 1
    assert {"librocrand.so.1", "libggml-hip.so", "llama-server"} <= set(found)


@pytest.mark.real
def test_the_default_target_is_the_cards_real_one(cli, make_machine, tmp_path):
    need_root()
    folder = stacks.write(tmp_path / "f", {"libtorch_hip.so": stacks.library(NATIVE)})
    options = dict(prefix=[ON_MACHINE, make_machine("rx5500xt", "raphael")])
    done = cli("audit", folder, env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, **options)
    assert done.returncode == 1
    assert done.stdout.startswith("No code for gfx1012 in libtorch_hip.so.\n")
    assert "An override makes ROCm load the gfx1030 code" in done.stdout


@pytest.fixture
def spoofable(tmp_path):
    library = stacks.library(stacks.bundle(["gfx1030"], stacks.code_object(0x36)))
    return stacks.write(tmp_path, {"libx.so": library}) / "libx.so"


def objdump_double(folder, script):
    stacks.write(folder, {"llvm-objdump-99": f"#!/bin/sh\n{script}\n"})
    (folder / "llvm-objdump-99").chmod(0o755)
    return {"PATH": str(folder)}


def test_deep_without_a_working_objdump(cli, spoofable, tmp_path):
    done = cli("audit", "--deep", spoofable, env={"PATH": str(tmp_path)})
    assert done.returncode == 3
    assert "install llvm" in " ".join(done.stderr.split())
    done = cli("audit", "--deep", spoofable, "--json", env=objdump_double(tmp_path, "exit 1"))
    assert done.returncode == 2
    assert "exited with code 1" in json.loads(done.stdout)["libraries"][0]["hazards"]["problem"]


def test_ctrl_c_stops_the_disassembler_and_leaves_nothing(user_env, spoofable, tmp_path):
    scratch, mark = tmp_path / "scratch", tmp_path / "pid"
    scratch.mkdir()
    env = objdump_double(tmp_path, f"echo $$ >'{mark}'; exec /bin/sleep 600")
    command = [sys.executable, "-m", "rdna1fix", "audit", "--deep", spoofable]
    with subprocess.Popen(command, env=user_env | env | {"TMPDIR": str(scratch)}) as process:
        while process.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not os.path.exists(f"/proc/{int(mark.read_text())}")
    assert not list(scratch.iterdir())
