"""The pieces of an install that can be tried without root."""

import subprocess
import sys

import pytest

from rdna1fix import root_code
from rdna1fix.faults.kernel_log import minor_complaints
from rdna1fix.install import boot_guards, bootfiles, records
from rdna1fix.install.host import probe_early_boot
from rdna1fix.install.records import Installation
from rdna1fix.probes.system.install_records import KernelTrial, Load
from rdna1fix.probes.system.secure_boot import SECURE_BOOT, is_enforced
from rdna1fix.probes.tree import Tree
from rdna1fix.trial import checks
from tests.lab import machine
from tests.lab.parts import need_program
from tests.logs.messages import MESSAGES

WARNING = "WARNING: CPU: {} PID: {} at drivers/gpu/drm/amd/dc.c:{} dc_commit+0x{}/0x90 [amdgpu]"


@pytest.mark.parametrize(
    ("names", "entry"),
    [
        (root_code.AT_BOOT, "cli.at_boot"),
        ([*root_code.AT_BOOT, *root_code.ON_REQUEST], "cli.standalone"),
        (root_code.BUILDER, "builder.main"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_copy_has_just_what_it_imports_beside_the_standard_library(tmp_path, names, entry):
    root_code.copy(names, tmp_path)
    script = f"""import sys; sys.path.insert(0, sys.argv[1]); import rdna1fix.{entry}
for name, module in sys.modules.items():
    name.startswith("rdna1fix") and print(module.__file__)"""
    imported = subprocess.check_output([sys.executable, "-IBS", "-c", script, tmp_path], text=True)
    unused = {*map(str, tmp_path.rglob("*.py"))} - {*imported.splitlines()}
    assert unused <= {f"{tmp_path}/rdna1fix/smoke/{name}.py" for name in ("worker", "rocm_worker")}


def test_what_runs_at_boot_is_short_enough_to_audit():
    files = root_code.files(root_code.AT_BOOT)
    assert sum(len(file.read_text().splitlines()) for file in files) < 2000


def test_a_copy_keeps_nothing_of_an_earlier_one(tmp_path):
    root_code.copy(root_code.BUILDER, tmp_path)
    root_code.copy(root_code.AT_BOOT, tmp_path)
    assert len(list(tmp_path.rglob("*.*"))) == len(root_code.AT_BOOT)


@pytest.mark.parametrize(
    "line", [line for kind in ("gpu-fault", "gpu-hang") for line in MESSAGES[kind]]
)
def test_verify_fails_on_every_fault_and_hang_that_diagnose_knows(line):
    assert not checks.judge_log([line], minor_complaints([line])).ok


@pytest.mark.parametrize(
    ("armed_this_boot", "version", "failed"),
    [
        (True, "0.1.0-rdna1fix", "rebooted"),
        (False, "", "module"),
        (False, "0.1.0-rdna1fix", "parameter"),
    ],
)
def test_the_first_checks_after_a_reboot_can_fail(armed_this_boot, version, failed):
    trial = KernelTrial("6.1", armed_this_boot=armed_this_boot, attempt=Load("running", True))
    done = checks.judge(
        checks.ThisBoot(trial, version, {}, (), []), Installation(records.Tester("", ""))
    )
    assert next(check.id for check in done if not check.ok) == failed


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
        ("amdgpu 0000:03:00.0: amdgpu: WARNING: made up, and no trace", True),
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
    excused = minor_complaints([WARNING.format(1, 200, 31, "4a"), fault])
    assert checks.judge_log([WARNING.format(7, 9, 33, "1f")], excused).ok
    assert not checks.judge_log([fault], excused).ok
    assert not checks.judge_log([], excused).ok


def test_optional_firmware_that_the_stock_driver_lacked_too_is_excused():
    line = "amdgpu 0000:03:00.0: Direct firmware load for amdgpu/navi10_ta.bin failed with error -2"
    assert checks.judge_log([line], minor_complaints([line])).ok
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
    assert is_enforced(Tree(tmp_path)) == enforced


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
    assert boot_guards.luks_prompt(probe_early_boot(Tree(tmp_path), "6.1")).ok is ok
