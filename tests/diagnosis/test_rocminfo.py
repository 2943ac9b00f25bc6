"""Our prediction of targets and pools against the real ROCm runtime, over a driver double."""

import re
import subprocess

import pytest

from rdna1fix.probes.software.stack import Stack
from tests.diagnosis.helpers import OVERRIDE, diagnosis_of
from tests.lab import debian
from tests.lab.parts import ON_MACHINE, need_program, need_root

SPELLINGS = [
    *("10.3.0", " 10.3.0", "\t10.3.0", "+10.3.0", "010.03.00", "10. 3. 0", "10.+3.-0", "10.1.0"),
    *("10.1.2", "10.1.3", "10.3.6", "11.0.0", "11.0.1", "11.5.1", "12.0.1", "9.0.6", "9.0.10"),
    *("9.4.0", "9.4.2", "9.5.0", "10.2.0", "1.0.48", "63.255.255", "0.0.0", "0.1.0"),
    *("", " ", "10.3", "10.3.", "10.3.0.0", "gfx1030", "1030", "10.3.0 ", "10.3.0\r", "10.3.0\n"),
    *('"10.3.0"', "10 .3.0", "10,3,0", "64.0.0", "10.256.0", "-10.3.0", "0xa.3.0", "9.0.a"),
    *("4294967306.3.0", "-4294967286.3.0", "18446744073709551626.3.0", "\u0661\u0660.3.0"),
]
ROCR = [
    "",
    " ",
    "0",
    "1",
    "1,0",
    "2",
    "0,0,1",
    "1,x,0",
    " 1 ,0",
    "0x1",
    "01",
    "08",
    "-1",
    "+1",
    "1,",
]
ROCR += [",1", "0,,1", "4294967297", "GPU-AB", "gpu-ab12", "GPU-ab1,GPU-abc", "GPU-", "GPU-XX", "G"]
TRIO = ["rx5700xt,unique_id=0xab12000000000001", "rx6600xt,unique_id=0xabc0000000000002", "raphael"]
MIXES = [
    ["rx5600xt,hive_id=768"],
    ["rx5600xt,mem_flags=1"],
    ["rx5600xt,gfx_target_version=100300"],
    ["rx5700xt", "rx7900xtx"],
    ["raphael", "rx5500xt,hive_id=5", "v520"],
    ["mi50", "bc250", "rx5500xt,kfd=0", "rx6700xt"],
]
VARIABLES = [
    {},
    {OVERRIDE: "10.3.0"},
    {OVERRIDE: "10.3.0", "HSA_FORCE_FINE_GRAIN_PCIE": "1"},
    {"HSA_FORCE_FINE_GRAIN_PCIE": "true"},
    {"HSA_FORCE_FINE_GRAIN_PCIE": "1 "},
    {f"{OVERRIDE}_0": "10.3.0"},
    {f"{OVERRIDE}_01": "10.3.0"},
    {f"{OVERRIDE}_1": "10.1.0", OVERRIDE: "10.3.0"},
    {f"{OVERRIDE}_1": "0.0.0", OVERRIDE: "10.3.0"},
    {f"{OVERRIDE}_1": "10.1.0", OVERRIDE: "bad"},
    {f"{OVERRIDE}_2": ""},
    {f"{OVERRIDE}_2": "10.3.0", "ROCR_VISIBLE_DEVICES": "1"},
]


def _installed():
    version = subprocess.check_output(["dpkg-query", "-Wf${Version}", "libhsa-runtime64-1"])
    return re.match(r"[\d.]+", version.decode())[0], [need_program("rocminfo")]


def _unpacked(suite, *more):
    """Another suite's runtime, run by that suite's own loader."""
    libraries = ("libc6", "libstdc++6", "libgcc-s1", "libhsa-runtime64-1")
    files = debian.unpack(suite, "rocminfo", *libraries, *more)
    version = debian.download(suite, "libhsa-runtime64-1").name.split("_")[1]
    folder = files / "usr/lib/x86_64-linux-gnu"
    loader = [folder / "ld-linux-x86-64.so.2", "--library-path", folder]
    return re.match(r"[\d.]+", version)[0], [*loader, files / "usr/bin/rocminfo"]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("installed", marks=pytest.mark.real),
        pytest.param("trixie", marks=pytest.mark.once),
        pytest.param("sid", marks=pytest.mark.once),
    ],
)
def runtime(request):
    need_root()
    need_program("rocminfo")
    if request.param == "installed":
        return _installed()
    return _unpacked("trixie", "libhsakmt1") if request.param == "trixie" else _unpacked("sid")


def _agents(output):
    """Each GPU's bus, target and whether it has the plain fine-grained pool."""
    return [
        (
            int(re.search(r"BDFID:\s+(\d+)", agent)[1]) >> 8,
            re.search(r"Name:\s+(\S+)", agent)[1],
            re.search(r"FLAGS: FINE GRAINED", agent) is not None,
        )
        for agent in re.split(r"^Agent \d+", output, flags=re.MULTILINE)
        if re.search(r"Device Type:\s+GPU", agent)
    ]


def disagreements(root, environments, runtime, user_env):
    version, rocminfo = runtime
    wrong, seen_any = {}, False
    for env in environments:
        done = subprocess.run(
            [ON_MACHINE, root, *rocminfo], env=user_env | env, capture_output=True, timeout=60
        )
        real = _agents(done.stdout.decode(errors="replace"))
        cards = diagnosis_of(root, env, stack=Stack(runtime_version=version)).situation.cards
        visible = sorted((c for c in cards if c.effective_gfx), key=lambda card: card.hip_index)
        ours = [(int(c.pci_slot[5:7], 16), c.effective_gfx, c.fine_grained_vram) for c in visible]
        seen_any |= bool(real)
        if ours != real:
            wrong[repr(env)] = {"predicted": ours, "rocminfo": real}
    assert seen_any, done.stderr
    return wrong


def test_override_spellings(make_machine, runtime, user_env):
    environments = [{OVERRIDE: value} for value in SPELLINGS]
    assert disagreements(make_machine("rx5600xt"), environments, runtime, user_env) == {}


def test_visibility(make_machine, runtime, user_env):
    environments = [{"ROCR_VISIBLE_DEVICES": value} for value in ROCR]
    assert disagreements(make_machine(*TRIO), environments, runtime, user_env) == {}


@pytest.mark.parametrize("cards", MIXES, ids=" ".join)
def test_mixes_of_cards(cards, make_machine, runtime, user_env):
    assert disagreements(make_machine(*cards), VARIABLES, runtime, user_env) == {}
