"""`diagnose --report`. The posts are made up, in the forms that these programs print."""

import json
import subprocess

import pytest

from rdna1fix.diagnosis.engine import diagnose
from rdna1fix.errors import BadInput
from rdna1fix.probes.pasted import report as pasted_report
from rdna1fix.report.reply import reply_markdown
from tests.diagnosis.helpers import OVERRIDE, SPOOF, found
from tests.lab.parts import ON_MACHINE, need_program, need_root


def agent(number, shown, name, chip, bus=3):
    return (
        f"*******\nAgent {number + 1}\n*******\n  Name:    {shown}\n  Marketing Name:    {name}\n"
        f"  Vendor Name:    AMD\n  Node:    {number}\n  Chip ID:    {chip}({chip:#x})\n"
        f"  BDFID:    {bus << 8}\n  Compute Unit:    36\n"
    )


RX5600XT = agent(1, "gfx1010", "AMD Radeon RX 5600 XT", 0x731F)
RENAMED = RX5600XT.replace("gfx1010", "gfx1030")
LSPCI = (
    "03:00.0 VGA compatible controller [0300]: Advanced Micro Devices, Inc. [AMD/ATI] Navi 10 "
    "[Radeon RX 5600 OEM/5600 XT / 5700/5700 XT] [1002:731f] (rev ca)\n"
)
COLLECT_ENV = (
    "PyTorch version: 2.5.1+rocm6.2\nCUDA used to build PyTorch: N/A\n"
    "ROCM used to build PyTorch: 6.2.41133-dd7f95766\nOS: Ubuntu 24.04.1 LTS (x86_64)\n"
    "Python platform: Linux-6.8.0-49-generic-x86_64-with-glibc2.39\n"
    "GPU models and configuration: AMD Radeon RX 5600 XT (gfx1030)\n"
)
GGML = (
    "  Device 0: AMD Radeon RX 5700 XT, gfx1010:xnack- (0x1010), VMM: no, Wave Size: 32\n"
    "  Device 1: AMD Radeon Graphics, gfx1036 (0x1036), VMM: no, Wave Size: 32\n"
)
OWN = [("gfx1010", "gfx1010")]
SPOOFED = [("gfx1010", "gfx1030")]
NAMED = [("gfx1010", None)]
#: A post; each card's real and shown target; the findings that are errors, or of igpu-visible.
POSTS = {
    "rocminfo": (RX5600XT, OWN, ""),
    "an override that nobody mentioned": (f"It hangs:\n```\n{RENAMED}```", SPOOFED, "isa-mismatch"),
    "quoted": ("> " + RENAMED.replace("\n", "\n> "), SPOOFED, "isa-mismatch"),
    "on one line": (" ".join(RENAMED.split()), SPOOFED, "isa-mismatch"),
    "collect_env": (COLLECT_ENV, SPOOFED, "isa-mismatch"),
    "one card three times": (LSPCI + RENAMED + COLLECT_ENV, SPOOFED, "isa-mismatch"),
    "two cards": (RX5600XT + agent(2, "gfx1010", "AMD Radeon RX 5700", 0x731F, 6), OWN * 2, ""),
    "lspci": (LSPCI, NAMED, ""),
    "export": (f"My 5700 XT, with\n$ export {OVERRIDE}=10.3.0", SPOOFED, "isa-mismatch"),
    "an override only spoken of": (
        f"I have an RX 5700. Should I set {OVERRIDE}=10.3.0?",
        NAMED,
        "",
    ),
    "unset again": (f"RX 5700\nexport {OVERRIDE}=10.3.0\nunset {OVERRIDE}", NAMED, ""),
    "a Ryzen is no card": ("My Ryzen 7 5700X is fine.", [], ""),
    "pip list": ("RX 5700 XT\ntorch        2.5.1+cu124\nnumpy   2.1.0", NAMED, "torch-not-rocm"),
    "a bare version": ("RX 5700 XT\ntorch        2.5.1", NAMED, ""),
    "dmesg": (
        "[ 7.1] kfd kfd: amdgpu: added device 1002:731f\n[ 99.0] amdgpu: GPU reset begin!",
        NAMED,
        "gpu-hang",
    ),
    "a banner": (GGML, [*OWN, ("gfx1036", "gfx1036")], "igpu-visible"),
    "another family": (agent(1, "gfx1030", "AMD Radeon RX 6800", 0x73BF), [("gfx1030",) * 2], ""),
}


