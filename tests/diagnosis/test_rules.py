"""The rules about overrides, visibility, the driver and device access."""

import pytest

from rdna1fix.diagnosis import hardware
from rdna1fix.diagnosis.patch_status import patch_status
from rdna1fix.probes.facts import DeviceNode, System
from rdna1fix.probes.hardware.kfd import KfdNode
from rdna1fix.probes.system.install_records import InstallState, Journal
from tests.diagnosis.helpers import OVERRIDE, SPOOF, diagnosis_of, effective, found, rocm_stack

NO_DRIVER = {"dev/kfd": None, "sys/module/amdgpu/initstate": None, "proc/modules": ""}
ISA, MEMORY, NONE = "isa-mismatch", "memory-model-mismatch", "no-rdna1-gpu"


@pytest.mark.parametrize(
    ("cards", "env", "ids", "targets"),
    [
        ("rx5600xt", {}, [], ["gfx1010"]),
        ("w5700", SPOOF, [ISA, MEMORY], ["gfx1030"]),
        ("v520", {OVERRIDE: "10.3.2"}, [ISA, MEMORY], ["gfx1032"]),
        ("v520", {OVERRIDE: "10.1.2"}, [], ["gfx1012"]),
        ("rx5600xt", {OVERRIDE: "10.1.1"}, [ISA], ["gfx1011"]),
        ("bc250", {OVERRIDE: "10.1.2"}, [ISA, "bc250"], ["gfx1012"]),
        ("bc250", {OVERRIDE: "10.1.0"}, ["bc250"], ["gfx1010"]),
        ("rx5600xt", {OVERRIDE: "11.0.0"}, [ISA], ["gfx1100"]),
        ("rx5600xt", {OVERRIDE: "0.0.0"}, [], ["gfx1010"]),
        ("rx5600xt", SPOOF | {"HSA_FORCE_FINE_GRAIN_PCIE": "true"}, [ISA, MEMORY], ["gfx1030"]),
        ("rx5600xt,gfx_target_version=100300", {}, [], ["gfx1010"]),
        ("rx5600xt", SPOOF | {f"{OVERRIDE}_1": "10.1.0"}, [], ["gfx1010"]),
        ("rx5600xt", SPOOF | {f"{OVERRIDE}_1": ""}, ["override-invalid"], [None]),
        ("rx5600xt", {f"{OVERRIDE}_7": "bad"}, ["override-ineffective"], ["gfx1010"]),
        ("rx5600xt rx6600xt", {f"{OVERRIDE}_2": "x"}, ["override-invalid"], [None, None]),
        ("rx5600xt rx6600xt", {f"{OVERRIDE}_2": "10.3.0"}, [], ["gfx1010", "gfx1030"]),
        (
            "rx5600xt rx6600xt",
            SPOOF | {"HIP_VISIBLE_DEVICES": "1"},
            ["gpu-hidden"],
            [None, "gfx1030"],
        ),
        ("rx5600xt rx5500xt", {"ROCR_VISIBLE_DEVICES": "1"}, [], [None, "gfx1012"]),
        ("rx5600xt", {"CUDA_VISIBLE_DEVICES": "-1"}, ["gpu-hidden"], [None]),
        ("rx5600xt", {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "0"}, [], ["gfx1010"]),
        (
            "rx5600xt",
            {"CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": ""},
            ["gpu-hidden"],
            [None],
        ),
        ("rx5600xt", {"GPU_DEVICE_ORDINAL": "3"}, [], ["gfx1010"]),
        ("raphael rx5600xt", {"ROCR_VISIBLE_DEVICES": "1"}, [], [None, "gfx1010"]),
        (
            "rx6600xt rx5600xt",
            {"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "0,0,x,1"},
            [],
            [None, "gfx1010"],
        ),
        ("raphael", SPOOF, [NONE], ["gfx1030"]),
        ("rx580", SPOOF, ["override-wrong-gpu", NONE], ["gfx1030"]),
        ("rx7900xtx,gfx_target_version=130000", {}, [NONE], ["gfx1300"]),
        ("rx6800xt,mem_flags=1", {"ROCR_VISIBLE_DEVICES": ""}, [NONE], [None]),
        ("rx5600xt,link_flags=12", {}, [], ["gfx1010"]),
        ("rx5600xt,link_flags=9", {}, ["pcie-atomics"], ["gfx1010"]),
        ("rx5600xt rx550,kfd=0", {}, [], ["gfx1010", None]),
        ("rx5600xt,kfd=0", {OVERRIDE: "10.3"}, ["kfd-rejected-gpu", "override-invalid"], [None]),
        ("", {OVERRIDE: "bad", f"{OVERRIDE}_1": "10.3.0"}, [NONE], []),
    ],
)
def test_findings_in_order(cards, env, ids, targets, make_machine):
    diagnosis = diagnosis_of(make_machine(*cards.split()), env)
    assert (list(found(diagnosis)), effective(diagnosis)) == (ids, targets)


def test_every_id_that_the_kernel_calls_navi_1x_is_rdna1():
    navi = "7310 7312 7318 7319 731A 731B 731E 731F 7340 7341 7347 734F 7360 7362 13FE 143F"
    assert {int(word, 16) for word in navi.split()} <= hardware.RDNA1_IDS
    assert not {0x1478, 0x1479, 0x1638, 0x73BF, 0x7388} & hardware.RDNA1_IDS


@pytest.mark.parametrize(("release", "severity"), [("5.2.3", "warning"), ("5.3", "error")])
def test_rocm_52_makes_the_isa_mismatch_a_warning(release, severity, make_machine):
    diagnosis = diagnosis_of(make_machine("rx5600xt"), SPOOF, stack=rocm_stack(release))
    assert found(diagnosis)[ISA].severity == severity


def test_per_node_overrides_hang_on_the_runtime(make_machine):
    root, env = make_machine("rx5600xt"), {f"{OVERRIDE}_1": "10.3.0"}
    old = diagnosis_of(root, env, stack=rocm_stack("6.2.4"))
    assert (list(found(old)), effective(old)) == (["override-ineffective"], ["gfx1010"])
    assert effective(diagnosis_of(root, env, stack=rocm_stack("6.3"))) == ["gfx1030"]
    assert "version is unknown" in found(diagnosis_of(root, env))[ISA].advice


def test_a_withheld_render_node_renumbers_the_nodes(make_machine):
    root = make_machine("rx6600xt", "rx5600xt", files={"dev/dri/renderD128": None})
    diagnosis = diagnosis_of(root, {f"{OVERRIDE}_1": "10.3.0"})
    assert (list(found(diagnosis)), effective(diagnosis)) == ([ISA, MEMORY], [None, "gfx1030"])


def test_the_advice_for_an_igpu_names_the_card(make_machine):
    finding = found(diagnosis_of(make_machine("raphael", "rx5600xt")))["igpu-visible"]
    assert finding.commands == ("export ROCR_VISIBLE_DEVICES=1",)


def test_a_missing_driver_is_not_called_a_rejection(make_machine):
    diagnosis = diagnosis_of(make_machine("rx5600xt,kfd=0", files=NO_DRIVER))
    assert list(found(diagnosis)) == ["driver-not-loaded", "kfd-missing"]


def test_a_card_lent_to_a_guest(make_machine):
    def lent(card):
        root = make_machine(f"{card},kfd=0")
        link = root / "sys/bus/pci/devices/0000:03:00.0/driver"
        link.unlink()
        link.symlink_to("../../../bus/pci/drivers/vfio-pci")
        return found(diagnosis_of(root))

    assert "vfio-pci" in lent("rx5600xt")["kfd-rejected-gpu"].advice
    assert list(lent("rx6800xt")) == [NONE]


@pytest.mark.parametrize(
    ("node", "says"),
    [
        (DeviceNode("/dev/kfd", "denied", 0o660, "render"), 'sudo usermod -aG render "$USER"'),
        (DeviceNode("/dev/kfd", "denied", 0o660, "video", joined_group=True), "Log out"),
        (DeviceNode("/dev/kfd", "denied", 0o600, "root"), "udevadm"),
        (DeviceNode("/dev/dri/renderD129", "denied", 0o660, "render"), "usermod"),
        (DeviceNode("/dev/dri/renderD128", "absent"), "udevadm"),
    ],
)
def test_closed_device_nodes(node, says, make_machine):
    diagnosis = diagnosis_of(make_machine("rx5600xt", "rx6600xt"), devices=(node,))
    (finding,) = diagnosis.findings
    assert (finding.id, finding.evidence[0].source) == ("kfd-permission", node.path)
    assert says in " ".join((finding.advice, *finding.commands))
    assert effective(diagnosis)[0] is None


def test_a_node_that_a_container_denies_is_not_a_rejection(make_machine):
    nodes = (KfdNode(0, {"cpu_cores_count": 8}), KfdNode(1, denied=True))
    diagnosis = diagnosis_of(
        make_machine("rx5600xt"), nodes=nodes, system=System(container="docker")
    )
    assert list(found(diagnosis)) == ["kfd-permission"]
    assert "--device /dev/dri" in diagnosis.findings[0].commands[0]


@pytest.mark.parametrize(
    ("path", "text", "blocks"),
    [
        ("etc/modprobe.d/a.conf", "# note\n  blacklist\tamdgpu\r", True),
        ("usr/lib/modprobe.d/a.conf", "install amdgpu \\\n /bin/false", True),
        ("etc/modprobe.d/a.conf", "#blacklist amdgpu\nblacklist amdgpu_x\nblacklist radeon", False),
        ("etc/modprobe.d/a.conf.bak", "blacklist amdgpu", False),
        ("etc/modprobe.d/a.conf", "install amdgpu /sbin/modprobe --ignore-install amdgpu", False),
        (
            "etc/modprobe.d/rdna1fix.conf",
            "blacklist amdgpu_rdna1fix\ninstall amdgpu /bin/true",
            False,
        ),
        ("proc/cmdline", "ro modprobe.blacklist=nouveau,amdgpu quiet", True),
        ("proc/cmdline", "module_blacklist=amdgpu", True),
        ("proc/cmdline", "ro nomodeset", True),
        ("proc/cmdline", "modprobe.blacklist=radeon amdgpu.si_support=1 -- nomodeset", False),
    ],
)
def test_blacklists(path, text, blocks, make_machine):
    findings = found(diagnosis_of(make_machine("rx5600xt", files={path: text})))
    assert list(findings) == (["driver-blacklisted"] if blocks else [])
    assert all(finding.evidence[0].source.startswith(f"/{path}") for finding in findings.values())


def test_a_file_in_etc_hides_the_vendors_of_the_same_name(make_machine):
    files = {"usr/lib/modprobe.d/a.conf": "blacklist amdgpu", "etc/modprobe.d/a.conf": ""}
    assert found(diagnosis_of(make_machine("rx5600xt", files=files))) == {}


def test_an_override_that_only_a_service_has(make_machine):
    unit = {"etc/systemd/system/ollama.service.d/o.conf": f'Environment="{OVERRIDE}=10.3.0"'}
    assert list(found(diagnosis_of(make_machine("rx5600xt", files=unit)))) == ["override-elsewhere"]
    assert list(found(diagnosis_of(make_machine("rx6600xt", files=unit)))) == [NONE]


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ((), "Process 7 is running its install."),
        (("dkms",), "Process 7 is running its install at the step 'dkms'."),
    ],
)
def test_a_change_under_way_is_described_in_a_whole_sentence(steps, reason):
    install = InstallState(journal=Journal("install", steps, pid=7), busy=True)
    assert patch_status(install, on_disk=False, running=False, kernel="6.12.0").reason == reason
