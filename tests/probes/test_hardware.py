"""The probes of KFD, PCI, device nodes, the driver and the system."""

import json
import os
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.probes.collect import collect, collect_hardware
from rdna1fix.probes.hardware.kfd import parse_properties
from rdna1fix.probes.tree import MAX_FILE_BYTES, Tree
from tests.diagnosis.helpers import NODES, SPOOF, diagnosis_of, effective, found
from tests.lab.machine import link, write
from tests.lab.parts import ON_MACHINE, need_root

CARD = "sys/devices/pci0000:00/0000:03:00.0"
# Root without the right to override permissions is refused as any user is.
UNPRIVILEGED = (
    ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
)


@given(st.dictionaries(st.from_regex(r"[a-z_]+", fullmatch=True), st.integers(0, (1 << 64) - 1)))
def test_properties_read_back(values):
    lines = "".join(f"{name} {value}\n" for name, value in values.items())
    assert parse_properties(f"{lines}odd line here\n") == (values, ["odd line here"])


FILES = [f"{NODES}/1/{name}properties" for name in ("", "mem_banks/0/", "io_links/0/")]
FILES += [
    f"{CARD}/{name}" for name in ("device", "vendor", "class", "resource", "mem_info_vram_used")
]
FILES += ["proc/cmdline", "proc/modules", "etc/os-release", f"{NODES}/0/properties"]
KEYS = st.sampled_from(["simd_count", "simd_per_cu", "gfx_target_version", "location_id", "flags"])
NUMBERS = st.lists(st.tuples(KEYS, st.integers())).map(
    lambda pairs: "".join(f"{key} {value}\n" for key, value in pairs).encode()
)


@given(st.sampled_from(FILES), st.binary(max_size=60).map(b"?".__add__) | NUMBERS)
def test_one_spoilt_file_never_loses_the_card(make_machine, name, content):
    root = make_machine("rx5600xt")
    (root / name).write_bytes(content)
    assert "0000:03:00.0" in [card.pci_slot for card in diagnosis_of(root).situation.rdna1]


def test_absent_denied_and_unparsable_stay_apart(make_machine, cli):
    root = make_machine("rx5600xt", "rx6600xt", "rx6700xt", "rx6800xt")
    (root / NODES / "2/properties").unlink()
    (root / NODES / "3/properties").chmod(0)
    (root / NODES / "4/properties").write_text("simd_count many\n")
    report = json.loads(cli("diagnose", "--root", root, "--json", prefix=UNPRIVILEGED).stdout)
    gaps = [(gap["path"].split("/")[-2], gap["kind"]) for gap in report["gaps"]]
    assert gaps == [("2", "absent"), ("3", "not-permitted"), ("4", "unparsable")]
    assert [gpu["gfx"] for gpu in report["gpus"]] == ["gfx1010", "gfx1032", "gfx1031", "gfx1030"]
    assert report["gpus"][0]["effective_gfx"] == "gfx1010"


def test_a_node_that_the_user_may_not_open(make_machine, cli):
    root = make_machine("rx5600xt")
    (root / "dev/kfd").chmod(0o060)
    report = json.loads(cli("diagnose", "--root", root, "--json", prefix=UNPRIVILEGED).stdout)
    assert [finding["id"] for finding in report["findings"]] == ["kfd-permission"]


def test_old_kernels_lack_keys_and_new_ones_add_them(make_machine):
    old = {"simd_count": 72, "device_id": 0x731F, "location_id": 0x300, "from_the_future": 1}
    diagnosis = diagnosis_of(make_machine("rx5600xt", files={f"{NODES}/1/properties": old}), SPOOF)
    assert effective(diagnosis) == ["gfx1030"]
    assert diagnosis.situation.machine.gaps == ()


def test_a_card_known_to_kfd_alone_and_an_id_that_we_do_not_know(make_machine):
    root = make_machine("rx5600xt,device_id=29439")
    shutil.rmtree(root / "sys/bus")
    (card,) = diagnosis_of(root).situation.rdna1
    assert (card.pci_slot, card.gfx, card.vram_total) == ("0000:03:00.0", "gfx1010", 6128 << 20)


def test_a_bridge_named_navi_10_is_no_gpu(make_machine):
    root = make_machine("rx6600xt")
    bridge = root / "sys/devices/pci0000:00/0000:01:00.0"
    for name, value in {"vendor": "0x1002", "device": "0x1478", "class": "0x060400"}.items():
        write(bridge / name, value)
    link(root / "sys/bus/pci/devices/0000:01:00.0", bridge)
    assert [device.device_id for device in collect_hardware(root).pci] == [0x73FF]


