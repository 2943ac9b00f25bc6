"""Advice that fits the owner's program and system. The posts and logs are made up."""

import re
import subprocess
import sys

import pytest

import rdna1fix
from rdna1fix.probes.pasted import report as pasted_report
from rdna1fix.probes.programs import programs
from rdna1fix.report.next_step import next_step
from rdna1fix.report.reply import reply_markdown
from rdna1fix.report.screen import COLUMNS, ROWS, screen_view
from rdna1fix.report.summary import diagnosis_json
from rdna1fix.report.terminal import render
from tests.diagnosis.helpers import OVERRIDE, found
from tests.logs.messages import MESSAGES

CARD = "I have an RX 5600 XT.\n"
FAULT = "Memory access fault by GPU node-1\n"
TORCH_TRACE = 'File "/srv/v/site-packages/torch/nn/modules/conv.py", line 5\n'
VULKAN = "ggml_vulkan: 0 = AMD Radeon RX 5600 XT (RADV NAVI10) (radv) | uma: 0\n"
ONE_OF_EACH = {kind: lines[0] for kind, lines in MESSAGES.items()}


@pytest.fixture
def post(tmp_path):
    def read(text):
        (tmp_path / "post").write_text(text)
        return rdna1fix.diagnose(pasted_report.read_report(str(tmp_path / "post")))

    return read


@pytest.fixture
def logged(make_machine, tmp_path):
    def read(text, *cards, **options):
        (tmp_path / "log").write_text(text)
        root = make_machine(*cards or ["rx5600xt"], **options)
        return rdna1fix.diagnose(rdna1fix.collect(root, env={}, logs=[str(tmp_path / "log")]))

    return read


def rows(diagnosis):
    return [line for part in screen_view(diagnosis) for line in render(part, COLUMNS)]


def screen(diagnosis):
    return " ".join(" ".join(rows(diagnosis)).split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Does Ollama work?", "ollama"),
        ("I start it with llama serve -m a.gguf", "llama.cpp"),
        ("PyTorch fails in ComfyUI.", "comfyui"),
        (f"ComfyUI stops here:\n{TORCH_TRACE}", "comfyui"),
        (f"I use ollama too. My script stops here:\n{TORCH_TRACE}", "pytorch"),
        (f"LM Studio prints:\n{VULKAN}", "lm-studio"),
        (f"ollama works fine, but this stops:\n{VULKAN}", "llama.cpp"),
        ("Forge says:\nLaunching Web UI with arguments: --api", "forge"),
        ("PyTorch from conda-forge", "pytorch"),
        ("Flash attention is slow in llama.cpp", "llama.cpp"),
        ("Can I install xformers for PyTorch?", "xformers"),
        ("torch is slow. pip list has:\nxformers      0.0.2\nonnxruntime==1.2", "pytorch"),
        (f"whisper_init_state: ok\n{VULKAN}", "whisper.cpp"),
        ("It crashes.", None),
        ("TensorFlow fails too, but I need PyTorch. Which PyTorch is right?", "pytorch"),
        ("Will you add it? I think Blender supports my card. I mean Unsloth.", "unsloth"),
    ],
)
def test_the_program_of_a_post(post, text, expected):
    assert diagnosis_json(post(CARD + text))["program"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("On Win10 it stops.", "windows"),
        ('File "D:\\ai\\main.py", line 3', "windows"),
        ("It works fine on Windows, but on Fedora it stops.", "linux"),
        ("On Ubuntu it works fine. On Windows 11 it stops.", "windows"),
        ("I switched from Windows to Debian.", "linux"),
        ("### Operating systems\n\nWindows\n\nA friend has Linux: /home/a/b", "windows"),
        ("I also have Windows.\nCannot read /opt/rocm/lib/a", "linux"),
        ("Ubuntu 24.04 in WSL2 on Windows 11", "wsl"),
        ("Windows 11, not WSL", "windows"),
        ("Linux pc 5.15.153.1-microsoft-standard-WSL2 #1 SMP", "wsl"),
        ("I start run_amd.bat.", "windows"),
        ("My MacBook is slow.", "macos"),
        ("Should I take Windows or Linux?", None),
        ("Long context windows are slow.", None),
    ],
)
def test_the_system_of_a_post(post, text, expected):
    assert diagnosis_json(post(CARD + text))["platform"] == expected


