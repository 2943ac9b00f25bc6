"""The pieces of an install that can be tried without root."""

import shutil
import subprocess
import sys

import pytest

from rdna1fix.kernel import package
from rdna1fix.kernel.conditions import Condition
from rdna1fix.kernel.install import boot_guards, bootfiles, checks, layout
from rdna1fix.kernel.install.guards import of_condition
from rdna1fix.probes.facts import System
from rdna1fix.probes.secureboot import SECURE_BOOT, probe_secure_boot
from rdna1fix.probes.tree import Tree
from rdna1fix.resources import PACKAGE
from tests.lab import machine
from tests.lab.parts import need_program

WARNING = "WARNING: CPU: {} PID: {} at drivers/gpu/drm/amd/dc.c:{} dc_commit+0x{}/0x90 [amdgpu]"


def test_the_copied_library_needs_only_the_standard_library(tmp_path):
    for file in bootfiles.library_files():
        copy = tmp_path / "rdna1fix" / file.relative_to(PACKAGE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    script = bootfiles.render("command.py", python=sys.executable, command="verify")
    script = script.replace("/usr/lib/rdna1fix/python", str(tmp_path))
    done = subprocess.run([sys.executable, "-IS", "-c", script, "--help"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_builder_looks_for_kept_sources_where_they_are_put():
    assert layout.KEPT_SOURCES == package.KEPT_SOURCES


@pytest.mark.real
@pytest.mark.parametrize("template", ["boot-guard.sh", "kernel-hook.sh"])
def test_the_shell_scripts_pass_shellcheck(template):
    script = bootfiles.render(template)
    subprocess.run([need_program("shellcheck"), "-"], input=script, text=True, check=True)


@pytest.mark.parametrize(
    ("line", "clean"),
    [
        ("amdgpu: loading out-of-tree module taints kernel.", True),
        ("amdgpu: module verification failed: signature and/or required key missing", True),
        ("Kernel command line: ro amdgpu.lockup_timeout=9000", True),
        ("amdgpu 0000:03:00.0: amdgpu: RAP: optional rap ta ucode is not available", True),
        ("ACPI BIOS Error (bug): Could not resolve symbol", True),
        ("[Firmware Bug]: TSC_DEADLINE disabled", True),
        (WARNING.format(1, 2, 3, 4), False),
        ("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=9", False),
        ("amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:8)", False),
        ("BUG: kernel NULL pointer dereference, address: 0000000000000008", False),
        ("amdgpu: probe of 0000:03:00.0 failed with error -22", False),
    ],
)
def test_what_counts_against_the_kernels_log(line, clean):
    assert checks.judge_log([line], ()).ok == clean


def test_only_a_warning_is_excused_by_the_stock_driver_giving_it_too():
    fault = "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout"
    excused = checks.minor_complaints([WARNING.format(1, 200, 31, "4a"), fault])
    assert checks.judge_log([WARNING.format(7, 9, 33, "1f")], excused).ok
    assert not checks.judge_log([fault], excused).ok
    assert not checks.judge_log([], excused).ok


def test_optional_firmware_that_the_stock_driver_lacked_too_is_excused():
    line = "amdgpu 0000:03:00.0: Direct firmware load for amdgpu/navi10_ta.bin failed with error -2"
    assert checks.judge_log([line], checks.minor_complaints([line])).ok
    assert not checks.judge_log([line], ()).ok


@pytest.mark.parametrize(("module", "clean"), [("ext4", True), ("amdgpu", False), ("ttm", False)])
def test_a_hung_task_counts_only_if_it_hangs_in_the_driver(module, clean):
    log = [
        "INFO: task rsync:812 blocked for more than 120 seconds.",
        *("Call Trace:", " <TASK>", f" wait_for_it+0x1a/0x90 [{module}]", " </TASK>"),
        " of_another_trace+0x2/0x30 [amdgpu]",
    ]
    assert checks.judge_log(log, ()).ok == clean


@pytest.mark.parametrize(
    ("lockdown", "sig_enforce", "enforced"),
    [
        ("[none] integrity confidentiality", "N", False),
        ("[none] integrity confidentiality", "Y", True),
        ("none [integrity] confidentiality", "N", True),
        ("", "N", True),
    ],
)
def test_whether_secure_boot_reaches_the_modules(tmp_path, lockdown, sig_enforce, enforced):
    machine.write(tmp_path / "sys/kernel/security/lockdown", lockdown)
    machine.write(tmp_path / "sys/module/module/parameters/sig_enforce", sig_enforce)
    machine.write(tmp_path / SECURE_BOOT[1:], "")
    (tmp_path / SECURE_BOOT[1:]).write_bytes(b"\6\0\0\0\1")
    assert probe_secure_boot(Tree(tmp_path), System()).enforced == enforced


@pytest.mark.parametrize(
    ("crypttab", "efi", "config", "cmdline", "ok"),
    [
        ("swap /dev/sda2 /dev/urandom swap", True, "", "", True),
        ("root UUID=1 none luks", True, "CONFIG_FB_EFI=y", "", True),
        ("root UUID=1", True, "CONFIG_DRM_SIMPLEDRM=m\nCONFIG_VGA_CONSOLE=y", "", False),
        ("", True, "CONFIG_FB_EFI=y", "rd.luks.uuid=1 initcall_blacklist=sysfb_init", False),
        ("root UUID=1 - luks", True, "", "console=ttyS0", None),
        ("root UUID=1 none luks", False, "CONFIG_VGA_CONSOLE=y", "", True),
    ],
)
def test_whether_a_luks_prompt_can_be_shown(tmp_path, crypttab, efi, config, cmdline, ok):
    files = {"etc/crypttab": crypttab, "boot/config-6.1": config, "proc/cmdline": cmdline}
    for name, text in (files | ({"sys/firmware/efi/systab": ""} if efi else {})).items():
        machine.write(tmp_path / name, text)
    assert boot_guards.luks_prompt(Tree(tmp_path), "6.1").ok is ok


def test_each_remedy_of_a_precondition_keeps_its_own_commands():
    guard = of_condition(
        Condition("source", False, "None.", "Fetch:\n    a\n    b\nOr:\n    c\nOr d.")
    )
    assert (guard.remedy, guard.commands) == ("Fetch:", ("a", "b"))
    assert guard.otherwise == (("Or:", ("c",)), ("Or d.", ()))