def test_ten_or_more_nodes_keep_their_order(make_machine):
    cards = diagnosis_of(make_machine(*["rx6600xt"] * 11, "rx5600xt")).situation.cards
    assert [card.node_id for card in cards] == list(range(1, 13))


def test_the_real_proc_is_read():
    assert collect_hardware().system.kernel == os.uname().release


def test_a_file_is_read_whole_up_to_the_limit(tmp_path):
    for name, size in (("full", MAX_FILE_BYTES), ("over", MAX_FILE_BYTES + 1)):
        (tmp_path / name).write_bytes(bytes(size))
    tree = Tree(tmp_path)
    assert (tree.data("/full"), tree.data("/over")) == (bytes(MAX_FILE_BYTES), None)
    assert [gap.detail for gap in tree.gaps] == ["too large"]


def test_links_never_lead_out_of_the_root(make_machine):
    root = make_machine(files={"etc/os-release": None, "usr/lib/os-release": "ID=made-up"})
    (root / "etc/os-release").symlink_to("/usr/lib/os-release")
    (root / "up").symlink_to("../" * 20 + "usr/lib/os-release")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    words = [Tree(root).word(path) for path in ("/etc/os-release", "/up", "/loop", "/pipe")]
    assert words == ["ID=made-up", "ID=made-up", None, None]


def test_a_link_that_cannot_be_read_is_not_followed(tmp_path, monkeypatch):
    """/proc has such links for the processes of other users."""
    (tmp_path / "exe").symlink_to("/elsewhere")
    readable, unreadable = Tree(tmp_path), Tree(tmp_path)
    assert readable.resolve("/exe") == "/elsewhere"

    def refuse(path):
        raise PermissionError(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "readlink", refuse)
        assert unreadable.resolve("/exe") == "/exe"


@pytest.mark.parametrize(
    ("files", "field", "value"),
    [
        ({".dockerenv": ""}, "container", "docker"),
        ({"run/systemd/container": "lxc"}, "container", "lxc"),
        ({"proc/sys/kernel/osrelease": "5.15.153.1-microsoft-standard-WSL2"}, "wsl", True),
        ({"run/ostree-booted": ""}, "immutable", True),
        ({}, "container", None),
        ({}, "distro_version", "24.04"),
    ],
)
def test_system(files, field, value, make_machine):
    assert getattr(collect_hardware(make_machine(files=files)).system, field) == value


@pytest.mark.parametrize(
    ("version", "flavour", "tree"),
    [
        (None, "in-tree", "6.10.5-2"),
        ("6.8.5", "amdgpu-dkms", "6.8.5-1"),
        ("0.1.0-rdna1fix", "rdna1fix", "6.10.5-2"),
    ],
)
def test_driver_flavour(version, flavour, tree, make_machine):
    files = {f"usr/src/amdgpu-{name}/dkms.conf": "" for name in ("6.8.5-1", "6.10.5-2")}
    files |= {"sys/module/amdgpu/version": version} if version else {}
    driver = collect_hardware(make_machine("rx5600xt", files=files)).driver
    assert (driver.flavour, driver.dkms_tree) == (flavour, f"/usr/src/amdgpu-{tree}")


def test_a_process_has_its_own_variables(make_machine):
    root = make_machine("rx5600xt", files={"proc/42/environ": "A=1\0HSA_XNACK=0\0HSA_XNACK=1\0"})
    assert collect(root, env=SPOOF, pid=42).environment.variables == {"HSA_XNACK": "0"}
    assert "isa-mismatch" in found(diagnosis_of(root, SPOOF))


@pytest.mark.real
def test_udev_and_plain_sysfs_agree(make_machine, cli, tmp_path):
    need_root()
    root = make_machine("rx5600xt", "raphael", "rx5500xt,kfd=0")
    ask = "from rdna1fix.probes.hardware.pci import _from_udev\n"
    ask += "print(sorted(_from_udev()['0000:05:00.0']))"
    assert (
        cli(prefix=[ON_MACHINE, root, sys.executable, "-c", ask]).stdout
        == "['card2', 'renderD130']\n"
    )
    write(tmp_path / "broken/pyudev.py", "raise ImportError('no libudev')")
    live = [ON_MACHINE, root]
    by_udev = cli("gpus", "--json", prefix=live).stdout
    assert (
        cli("gpus", "--json", prefix=live, env={"PYTHONPATH": f"{tmp_path}/broken"}).stdout
        == by_udev
    )
    assert [gpu["gfx"] for gpu in json.loads(by_udev)["gpus"]] == ["gfx1010", "gfx1036", "gfx1012"]