@pytest.mark.parametrize("system", ["Windows 11", "macOS", "WSL2"])
@pytest.mark.parametrize("program", ["", "ComfyUI", "ollama"])
@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_no_linux_command_is_given_on_another_system(post, system, program, kind):
    diagnosis = post(f"OS: {system}\n{CARD}{program}\n{ONE_OF_EACH[kind]}")
    for said in (screen(diagnosis), reply_markdown(diagnosis)):
        assert not re.search(
            r"rocminfo|journalctl|sudo |systemctl|collect_env|export |unset [A-Z]", said
        )
        assert not re.search("rdna1fix (?:fix|smoke|audit|fallback)", said)
    assert diagnosis.routes == ()


@pytest.mark.parametrize("program", ["", "ComfyUI", "ollama", "Blender"])
@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_reply_needs_no_rdna1fix_and_the_screen_fits(post, program, kind):
    diagnosis = post(f"{CARD}{program}, with kernel 6.14\n{ONE_OF_EACH[kind]}")
    reply = reply_markdown(diagnosis)
    assert not re.search(r"rdna1fix (?!cannot|\d|knows|does not)|--pid|--python", reply)
    assert not re.search(r":\n\n(?!```)", reply)
    script = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", reply))
    assert subprocess.run(["sh", "-n"], input=script, text=True).returncode == 0
    assert len(rows(diagnosis)) <= ROWS, "\n".join(rows(diagnosis))


@pytest.mark.real
def test_the_test_in_a_reply_runs(post):
    """With the CPU in place of the card, the difference is nothing."""
    pytest.importorskip("torch")
    (code,) = re.findall(r'python -c "(.*)"', reply_markdown(post(f"{CARD}Does PyTorch work?")))
    printed = subprocess.check_output([sys.executable, "-c", code.replace(".cuda()", ".cpu()")])
    assert float(printed) < 0.001


@pytest.mark.parametrize("program", programs().values(), ids=programs())
@pytest.mark.parametrize("system", ["Linux", "Windows"])
def test_a_question_gets_the_answer_for_that_card_program_and_system(post, program, system):
    diagnosis = post(f"Does {program.name} work on an RX 5500 XT under {system}?")
    answer = getattr(program, system.lower()).answer.replace("{gfx}", "gfx1012")
    assert answer in screen(diagnosis) and answer in reply_markdown(diagnosis)
    assert ("cannot repair" in screen(diagnosis)) == (
        system == "Windows" or program.repair == "none"
    )
    if program.repair != "pytorch":
        assert "collect_env" not in diagnosis_json(diagnosis)["ask"]


def test_another_familys_owner_gets_no_answer_for_rdna1(post):
    assert diagnosis_json(post("Does TensorFlow work on an RX 7900 XTX?"))["answers"] == []


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("ollama answers with gibberish.", "num_gpu 0"),
        ("ComfyUI makes only black images.", "--force-fp32"),
        ("LM Studio runs out of VRAM.", "Context Length"),
        ("llama.cpp does not start. My Xeon has no AVX.", "-DGGML_NATIVE=OFF"),
        ("Does xformers help ComfyUI?", "no attention code"),
        ("Is PyTorch there for the BC-250?", "built from source"),
        ("PyTorch in WSL finds no card.", "boot Linux"),
    ],
)
def test_a_trouble_in_words_gets_its_cure(post, text, says):
    diagnosis = post(text if "BC-250" in text else CARD + text)
    assert says in screen(diagnosis) and says in reply_markdown(diagnosis)


@pytest.mark.parametrize(
    ("log", "says", "command"),
    [
        (f"ggml_cuda_init: found 1\n{FAULT}", "Vulkan", "rdna1fix fix --route vulkan"),
        (f"{VULKAN}Segmentation fault", "kernel's log", "sudo dmesg | rdna1fix diagnose --log -"),
        (VULKAN, "Compare", "rdna1fix check -- llama-server -m MODEL"),
        (f"{VULKAN}ErrorOutOfDeviceMemory", "-ngl", "rdna1fix explain llama.cpp"),
        (f"Set vram state to: NORMAL_VRAM\n{FAULT}", "--app", "rdna1fix fix"),
        ("AMP: checks failed", "amp=False", "rdna1fix smoke --need fp16"),
        (f"clEnqueueNDRangeKernel\n{FAULT}", "cannot repair OpenCL", "rdna1fix explain opencl"),
        (
            "libcudart.so.12: cannot open shared object file",
            "ROCm or Vulkan",
            "rdna1fix explain needs-nvidia",
        ),
        ("C:\\a\\llama-cli.exe ended: 0xC0000005", "Windows", "rdna1fix explain llama.cpp"),
        (f"/home/a/tool.exe\n{FAULT}", "known fixes", "rdna1fix fix"),
    ],
)
def test_the_next_step_after_a_log(logged, log, says, command):
    purpose, given = next_step(logged(log))
    assert says in purpose and given == command


