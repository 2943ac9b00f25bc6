"""What `diagnose` finds in made-up stacks."""

import json
import subprocess
import sys

import pytest

import rdna1fix
from rdna1fix import codec
from rdna1fix.probes.software.stack import Stack
from tests.diagnosis.helpers import SPOOF, found
from tests.lab import stacks
from tests.lab.parts import need_root

NATIVE = ("gfx1010", "gfx1030")
IDS = {"kernels-missing", "tensile-missing", "torch-not-rocm", "exec-stack", "numpy-abi"}
DEBIAN = "usr/lib/x86_64-linux-gnu"


def dpkg(**versions):
    records = (
        f"Package: {name.replace('_', '-')}\nStatus: hold ok installed\nSize: 1\nVersion: {v}\n\n"
        for name, v in versions.items()
    )
    return {"var/lib/dpkg/status": "".join(records)}


@pytest.fixture
def look(make_machine):
    """The stack, and its findings, on a made-up machine."""

    def run(python, cards=("rx5600xt",), env=None, files=None, pid=None):
        root = stacks.write(make_machine(*cards), files or {})
        machine = rdna1fix.collect(root, env=env or {}, python=python and str(python), pid=pid)
        findings = found(rdna1fix.diagnose(machine))
        return machine.stack, {name: findings[name] for name in IDS & set(findings)}

    return run


@pytest.mark.parametrize(
    ("venv", "machine", "expected"),
    [
        ({}, {}, {"kernels-missing", "tensile-missing"}),
        ({}, dict(env=SPOOF), set()),
        ({}, dict(cards=["rx6800xt", "raphael"]), set()),
        ({}, dict(cards=["rx6600xt"]), {"kernels-missing", "tensile-missing"}),
        ({}, dict(env={"HIP_VISIBLE_DEVICES": ""}), set()),
        (dict(targets=NATIVE, compressed=True), {}, set()),
        (dict(targets=["gfx1010"]), dict(env=SPOOF), {"kernels-missing", "tensile-missing"}),
        (dict(targets=NATIVE), dict(cards=["rx5500xt"]), {"kernels-missing", "tensile-missing"}),
        (dict(torch="2.9.0+rocm6.4", targets=["gfx10-1-generic"]), {}, set()),
        (dict(targets=["gfx10-1-generic"]), {}, {"kernels-missing", "tensile-missing"}),
        (dict(targets=NATIVE), dict(env={"ROCBLAS_TENSILE_LIBPATH": "/gone"}), {"tensile-missing"}),
        (dict(torch="2.5.1+cpu"), {}, {"torch-not-rocm"}),
        (dict(torch="2.5.1+cu124"), dict(cards=["rx7900xtx"]), {"torch-not-rocm"}),
        (dict(torch="1.13.1+cpu", numpy="2.1.0"), dict(cards=[]), set()),
        (dict(torch=None), {}, set()),
        (dict(torch="1.13.1+rocm5.2", numpy="2.0.0rc1"), dict(env=SPOOF), {"numpy-abi"}),
        (dict(torch="1.13.1+rocm5.2", numpy="1.26.4"), dict(env=SPOOF), set()),
        (dict(torch="2.3.0.dev1+rocm6.0", numpy="2.2.0"), dict(env=SPOOF), set()),
        (dict(exec_stack=True), dict(env=SPOOF, files=dpkg(libc6="2.41-12")), {"exec-stack"}),
        (dict(exec_stack=True), dict(env=SPOOF, files=dpkg(libc6="2.36-9")), set()),
        (
            dict(exec_stack=True),
            dict(env=SPOOF, files={"etc/os-release": "ID=arch"}),
            {"exec-stack"},
        ),
        (
            dict(exec_stack=True),
            dict(env=SPOOF, files={"etc/os-release": "ID=debian\nVERSION_ID=12"}),
            set(),
        ),
        (
            dict(exec_stack=True),
            dict(env=SPOOF, files={"lib64/libc.so.6": "release version 2.40."}),
            set(),
        ),
        (
            dict(exec_stack=True),
            dict(
                env=SPOOF | {"GLIBC_TUNABLES": "glibc.rtld.execstack=2"}, files=dpkg(libc6="2.42")
            ),
            set(),
        ),
    ],
)
def test_findings(look, tmp_path, venv, machine, expected):
    stack, findings = look(stacks.make_venv(tmp_path / "venv", **venv), **machine)
    assert set(findings) == expected
    assert all(finding.severity == "error" for finding in findings.values())
    assert codec.from_json(Stack, codec.to_json(stack)) == stack