@pytest.fixture
def report(tmp_path):
    def read(text):
        (tmp_path / "post").write_text(text)
        return diagnose(pasted_report.read_report(str(tmp_path / "post")))

    return read


@pytest.mark.parametrize("post", POSTS)
def test_post(report, post):
    text, cards, expected = POSTS[post]
    diagnosis = report(text)
    assert [(card.gfx, card.effective_gfx) for card in diagnosis.situation.cards] == cards
    grave = [f.id for f in diagnosis.findings if f.severity == "error" or f.id == "igpu-visible"]
    assert grave == expected.split()
    sources = {one.source for f in diagnosis.findings for one in f.evidence}
    assert not [source for source in sources if source.startswith(("/sys", "/dev", "/proc"))]


def test_what_is_not_said_is_null_and_the_caller_does_not_count(cli):
    done = cli("diagnose", "--report", "-", "--json", input="My RX 5700 is slow.", env=SPOOF)
    said = json.loads(done.stdout)
    (gpu,) = said["gpus"]
    unknown = [gpu[key] for key in ("pci_slot", "device_id", "effective_gfx", "fine_grained_vram")]
    assert (done.returncode, said["findings"], unknown) == (0, [], [None] * 4)


@pytest.mark.parametrize("options", [[], ["--markdown"]])
@pytest.mark.parametrize(
    ("text", "command"),
    [("It crashes.", "rocminfo"), (RX5600XT, "python -m torch.utils.collect_env")],
)
def test_it_ends_with_the_command_that_would_settle_it(cli, text, command, options):
    said = cli("diagnose", "--report", "-", *options, input=text).stdout
    assert said.rstrip("`\n ").endswith(command)
    assert "No fault found" not in said


def test_a_report_given_as_a_log_points_to_the_option(cli, make_machine):
    done = cli("diagnose", "--root", make_machine(), "--log", "-", input=RX5600XT)
    assert "rdna1fix diagnose --report -" in done.stdout


def test_the_queue_fault_is_known_from_a_post(report):
    said = "RX 5500 XT\ntorch 2.12.0+rocm7.14.0\nLinux pc 6.14.0-29-generic #29 SMP\n"
    said += "Freezing the executable failed: HSA_STATUS_ERROR_OUT_OF_RESOURCES"
    assert found(report(said))["queue-size-mismatch"].severity == "error"


@pytest.mark.parametrize("name", ["Linux ", "   "])
def test_a_distribution_without_a_name_is_unknown(report, name):
    diagnosis = report(f'My RX 5700 is slow.\nPRETTY_NAME="{name}"')
    assert diagnosis.situation.machine.system.distro is None


def test_a_post_past_the_limit_is_refused(report, monkeypatch):
    monkeypatch.setattr(pasted_report, "MAX_REPORT_BYTES", 100)
    with pytest.raises(BadInput, match="over the limit"):
        report("word " * 100)


@pytest.mark.real
@pytest.mark.parametrize("env", [{}, SPOOF])
def test_the_real_rocminfo_gives_the_machine_back(cli, make_machine, user_env, env):
    need_root()
    root = make_machine("rx5700xt", "rx6600xt", "rx5500xt")
    argv = [ON_MACHINE, root, need_program("rocminfo")]
    printed = subprocess.check_output(argv, env=user_env | env, text=True)

    def cards(*arguments, **options):
        gpus = json.loads(cli("diagnose", "--json", *arguments, **options).stdout)["gpus"]
        return [
            [gpu[key] for key in ("pci_slot", "device_id", "gfx", "effective_gfx")] for gpu in gpus
        ]

    assert cards("--report", "-", input=printed) == cards("--root", root, env=env)


def test_a_reply_quotes_the_post_by_line_and_not_by_the_helpers_file(report, tmp_path):
    reply = reply_markdown(report(f"Help!\n{RENAMED}"))
    assert "line 5: " in reply and tmp_path.name not in reply