@pytest.mark.parametrize(
    "line",
    [
        "Illegal instruction",
        "SIGILL: illegal instruction",
        "code=dumped, status=4/ILL",
        "a exited with code 132",
        "exit status 0xc000001d",
    ],
)
def test_an_illegal_instruction_is_the_cpus(logged, line):
    diagnosis = logged(line)
    purpose, command = next_step(diagnosis)
    assert "CPU" in diagnosis.findings[0].summary and "AVX" in purpose
    assert command != "rdna1fix fix"


def test_an_error_of_the_other_card_does_not_lead_to_fix(logged):
    said = "rocBLAS error: Cannot read TensileLibrary.dat: Illegal seek for GPU arch : gfx1032"
    purpose, command = next_step(logged(said, "rx5600xt", "rx6600xt"))
    assert "other GPU" in purpose and command == "rdna1fix audit"


@pytest.mark.parametrize(("failed", "first"), [(0, "igpu-visible"), (1, "kernels-missing")])
def test_the_device_that_failed_is_the_one_that_is_blamed(logged, failed, first):
    said = (
        "  Device 0: AMD Radeon Graphics, gfx1036 (0x1036), VMM: no, Wave Size: 32\n"
        "  Device 1: AMD Radeon RX 5600 XT, gfx1010:xnack- (0x1010), VMM: no, Wave Size: 32\n"
        f"ROCm error: invalid device function\n  current device: {failed}, in function f at a.cu:1"
    )
    diagnosis = logged(said, "raphael", "rx5600xt")
    assert diagnosis.findings[0].id == first
    assert (next_step(diagnosis)[1] == "export HIP_VISIBLE_DEVICES=1") == (failed == 0)


@pytest.mark.parametrize(
    ("folder", "offered"), [("/usr/lib/x86_64-linux-gnu", False), ("/opt/rocm/lib", True)]
)
def test_a_rocblas_that_failed_is_not_offered_again(logged, folder, offered):
    files = {"etc/os-release": "ID=debian\nVERSION_ID=13"}
    said = f"rocBLAS error: Cannot read {folder}/rocblas/library/TensileLibrary.dat"
    variants = logged(said, files=files).routes[0].variants
    assert any("librocblas-dev" in variant.commands[0] for variant in variants) == offered


@pytest.mark.parametrize(
    ("text", "cards", "mismatch"),
    [
        ("My RX 5500 XT is slow.\nSo is my RX 5700.\nAMD arch: gfx1010", ["gfx1010"], False),
        (f"{CARD}Mine is an RX 6800.\nAMD arch: gfx1030", ["gfx1030"], False),
        (f"{CARD}AMD arch: gfx1030", ["gfx1010"], True),
        (f"{CARD}On my RX 6700 XT this helped:\nexport {OVERRIDE}=10.3.0", ["gfx1010"], False),
        (f"{CARD}My friend's RX 6700 XT is fast.\nexport {OVERRIDE}=10.3.0", ["gfx1010"], True),
        (f"{CARD}My friend's RX 6600 has {OVERRIDE}=10.3.0", ["gfx1010"], False),
        (
            f"My RX 5700 poses as an RX 6800.\n{OVERRIDE}=10.3.0\nAMD arch: gfx1030",
            ["gfx1010"],
            True,
        ),
        ("I upgraded from an RX 5700 XT to an RX 7900 XTX.", ["gfx1100"], False),
    ],
)
def test_two_owners_or_two_cards_are_kept_apart(post, text, cards, mismatch):
    diagnosis = post(text)
    assert [card.gfx for card in diagnosis.situation.cards] == cards
    assert ("isa-mismatch" in found(diagnosis)) == mismatch