def test_part_of_a_library_is_a_warning_and_a_cut_one_is_a_gap(look, make_machine, tmp_path):
    python = stacks.make_venv(tmp_path / "venv", targets=NATIVE)
    site = stacks.write(stacks.site_packages(python), {"torchvision/__init__.py": ""})
    library = stacks.library(NATIVE, ["gfx1030"])
    stacks.write(site, {"torchvision/_C.so": library})
    finding = look(python)[1]["kernels-missing"]
    assert (finding.severity, finding.evidence[0].value) == (
        "warning",
        "gfx1010 in only 1 of 2 bundles",
    )
    stacks.write(site, {"torchvision/_C.so": library[:999]})
    assert not look(python)[1]
    gaps = rdna1fix.collect(make_machine("rx5600xt"), env={}, python=str(python)).gaps
    assert f"{site}/torchvision/_C.so" in [gap.path for gap in gaps]


OPT_ROCM = {"opt/rocm/.info/version": "6.4.1-83\n", "opt/rocm/lib/libhsa-runtime64.so.1": ""}


def test_the_bundled_runtime_comes_before_the_systems(look, tmp_path):
    stack, _ = look(stacks.make_venv(tmp_path / "venv", "1.13.1+rocm5.2"), files=OPT_ROCM)
    assert (stack.built_with, stack.runtime_version, stack.miopen_version) == ("5.2",) * 3
    assert stack.runtime_path.endswith("torch/lib/libhsa-runtime64.so")


@pytest.mark.parametrize(
    ("files", "release"),
    [
        (OPT_ROCM, "6.4.1"),
        ({"opt/rocm/.info/version": "6.1.2-119"}, "6.1.2"),
        ({"opt/rocm-6.2.4/lib/libhsa-runtime64.so.1.14.60204": ""}, "6.2.4"),
        ({f"{DEBIAN}/libhsa-runtime64.so.1": ""} | dpkg(libhsa_runtime64_1="6.1.2-3"), "6.1.2"),
        ({"usr/lib64/libhsa-runtime64.so.1": "", "usr/lib64/libamdhip64.so.6.3.42134": ""}, "6.3"),
        ({}, None),
    ],
)
def test_the_systems_runtime(look, files, release):
    assert look(None, files=files)[0].runtime_version == release


def test_a_source_build_loads_the_systems_libraries(look, tmp_path):
    python = stacks.make_venv(tmp_path / "venv", None)
    own = {
        "torch/version.py": "__version__ = '2.5.0a0+gitabc'\ncuda = None\nhip = '6.2.41134-65d'\n",
        "torch/lib/libtorch_hip.so": stacks.library(NATIVE),
    }
    stacks.write(stacks.site_packages(python), own)
    stack, findings = look(
        python, files=OPT_ROCM | stacks.rocblas_files("opt/rocm/lib", ["gfx1030"])
    )
    assert (stack.built_with, stack.runtime_version) == ("6.2", "6.4.1")
    assert findings["tensile-missing"].evidence[0].source == "/opt/rocm/lib/rocblas/library"


def test_amds_split_wheels(look, tmp_path):
    python = stacks.make_venv(tmp_path / "venv", None)
    files = {
        "torch/version.py": "__version__ = '2.15.0+rocm10.2.0'\nhip = '7.17.1'\nrocm = '10.2.0'\n",
        "torch/lib/libtorch_hip.so": stacks.kpack_library("t", "../.kpack/torch_@GFXARCH@.kpack"),
        "_rocm_sdk_core/lib/libhsa-runtime64.so.1": stacks.library(),
        "rocm_sdk_core-10.2.1.dist-info/METADATA": "",
    }
    site = stacks.write(stacks.site_packages(python), files)
    stack, findings = look(python, files=OPT_ROCM)
    assert (stack.built_with, stack.runtime_version) == ("10.2.0", "10.2.1")
    assert "separate package" in findings["kernels-missing"].evidence[0].value
    stacks.write(site, {"torch/.kpack/torch_gfx1010.kpack": stacks.kpack("gfx1010", ["t#0"])})
    assert not look(python)[1]


