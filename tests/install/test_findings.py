"""The findings that come from the state of DKMS, Secure Boot and /boot."""

from dataclasses import replace

import pytest

from rdna1fix.diagnosis.engine import diagnose
from rdna1fix.probes.collect import collect
from rdna1fix.probes.system.kernels import Initramfs, InstalledKernel
from rdna1fix.probes.system.secure_boot import SECURE_BOOT

RUNNING, OLDER, NEWER = "6.8.0-45-generic", "6.8.0-40-generic", "6.11.0-8-generic"
PACKAGE = "var/lib/dkms/amdgpu/6.8.5"
SOURCE = {f"{PACKAGE}/source/dkms.conf": ""}
HEADERS = {f"lib/modules/{RUNNING}/build/Makefile": ""}
NO_DRIVER = {"sys/module/amdgpu/initstate": None, "proc/modules": ""}
OURS = ("patch-inactive", "module-key-rejected", "boot-full")


def failed(kernel):
    log = f"DKMS make.log for amdgpu-6.8.5 for kernel {kernel} (x86_64)\nkcl.c:9:1: error: no\n"
    return {f"{PACKAGE}/build/make.log": log, f"lib/modules/{kernel}/kernel/a.ko": ""}


@pytest.fixture
def findings(make_machine):
    def find(files, installed_for=(), cards=("rx5600xt",), change=lambda machine: machine):
        modules = {}
        for kernel in installed_for:
            modules[f"{PACKAGE}/{kernel}/x86_64/module/amdgpu.ko"] = "built"
            modules[f"lib/modules/{kernel}/updates/dkms/amdgpu.ko"] = "built"
        root = make_machine(*cards, files=modules | files)
        for kernel in installed_for:
            link = root / f"var/lib/dkms/amdgpu/kernel-{kernel}-x86_64"
            link.symlink_to(f"6.8.5/{kernel}/x86_64")
        found = diagnose(change(collect(root, env={}))).findings
        return {one.id: one.severity for one in found if one.id in OURS or "dkms" in one.id}

    return find


@pytest.mark.parametrize(
    ("files", "installed_for", "expected"),
    [
        ({}, [], []),
        (SOURCE | HEADERS, [OLDER, RUNNING], []),
        (SOURCE | HEADERS | failed(RUNNING), [RUNNING], []),
        (SOURCE | HEADERS, [], ["dkms-build-failed"]),
        (SOURCE | HEADERS | failed(RUNNING), [], ["dkms-build-failed"]),
        (SOURCE | failed(NEWER), [RUNNING], ["dkms-build-failed", "dkms-wrong-kernel"]),
        (SOURCE, [], ["dkms-headers-missing"]),
        (SOURCE | HEADERS, [OLDER], ["dkms-wrong-kernel"]),
        (SOURCE | {"var/lib/dkms/amdgpu/5.13/build/x": ""}, [RUNNING], ["dkms-stale"]),
        (
            SOURCE | {f"lib/modules/{RUNNING}/updates/dkms/amdgpu.ko": "x"},
            [RUNNING],
            ["dkms-stale"],
        ),
        ({f"lib/modules/{OLDER}/updates/dkms/amdgpu_rdna1fix.ko.zst": ""}, [], ["patch-inactive"]),
    ],
)
def test_trouble_is_a_warning_while_the_card_works(findings, files, installed_for, expected):
    assert findings(files, installed_for) == dict.fromkeys(expected, "warning")


def test_trouble_is_an_error_when_it_does_not(findings):
    found = findings(SOURCE | NO_DRIVER, cards=["rx5600xt,kfd=0"])
    assert found == {"dkms-headers-missing": "error"}


def test_a_machine_without_an_amd_gpu_gets_none(findings):
    assert findings(SOURCE, cards=[]) == {}


def test_our_running_module_is_not_inactive(findings):
    files = {f"lib/modules/{RUNNING}/updates/dkms/amdgpu_rdna1fix.ko": ""}
    assert findings(files | {"sys/module/amdgpu/version": "0.1.0-rdna1fix"}) == {}


@pytest.mark.parametrize(("keys", "rejected"), [("another", True), ("..our key\n..", False)])
def test_a_driver_that_is_absent_under_secure_boot(make_machine, keys, rejected):
    files = SOURCE | NO_DRIVER | {f"{PACKAGE}/{RUNNING}/x86_64/module/other.ko": ""}
    files["var/lib/shim-signed/mok/MOK.der"] = "our key"
    files["sys/firmware/efi/mok-variables/MokListRT"] = keys
    root = make_machine("rx5600xt,kfd=0", files=files | {SECURE_BOOT[1:]: ""})
    (root / SECURE_BOOT[1:]).write_bytes(b"\6\0\0\0\1")
    (root / f"var/lib/dkms/amdgpu/kernel-{RUNNING}-x86_64").symlink_to(f"6.8.5/{RUNNING}/x86_64")
    found = [one.id for one in diagnose(collect(root, env={})).findings]
    assert ("module-key-rejected" in found) == rejected


@pytest.mark.parametrize(("free", "expected"), [(79, {"boot-full": "error"}), (80, {})])
def test_boot_is_full_when_an_initramfs_does_not_fit(findings, free, expected):
    def with_boot(machine):
        kernel = InstalledKernel(RUNNING, Initramfs("/boot/initrd.img", 80 << 20, free << 20))
        return replace(machine, modules=replace(machine.modules, kernels=(kernel,)))

    assert findings({}, change=with_boot) == expected