@pytest.mark.parametrize(
    ("setting", "unsetting"),
    [
        ("set -x N 10.3.0", "set -e N"),
        ("set --global --export N 10.3.0", "set --erase N"),
        ("setenv N 10.3.0", "unsetenv N"),
        ('$env:N="10.3.0"', "Remove-Item Env:N"),
        ('setx N "10.3.0"', "unset N"),
        ("ENV N 10.3.0", "env -u N a"),
        ("ENV N=10.3.0", "unset N"),
        ("    N: 10.3.0", "unset N"),
        ('  "N": "10.3.0",', "unset N"),
        ('N = "10.3.0";', "unset N"),
        ('Environment="N=10.3.0"', "UnsetEnvironment=N"),
        ("os.environ['N'] = '10.3.0'", "unset N"),
        ('os.putenv("N", "10.3.0")', "unset N"),
        ("export N=\u201c10.3.0\u201d", "unset N"),
    ],
)
def test_the_override_in_any_form(post, setting, unsetting):
    setting, unsetting = (re.sub(r"\bN\b", OVERRIDE, line) for line in (setting, unsetting))
    assert list(found(post(CARD + setting))) == ["isa-mismatch"]
    assert list(found(post(f"{CARD}{setting}\n{unsetting}"))) == []


@pytest.mark.parametrize(
    "form", ["Kernel: {}", "uname -r\n{}\n", "I run Linux {}.", "**Kernel:** {}", "the {} kernel"]
)
@pytest.mark.parametrize(
    ("kernel", "name", "card"),
    [
        ("6.8.0-45-generic", "RX 5700 XT", "rx5700xt"),
        ("6.14.0-29-generic", "RX 5700 XT", "rx5700xt"),
        ("6.14.0-29-generic", "RX 5500 XT", "rx5500xt"),
        ("6.12.101+deb13-amd64", "RX 5500 XT", "rx5500xt,cwsr_size=0x750000,capability=0x0040A280"),
        ("7.3.1-arch1-1", "RX 5700 XT", "rx5700xt,cwsr_size=0xd60000"),
    ],
)
def test_a_pasted_kernel_leads_to_the_route_of_a_live_one(
    post, make_machine, form, kernel, name, card
):
    live = rdna1fix.collect(make_machine(card, files={"proc/sys/kernel/osrelease": kernel}), env={})
    told = post(f"{name}\n{form.format(kernel)}")
    assert told.situation.machine.system.kernel == kernel
    assert [r.title for r in told.routes] == [r.title for r in rdna1fix.diagnose(live).routes]
    assert diagnosis_json(told)["gpus"][0]["compute_units"] is None


def test_zluda_is_not_taken_for_the_wrong_pytorch(post):
    said = f"{CARD}pytorch version: 2.3.1+cu118\n"
    assert "torch-not-rocm" in found(post(said))
    assert "torch-not-rocm" not in found(post(said + "Detected ZLUDA"))


@pytest.mark.parametrize(
    "head", ["{} commented on May 3", "**{}** wrote:", "{} \u00b7 comment \u00b7 2026"]
)
@pytest.mark.parametrize(
    ("author", "card", "counts"),
    [("bo", "6700 XT", False), ("bo", "RX 5700", True), ("al", "RX 6800", True)],
)
def test_a_comment_about_another_owners_card_is_left_out(post, head, author, card, counts):
    comment = f"{head.format(author)}\n{card} here, with Blender:\n{FAULT}"
    diagnosis = post(f"{head.format('al')}\n{CARD}{comment}{head.format('al')}\nGPU reset begin!")
    assert ("gpu-fault" in found(diagnosis)) == counts
    assert (diagnosis.situation.program is not None) == counts
    assert found(diagnosis)["gpu-hang"].evidence[0].source.endswith(":7")


def test_a_persons_words_are_no_error_message(post):
    assert not post(f"{CARD}I cannot find a list, and I'm unable to choose.").findings
    assert list(found(post(f"{CARD}main: cannot find a list"))) == ["log-unrecognised"]


@pytest.mark.parametrize(("trace", "is_sure"), [("", False), (TORCH_TRACE, True)])
def test_pytorch_is_not_taken_for_granted(post, trace, is_sure):
    diagnosis = post(f"{CARD}{trace}hipErrorNoBinaryForGpu")
    for said in (screen(diagnosis), reply_markdown(diagnosis)):
        assert ("program uses PyTorch" in said) != is_sure