def test_under_a_root_the_live_python_is_not_read(look, tmp_path):
    python = stacks.make_venv(tmp_path / "venv", "2.5.1+cpu")
    stack, _ = look(None, env={"PATH": str(python.parent), "VIRTUAL_ENV": str(tmp_path / "venv")})
    assert (stack.python, stack.torch, stack.glibc_version) == (None, None, None)


def test_a_made_up_ollama_process(look):
    lib = "usr/lib/ollama/rocm"
    loaded = (f"/{lib}/libggml-hip.so", f"/{lib}/librocblas.so (deleted)")
    files = stacks.rocblas_files(lib, ["gfx1030"]) | {
        f"{lib}/libggml-hip.so": stacks.library(NATIVE),
        "proc/77/environ": "A=b\0",
        "proc/77/cmdline": "/usr/bin/ollama\0serve\0",
        "proc/77/maps": "".join(f"7f00-7f01 r-xp 00000000 08:01 12    {path}\n" for path in loaded),
    }
    stack, findings = look(None, files=files, pid=77)
    assert [library.role for library in stack.libraries] == ["ggml", "rocblas", "tensile"]
    assert stack.has("ollama")
    assert set(findings) == {"kernels-missing", "tensile-missing"}


@pytest.mark.parametrize("maps_another", [False, True])
def test_a_running_process_gives_its_own_python_and_libraries(cli, tmp_path, maps_another):
    stacks.make_venv(tmp_path / "venv", "2.2.2+rocm5.7")
    other = stacks.write(tmp_path / "other dir", stacks.torch_files("2.9.0+rocm6.4"))
    load = f"f = open('{other}/torch/lib/libtorch_hip.so'); m = mmap.mmap(f.fileno(), 0, prot=1)"
    script = f"import mmap\n{load if maps_another else ''}\nprint(flush=True)\ninput()"
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen(
        ["venv/bin/python", "-c", script], cwd=tmp_path, env={}, **pipes
    ) as process:
        process.stdout.readline()
        stack = json.loads(cli("diagnose", "--pid", str(process.pid), "--json").stdout)["stack"]
        process.communicate(b"\n")
    assert stack["python"] == str(tmp_path / "venv/bin/python")
    assert stack["runtime_version"] == ("6.4" if maps_another else "5.7")


@pytest.mark.real
def test_a_process_is_followed_into_its_container(cli, tmp_path):
    need_root()
    root = tmp_path / "container"
    stacks.make_venv(root / "venv", "2.2.2+rocm5.7")
    (library,) = root.rglob("libtorch_hip.so")
    script = (
        f"import mmap, os; os.system('mount --bind {root} /mnt');"
        f"f = open('/mnt/{library.relative_to(root)}'); m = mmap.mmap(f.fileno(), 0, prot=1);"
        "print(flush=True); input()"
    )
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen(["unshare", "--mount", sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        stack = json.loads(cli("diagnose", "--pid", str(process.pid), "--json").stdout)["stack"]
        process.communicate(b"\n")
    assert stack["torch"] == "2.2.2+rocm5.7"


def test_no_code_of_the_inspected_environment_is_run(look, tmp_path):
    python = stacks.make_venv(tmp_path / "venv")
    mark = tmp_path / "it-ran"
    leave_mark = f"import os; os.makedirs('{mark}', exist_ok=True)\n"
    traps = {"torch/__init__.py": leave_mark, "trap.pth": leave_mark}
    stacks.write(stacks.site_packages(python), traps)
    stack, _ = look(python)
    assert len(stack.libraries) == 4
    assert not mark.exists()
    subprocess.run([python, "-c", "pass"], check=True)
    assert mark.exists(), "the trap itself does not work"


@pytest.mark.real
def test_a_real_cpu_pytorch(look):
    torch = pytest.importorskip("torch")
    stack, findings = look(sys.executable)
    assert stack.torch.version == torch.__version__
    assert set(findings) == {"torch-not-rocm"}
