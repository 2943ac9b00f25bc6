"""The boot guard and `verify`, over made-up boots of a throw-away root."""

import sys

import pytest

from tests.install.conftest import INSTALL
from tests.install.root import GUARD, PROGRAM, open_up
from tests.lab.parts import REPO
from tests.vm import doubles

pytestmark = pytest.mark.real

SCRIPT = "/usr/lib/rdna1fix/verify"


def status(root):
    return " ".join(root.sh("/usr/lib/rdna1fix/status").split())


@pytest.fixture
def on_trial(installed):
    assert installed.boot() == "patched"
    return installed


@pytest.fixture
def kept(on_trial):
    on_trial.sh(SCRIPT)
    return on_trial


def test_the_try_is_used_up_before_the_module_loads_with_the_owners_options(installed):
    installed.write("/etc/modprobe.d/mine.conf", "options amdgpu ppfeaturemask=0xffff\n")
    installed.set("cmdline", "ro amdgpu.noretry=0")
    installed.boot()
    assert installed.loads == [
        "--ignore-install --first-time amdgpu_rdna1fix ppfeaturemask=0xffff noretry=0 "
        "rdna1fix_fine_grain=1 []"
    ]


def test_nothing_is_tried_in_the_boot_of_the_install(stock):
    """systemd may start the new units at once. The guard must then neither hold nor decide."""
    stock.json(INSTALL)
    stock.sh(f"sh {GUARD} hold")
    assert stock.sh("ls /run/rdna1fix") == "decided"
    assert stock.sh(f"sh {GUARD} start") == ""
    assert stock.loads == [] and stock.reboot() == "patched"


def test_modprobe_gives_the_card_to_the_stock_module_alone(installed):
    alias = "pci:v00001002d0000731Fsv0sd0bc03sc00i00"
    lines = installed.sh(f"modprobe -b --show-depends {alias}").splitlines()
    assert lines[-1].startswith("install [ -e /etc/initrd-release ]")
    assert not [line for line in lines if "amdgpu_rdna1fix" in line]


def test_a_module_that_is_refused_leaves_the_stock_one(installed):
    installed.set("on-load", "echo 'could not insert: Key was rejected by service'; exit 1")
    assert installed.boot() == "stock"
    assert "Key was rejected" in status(installed)
    found = [each["id"] for each in installed.json("diagnose", 1)["findings"]]
    assert {"module-key-rejected", "patch-inactive"} <= set(found)
    assert "driver-blacklisted" not in found


@pytest.mark.parametrize(
    ("before_guard", "words"),
    [
        ("echo >>$(modinfo -k $(ls /var/lib/rdna1fix/kernels) -n amdgpu)", "has changed"),
        ("echo >>$(echo /lib/modules/*/updates/dkms/amdgpu_rdna1fix.ko)", "has changed"),
        ("mount --bind -r /var/lib/rdna1fix /var/lib/rdna1fix", "could not be written"),
        ("modprobe amdgpu", "loaded before the boot guard"),
        ("echo 'blacklist amdgpu' >/etc/modprobe.d/off.conf", "blocks amdgpu"),
        ("echo 'ro rdna1fix.off' >/run/made-up/cmdline", "rdna1fix.off"),
        ("umount /usr/bin/stat; mount --bind /usr/bin/stat /usr/bin/stat", "loses what"),
    ],
)
def test_any_doubt_ends_in_the_stock_module(installed, before_guard, words):
    assert installed.boot(before_guard) == "stock"
    assert words in status(installed)


@pytest.mark.parametrize("link", ["/system-update", "/etc/system-update"])
def test_an_offline_update_does_not_use_up_the_trial(installed, link):
    assert installed.boot(f"ln -s /var/cache {link}") == "stock"
    assert "offline update" in status(installed)
    installed.sh(f"rm {link}")
    assert installed.reboot() == "patched"


def test_status_says_that_a_try_which_was_blocked_is_still_to_come(installed):
    assert installed.boot("echo 'ro modprobe.blacklist=amdgpu' >/run/made-up/cmdline") == "stock"
    assert "loads at the first boot without that cause" in status(installed)
    installed.set("cmdline", "ro")
    assert installed.reboot() == "patched"


def test_the_power_button_is_followed_by_stock_and_is_no_strike(kept):
    kept.write("/usr/bin/journalctl", "#!/bin/sh\necho 'Power key pressed short.'\n", 0o755)
    assert [kept.reboot() for _ in range(5)] == ["stock", "patched"] * 2 + ["stock"]
    assert "power button" in status(kept)


def test_a_crash_in_the_trial_is_followed_by_stock_for_good(on_trial):
    assert (on_trial.boot(), on_trial.reboot()) == ("stock", "stock")
    assert "did not end cleanly" in status(on_trial)


