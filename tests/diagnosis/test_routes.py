"""Which routes are offered, in what order, and with what commands."""

import subprocess

import pytest

from rdna1fix.probes.facts import System
from rdna1fix.probes.gpucode.facts import Bundles, Library
from rdna1fix.probes.python.packages import Torch
from rdna1fix.probes.software.installations import Software
from rdna1fix.probes.software.stack import Stack
from tests.diagnosis.helpers import SPOOF, diagnosis_of, rocm_stack

ALL = ["native-build", "miopen-only", "rocm-5.2", "kernel-patch", "vulkan"]


def routes(root, env=None, **facts):
    return {route.id: route for route in diagnosis_of(root, env, **facts).routes}


def with_code(target):
    return rocm_stack(
        "6.4", libraries=(Library("/libtorch_hip.so", "torch", (Bundles((target,)),)),)
    )


def without(*ids):
    return [name for name in ALL if name not in ids]


@pytest.mark.parametrize(
    ("card", "facts", "expected"),
    [
        ("rx5600xt", {}, ALL),
        ("rx6600xt", {}, []),
        ("bc250", {}, without("rocm-5.2")),
        ("rx5600xt", {"stack": with_code("gfx1010")}, ALL),
        ("rx5500xt", {"stack": with_code("gfx1010")}, without("miopen-only")),
        ("rx5600xt", {"stack": Stack(torch=Torch("/t", "2.9.0+cpu"))}, without("miopen-only")),
        ("rx5600xt", {"system": System(container="docker")}, without("kernel-patch")),
        ("rx5600xt", {"stack": Stack(others=(Software("ollama"),))}, ["vulkan", *ALL[:4]]),
    ],
)
def test_routes_that_apply(card, facts, expected, make_machine):
    assert list(routes(make_machine(card), **facts)) == expected


def test_amds_index_is_the_only_one_and_torch_is_pinned(make_machine):
    commands = routes(make_machine("rx5500xt"), SPOOF)["native-build"].commands
    (install,) = (line for line in commands if line.startswith("pip install"))
    assert commands[0] == "unset HSA_OVERRIDE_GFX_VERSION"
    assert "--index-url https://stable.repo.amd.com/" in install
    assert "extra-index" not in install
    assert install.endswith("'torch[device-gfx1012]' 'torchvision[device-gfx1012]' torchaudio")
    assert any("install.constraint" in line for line in commands)


def test_a_torch_that_has_the_code_needs_no_download(make_machine):
    route = routes(make_machine("rx5600xt"), SPOOF, stack=with_code("gfx1010"))["native-build"]
    assert route.commands == ("unset HSA_OVERRIDE_GFX_VERSION", "rdna1fix smoke")


def test_the_bc250_is_never_sent_to_wheels_that_do_not_exist(make_machine):
    commands = " ".join(routes(make_machine("bc250"))["native-build"].commands)
    assert "PYTORCH_ROCM_ARCH=gfx1013" in commands
    assert "device-gfx" not in commands


@pytest.mark.parametrize(
    ("python", "glibc", "venv", "patched"),
    [("3.10", "2.35", "python3.10 -m venv", False), ("3.13", "2.41", "--python 3.10", True)],
)
def test_rocm_52_minds_python_numpy_and_glibc(python, glibc, venv, patched, make_machine):
    stack = Stack(python_version=python, glibc_version=glibc)
    script = "\n".join(routes(make_machine("rx5600xt"), stack=stack)["rocm-5.2"].commands)
    assert venv in script
    assert "'numpy<2'" in script
    assert ("--clear-execstack" in script) == patched


@pytest.mark.parametrize(
    ("system", "offered"),
    [
        (System(distro="manjaro", distro_like=("arch",)), "pacman"),
        (System(distro="debian", distro_version="13"), "apt install hipcc"),
        (System(distro="debian", distro_version="12"), None),
        (System(distro="ubuntu", distro_like=("debian",), distro_version="22.04"), None),
    ],
)
def test_distribution_packages(system, offered, make_machine):
    *packaged, source = routes(make_machine("rx5600xt"), system=system)["native-build"].variants
    assert [offered in variant.commands[0] for variant in packaged] == [True] * bool(offered)
    assert "from source" in source.title


def test_every_command_is_valid_shell(make_machine):
    offered = routes(make_machine("rx5600xt"), SPOOF).values()
    lines = [line for route in offered for way in (route, *route.variants) for line in way.commands]
    assert subprocess.run(["sh", "-n"], input="\n".join(lines), text=True).returncode == 0
    assert all(route.cost and route.evidence and route.sources for route in offered)
