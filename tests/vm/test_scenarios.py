"""On real Debian guests: whatever goes wrong, one power cycle gives the stock driver."""

import difflib

import pytest

from tests.vm import doubles, image, packages, released
from tests.vm.steps import INSTALL, changes, driver, enrol_key, install, remember_state, status

pytestmark = pytest.mark.vm

DEBIAN_12, DEBIAN_13 = "bookworm", "trixie"
# The tests that start from `lab.installed` stay in one process, which then installs once.
after_install = pytest.mark.xdist_group(DEBIAN_12)
after_install_on_both = pytest.mark.parametrize(
    "suite",
    [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in (DEBIAN_12, DEBIAN_13)],
)


@after_install_on_both
def test_1_a_verified_patch_stays_until_a_panic(lab, suite):
    guest = lab.installed(suite).boot()
    assert driver(guest) == "patched"
    now = status(guest)
    assert now["state"] == "on-trial"
    assert [check["ok"] for check in now["kernels"][0]["checks"]] == [True] * 5

    assert guest.json("rdna1fix verify")["verdict"] == "harmless"
    assert guest.sh(f"cat {doubles.RUNS}").splitlines() == [f"{doubles.UID} 10.3.0"] * 2
    assert driver(guest.reboot()) == "patched"
    assert status(guest)["state"] == "kept"

    guest.start("echo c >/proc/sysrq-trigger")
    assert "Kernel panic" in guest.wait_down()
    assert driver(guest.boot()) == "stock"
    assert "did not end cleanly" in status(guest)["reason"]
    assert driver(guest.reboot()) == "patched"


@after_install
def test_1_the_power_button_brings_stock_even_if_the_shutdown_is_orderly(lab):
    guest = lab.installed(DEBIAN_12).boot()
    assert guest.json("rdna1fix verify")["passed"]
    guest.sh(
        """systemctl unmask --quiet dbus.socket dbus.service systemd-logind.service
        systemctl start dbus.socket systemd-logind.service
        until journalctl -u systemd-logind | grep 'Power Button'; do sleep 1; done"""
    )
    guest.press_power_button()
    assert "reboot: Power down" in guest.wait_down()
    assert driver(guest.boot()) == "stock"
    now = status(guest)
    assert now["state"] == "resting" and "power button" in now["reason"]
    assert now["kernels"][0]["attempt"]["stage"] == "closed"


def _fatal_patch(suite):
    source = next((image.images(suite) / "root/usr/src").glob("linux-source-*"))
    old = (source / packages.TOPOLOGY).read_text().splitlines(keepends=True)
    start = old.index("int kfd_topology_init(void)\n")
    body = old.index("\n", start) + 1
    new = [*old[:body], "\tBUG_ON(jiffies != 1);\n", *old[body:]]
    return "".join(difflib.unified_diff(old, new, *(f"{x}/{packages.TOPOLOGY}" for x in "ab")))


@pytest.mark.parametrize(
    ("suite", "disks"), [(DEBIAN_12, "plain"), (DEBIAN_13, "plain"), (DEBIAN_13, "no-systemd")]
)
def test_2_a_module_that_panics_as_it_loads_is_tried_once(lab, suite, disks):
    guest = lab.fresh(suite, disks).boot()
    guest.sh(f"cat >/root/fatal.patch <<'END'\n{_fatal_patch(suite)}END")
    install(guest, "--no-baseline --patch /root/fatal.patch")
    assert "amdgpu.ko" in guest.sh(
        "$(command -v lsinitrd || echo lsinitramfs) /boot/initrd.img-* | grep amd"
    )
    guest.shut_down()

    guest.power_on()
    console = guest.wait_down()
    assert "Kernel panic" in console and "kfd_topology_init" in console
    assert driver(guest.boot()) == "stock"
    assert "while the patched module was loading" in status(guest)["reason"]


@after_install
def test_3_without_a_verdict_the_second_boot_is_stock(lab):
    guest = lab.installed(DEBIAN_12).boot()
    assert driver(guest) == "patched"
    assert driver(guest.reboot()) == "stock"
    assert "Nobody verified" in status(guest)["reason"]
    findings = guest.json("rdna1fix diagnose", None)["findings"]
    assert "patch-inactive" in [finding["id"] for finding in findings]


@after_install
def test_4_a_wrong_conv2d_rolls_back_without_the_package(lab):
    guest = lab.installed(DEBIAN_12).boot()
    guest.sh(f"umount /opt; echo wrong >{doubles.FAULT}")
    said = guest.sh("/usr/lib/rdna1fix/verify", expect=1)
    assert "rolled back" in said and "rdna1fix fallback" in said
    assert changes(guest) == []
    assert driver(guest.reboot()) == "stock"
    now = status(guest)
    assert now["state"] == "rolled-back" and "conv2d-32" in now["reason"]


@after_install
def test_4_a_power_cut_during_conv2d_is_followed_by_stock(lab):
    guest = lab.installed(DEBIAN_12).boot()
    guest.sh(f"echo freeze >{doubles.FAULT}")
    guest.start("rdna1fix verify & until [ -e /home/*/frozen ]; do sleep 1; done; echo FROZEN")
    guest.wait_for("FROZEN")
    guest.cut_power()
    assert driver(guest.boot()) == "stock"
    assert "froze or went down" in status(guest)["reason"]


#: Shell conditions that become true at the worst moments of an install.
_MOMENTS = {
    "initramfs-half-written": "[ -s /boot/.initrd.img-$(uname -r).rdna1fix-new ]",
    "module-not-yet-indexed": "[ -e /lib/modules/$(uname -r)/updates/dkms/amdgpu_rdna1fix.ko ]",
}