def test_a_kept_patch_rests_after_a_crash_and_gives_up_after_two(kept):
    assert [kept.reboot(), kept.reboot(), kept.boot()] == ["patched", "patched", "stock"]
    assert "returns after a clean reboot" in status(kept)
    kept.sh(SCRIPT, expect=3)
    assert [kept.boot(), kept.reboot()] == ["stock", "patched"]
    assert [kept.boot(), kept.reboot()] == ["stock", "stock"]
    assert "2 boots in a row" in status(kept)


def test_an_oops_makes_even_an_orderly_shutdown_unclean(kept):
    kept.set("tainted", 12288 | 128)
    assert kept.reboot() == "stock"


def test_a_failed_check_at_boot_ends_a_kept_patchs_stay(kept):
    assert kept.reboot() == "patched"
    kept.sh(f"rm -r /sys/devices/virtual/kfd/kfd/topology/nodes/1; {SCRIPT} --record-checks", 1)
    assert kept.reboot() == "stock"
    assert "missing from the compute topology" in status(kept)


def test_verify_waits_for_the_reboot(installed):
    before = installed.state()
    assert "waiting for a reboot" in installed.json("verify", expect=3)["error"]["message"]
    assert installed.state() == before


def test_the_test_runs_as_the_recorded_user_with_the_recorded_override(on_trial):
    assert on_trial.json("verify --dry-run")["verdict"] == "untested"
    result = on_trial.json("verify")
    assert (result["verdict"], result["baseline"]) == ("passed", None)
    assert on_trial.sh(f"cat {doubles.RUNS}") == f"{doubles.UID} 10.3.0"
    assert on_trial.json("status")["state"] == "kept"


@pytest.mark.parametrize(("fault", "verdict"), [("", "harmless"), ("wrong", "fixed")])
def test_the_stock_drivers_result_decides_the_wording(installed, fault, verdict):
    installed.write(doubles.FAULT, fault)
    installed.json(f"install --yes --python {doubles.PYTHON}")
    installed.write(doubles.FAULT, "")
    installed.boot()
    assert installed.json("verify")["verdict"] == verdict


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (f"echo wrong >{doubles.FAULT}", "conv2d"),
        ("echo N >/sys/module/amdgpu/parameters/rdna1fix_fine_grain", "parameter"),
        ("cp -a /usr/share/made-up/stock/sys/devices /sys", "topology"),
        ("echo 'amdgpu 0000:03:00.0: amdgpu: GPU reset begin!' >/run/made-up/dmesg", "kernel-log"),
        ("rm /sys/module/amdgpu/version", "module"),
    ],
)
def test_a_failure_rolls_back(on_trial, assert_stock, spoil, check):
    on_trial.sh(spoil)
    result = on_trial.json("verify", expect=1)
    assert [each["id"] for each in result["checks"] if not each["ok"]] == [check]
    assert_stock(on_trial)


def test_the_script_offers_the_fallback(on_trial, assert_stock):
    assert "rdna1fix fallback" in on_trial.sh(f"echo wrong >{doubles.FAULT}; {SCRIPT}", expect=1)
    assert_stock(on_trial)


def test_a_test_that_cannot_run_is_no_verdict(on_trial):
    error = on_trial.json("verify --python /usr/bin/true", expect=2)["error"]
    assert "did not run the test" in error["message"]
    assert on_trial.json("status")["state"] == "on-trial"
    assert on_trial.reboot() == "stock"


def test_a_wrong_python_does_not_cost_a_kept_patch_its_place(kept):
    kept.json("verify --python /usr/bin/true", expect=2)
    assert kept.reboot() == "patched"


def test_a_test_that_never_ends_costs_even_a_kept_patch_its_place(kept):
    kept.sh(
        f"""echo freeze >{doubles.FAULT}; {PROGRAM} verify >/tmp/log 2>&1 &
        until [ -e /home/alice/frozen ]; do kill -0 $! || exit; sleep 0.1; done; kill -KILL $!"""
    )
    assert (kept.reboot(), kept.reboot()) == ("stock", "stock")
    assert "no verdict" in status(kept)


def test_one_wrong_element_in_the_real_pytorch_rolls_back(on_trial):
    open_up(on_trial)
    fault = dict(op="conv2d", do="wrong", above=42)
    make = f"from tests.lab.posing import *; print(posing_python(Path('/home/real'), [{fault}]))"
    on_trial.write("/tmp/make.py", make)
    python = on_trial.sh(
        f"PYTHONPATH={REPO} {sys.executable} /tmp/make.py; chown -R alice /home/real"
    )
    said = " ".join(on_trial.sh(f"{SCRIPT} --python {python}", expect=1).split())
    assert "failed in conv2d-44 (wrong): 1 of" in said
