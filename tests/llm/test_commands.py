"""`check` and `fix` as an owner types them, on doubles of the servers."""

import json
import signal
import subprocess
import time

import pytest

from rdna1fix.smoke.marks import process_name
from tests.lab import stacks
from tests.lab.parts import ON_MACHINE

pytestmark = pytest.mark.real

SERVER = "llama-server -m model.gguf"


def flat(text):
    return " ".join(text.split())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_pass_says_whether_it_is_worth_it_and_no_proxy_is_used(owner, doubles):
    silent = f"http://{owner.env['OLLAMA_HOST']}"
    owner.env |= dict.fromkeys(("http_proxy", "HTTP_PROXY", "all_proxy"), silent)
    said = flat(owner.types(f"rdna1fix check -- {SERVER}"))
    assert "model.gguf is right on AMD Radeon RX 5700 XT (RADV NAVI10): it" in said
    assert "75% of the model is on the card" in said and "6.0 times as fast" in said


@pytest.mark.parametrize(
    ("line", "code", "expected"),
    [
        ("FAULT=wrong rdna1fix check --ollama small", 1, "OLLAMA_FLASH_ATTENTION=0"),
        (f"FAULT=borderline rdna1fix check -- {SERVER}", 3, "is inconclusive"),
        ("GPU= rdna1fix check --ollama small", 3, "rdna1fix fix -- ollama run small"),
        (f"rdna1fix check --repair -- {SERVER}", 2, "are for PyTorch"),
        (f"FAULT=wrong rdna1fix fix --yes -- {SERVER}", 1, "GGML_VK_DISABLE_MMVQ=1"),
        (f"FAULT=borderline rdna1fix fix --yes -- {SERVER}", 3, "It has not passed"),
        ("rdna1fix fix --yes --route vulkan", 0, "were not compared with the CPU"),
    ],
)
def test_exit_codes_and_next_steps(owner, doubles, line, code, expected):
    assert expected in flat(owner.types(line, code))


def test_fix_judges_ollama_without_the_library_that_hides_vulkan(owner, doubles):
    owner.types("OLLAMA_LLM_LIBRARY=rocm rdna1fix fix --yes --json -- ollama run small")
    report = json.loads(owner.stdout)
    assert report["llm"]["status"] == "pass" and "-u OLLAMA_LLM_LIBRARY" in report["start"]


def test_fix_judges_ollamas_service_by_its_model(owner, doubles, running_ollama, home):
    stacks.write(home, {".config/systemd/user/ollama.service": "[Service]\n"})
    owner.program("systemctl", "true")
    owner.program("journalctl", "echo inference compute library=Vulkan NAVI10")
    assert "small:latest is right" in flat(owner.types("rdna1fix fix --yes -- ollama run small"))
    assert owner.last_line == "ollama run small" and len(doubles("pid")) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_server_outlives_us(owner, doubles, number):
    argv = [ON_MACHINE, owner.root, "rdna1fix", "check", "--", *SERVER.split()]
    with subprocess.Popen(argv, cwd=owner.project, env=owner.env | {"FAULT": "hang"}) as check:
        wait_for(lambda: "/completion" in [one["path"] for one in doubles("path")])
        (server,) = doubles("pid")
        assert process_name(server["pid"])
        check.send_signal(number)
    wait_for(lambda: not process_name(server["pid"]))