@pytest.mark.parametrize("moment", _MOMENTS)
def test_5_a_power_cut_during_install_is_cleaned_up(lab, moment):
    guest = lab.fresh(DEBIAN_12).boot()
    remember_state(guest)
    reached = _MOMENTS[moment].replace("$(uname -r)", image.kernel_of(DEBIAN_12))
    guest.start(
        f"{INSTALL} --no-baseline || echo ENDED-NOW & "
        "until [ -e /lib/modprobe.d/zz-rdna1fix.conf ]; do sleep 10; done; "
        f"until {reached}; do sleep 0.1; done; echo NOW"
    )
    guest.wait_for("NOW")
    guest.cut_power()
    assert driver(guest.boot()) == "stock"
    now = status(guest)
    assert now["recovered"] and now["state"] == "rolled-back" and "cut short" in now["reason"]
    assert changes(guest) == []


def _refused(guest):
    remember_state(guest)
    guards = guest.json(INSTALL, expect=3)["guards"]
    assert changes(guest) == []
    guest.sh("! ls -d /var/lib/rdna1fix && ! ls /var/lib/dkms/mok.*")
    return {guard["id"]: guard for guard in guards if guard["ok"] is False}


def test_6_a_full_boot_is_refused(lab):
    guest = lab.fresh(DEBIAN_12).boot()
    guest.sh("fallocate -l $(($(df -B1 --output=avail /boot | tail -1) - 1000000)) /boot/filler")
    assert list(_refused(guest)) == ["boot-space"]
    findings = guest.json("rdna1fix diagnose", 1)["findings"]
    assert "boot-full" in [finding["id"] for finding in findings]


def test_6_secure_boot_is_refused_until_its_remedy_has_enrolled_the_key(lab):
    guest = lab.fresh(DEBIAN_12).boot(secure_boot=True)
    refused = _refused(guest)
    assert list(refused) == ["secure-boot"]

    for command in refused["secure-boot"]["commands"]:
        guest.sh(f"yes {image.PASSPHRASE} | {command.removeprefix('sudo ')}")
    guest.shut_down()
    enrol_key(guest, image.PASSPHRASE)
    install(guest.boot(secure_boot=True))
    guest.shut_down()
    assert driver(guest.boot(secure_boot=True)) == "patched"
    assert "[integrity]" in guest.sh("cat /sys/kernel/security/lockdown")
    assert guest.json("rdna1fix verify")["verdict"] == "passed"


def test_6_a_luks_prompt_still_appears_and_the_trial_boots(lab):
    guest = lab.fresh(DEBIAN_12, "luks")

    def unlock():
        guest.power_on()
        guest.answer("Please unlock disk secret", image.PASSPHRASE)
        return guest.ready()

    install(unlock())
    guest.shut_down()
    assert driver(unlock()) == "patched"


@after_install
@pytest.mark.parametrize("debs", ["image headers", "image headers source"])
def test_7_a_kernel_update_succeeds(lab, debs):
    guest = lab.installed(DEBIAN_12).boot()
    guest.sh(f"cd {packages.UPDATE}; dpkg -i " + " ".join(f"{deb}.deb" for deb in debs.split()))
    assert guest.sh("dpkg --audit") == ""
    assert guest.reboot().sh("uname -r") != image.kernel_of(DEBIAN_12)
    now = status(guest)
    if "source" in debs:
        assert (driver(guest), now["state"]) == ("patched", "on-trial")
    else:
        assert (driver(guest), now["state"]) == ("stock", "not-built")
        assert "exact source" in now["reason"]
        assert now["command"].endswith("rdna1fix install --fetch-source")


@after_install_on_both
def test_8_a_rollback_restores_the_state_from_before(lab, suite):
    guest = lab.installed(suite).boot()
    assert changes(guest)
    assert guest.json("rdna1fix rollback --yes")["removed"]
    assert not guest.json("rdna1fix rollback --yes")["removed"]
    assert changes(guest) == []
    assert (
        guest.sh("systemctl list-units --state=loaded,active,failed --no-legend 'rdna1fix*'") == ""
    )
    assert driver(guest.reboot()) == "stock"


@pytest.mark.parametrize("release", released.COMMITS)
def test_9_an_install_by_an_earlier_release_is_taken_over(release, lab, tmp_path):
    first = lab.fresh(DEBIAN_12)
    first.project = released.project_disk(release, DEBIAN_12, tmp_path)
    remember_state(first.boot())
    install(first)
    first.shut_down()

    guest = lab.fresh(DEBIAN_12, first).boot()
    (old_code,) = guest.sh("ls -d /usr/lib/rdna1fix/python*").split()
    assert (driver(guest), status(guest)["state"]) == ("patched", "on-trial")
    assert guest.json("rdna1fix verify")["verdict"] == "passed"
    assert driver(guest.reboot()) == "patched"

    assert guest.json("rdna1fix install --yes")["outcome"] == "updated"
    guest.sh(f"! ls -d {old_code} && rm /var/lib/rdna1fix/kernels/*/checks.json")
    assert driver(guest.reboot()) == "patched"
    now = status(guest)
    assert (now["state"], [one["ok"] for one in now["kernels"][0]["checks"]]) == (
        "kept",
        [True] * 5,
    )

    assert guest.json("rdna1fix rollback --yes")["removed"]
    assert changes(guest) == []
    assert driver(guest.reboot()) == "stock"
