"""The comparison, in this process, on doubles of the servers."""

import os
from shlex import split
from types import SimpleNamespace

import pytest

from rdna1fix.cli.output import Terminal
from rdna1fix.errors import BadInput, NoVerdict, Refused
from rdna1fix.llm import commands, ollama
from rdna1fix.llm.compare import difference
from rdna1fix.llm.workflow import Bench, check_llama_cpp, check_ollama
from rdna1fix.report.llm import llm_check_json

pytestmark = pytest.mark.real

CARDS = [SimpleNamespace(pci_slot=None)]


@pytest.fixture
def compare(owner, doubles):
    def run(line="llama-server -m model.gguf", timeout=60, **env):
        bench = Bench(CARDS, owner.env | env, timeout, Terminal(yes=True))
        if line.startswith("ollama"):
            return check_ollama("ollama", line.split()[-1], bench)
        return check_llama_cpp(line.split(), str(owner.project), bench)

    yield run
    assert not [one for one in doubles("pid") if os.path.exists(f"/proc/{one['pid']}")]


@pytest.mark.parametrize(
    ("card", "cpu", "expected"),
    [
        ({"a": 0.6, "b": 0.4}, {"a": 0.6, "b": 0.4}, 0),
        ({"a": 0.5, "b": 0.5}, {"a": 0.8, "b": 0.2}, 0.3),
        ({"a": 0.9, "b": 0.01}, {"a": 0.9, "c": 0.01}, 0),  # each just missed the other's list
        ({"x": 0.001, "y": 0.001}, {"a": 0.7, "b": 0.2}, 0.898),
        ({}, {"a": 1.0}, 1),
    ],
)
def test_the_difference_of_two_lists(card, cpu, expected):
    assert difference(card, cpu) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fault", "status", "parts"),
    [
        ("long", "wrong", ["pass", "wrong", "pass"]),
        ("single", "wrong", ["pass", "pass", "wrong"]),
        ("nan", "wrong", ["wrong"] * 3),
        ("borderline", "inconclusive", ["inconclusive"] * 3),
        ("crash", "error", []),
    ],
)
def test_each_fault_gets_its_verdict(compare, fault, status, parts):
    result = compare(FAULT=fault)
    assert (result.status, [part.status for part in result.parts]) == (status, parts)
    assert ("ErrorDeviceLost" in result.reason) == (fault == "crash")


@pytest.mark.parametrize(
    ("line", "share"), [("llama serve -m model.gguf", 0.75), ("ollama run small", 0.8)]
)
def test_a_pass_has_both_speeds_and_the_share(compare, line, share):
    report = llm_check_json(compare(line))
    assert report["passed"] and report["llm"]["on_card"]["share"] == share
    assert report["llm"]["tokens_per_second"] == {
        "card": {"prompt": 600, "writing": 60},
        "cpu": {"prompt": 100, "writing": 10},
    }


@pytest.mark.parametrize(
    ("line", "env"),
    [
        ("llama-server -m model.gguf", {"GPU": ""}),
        ("llama-server -m model.gguf", {"GPU": "AMD Radeon Graphics (RADV RAPHAEL_MENDOCINO)"}),
        ("ollama run small", {"OLLAMA_LLM_LIBRARY": "rocm"}),
    ],
)
def test_only_the_card_counts(compare, line, env):
    assert compare(line, **env).status == "not-on-card"


def test_a_card_that_hangs_fails(compare):
    result = compare(FAULT="hang", timeout=3)
    assert result.status == "error" and "no answer in 3 seconds" in result.reason


def test_memory_that_runs_out_is_no_fault_of_the_card(compare):
    with pytest.raises(NoVerdict, match="memory ran out"):
        compare(FAULT="memory")


def test_no_server_starts_without_enough_ram(compare, owner, doubles):
    os.truncate(owner.project / "model.gguf", 1 << 42)
    with pytest.raises(NoVerdict, match="of RAM"):
        compare()
    assert doubles("argv") == []


def test_the_owners_options_hold_but_nothing_is_downloaded_or_opened(compare, doubles):
    line = "llama-server --host 0.0.0.0 --port 1 -hf a/b -m model.gguf -fa on -dev Vulkan0 -ngl 9"
    compare(line, LLAMA_ARG_HF_REPO="a/b", LLAMA_ARG_DEVICE="Vulkan0")
    card, cpu = doubles("argv")
    assert " ".join(card["argv"]).startswith("-m model.gguf -fa on -dev Vulkan0 -ngl 9 -c 4096")
    assert " ".join(cpu["argv"]).startswith("-m model.gguf -fa on --device none -ngl 0 -c 4096")
    for start in (card, cpu):
        assert start["argv"][-4:-1] == ["--host", "127.0.0.1", "--port"]
        assert "LLAMA_ARG_HF_REPO" not in start["env"] and start["env"]["LLAMA_ARG_OFFLINE"] == "1"
    assert "LLAMA_ARG_DEVICE" not in cpu["env"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("llama-server -hf a/b", "downloads nothing"),
        ("llama-server -m gone.gguf", "not a file that you can read"),
        ("llama-bench -m model.gguf", "does not give the probabilities"),
        ("./llama-server -m model.gguf", "not a program"),
        ("ollama run large", "downloads nothing"),
    ],
)
def test_bad_input_names_the_cause(compare, doubles, line, said):
    with pytest.raises(BadInput, match=said):
        compare(line)
    assert "/api/generate" not in [one["path"] for one in doubles("path")]


def test_a_running_ollama_unloads_only_with_consent(owner, running_ollama):
    running_ollama.call("/api/generate", {"model": "theirs", "options": {}})
    declines = SimpleNamespace(ask=lambda question: False)
    with pytest.raises(Refused, match="Nothing was unloaded"):
        check_ollama("ollama", "small", Bench(CARDS, owner.env, 60, declines))
    assert [one["name"] for one in running_ollama.call("/api/ps")["models"]] == ["theirs"]
    result = check_ollama("ollama", "small", Bench(CARDS, owner.env, 60, Terminal(yes=True)))
    assert result.status == "pass" and running_ollama.call("/api/ps")["models"] == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", ("127.0.0.1", 11434)),
        ("0.0.0.0", ("127.0.0.1", 11434)),
        (":8000", ("127.0.0.1", 8000)),
        ("http://localhost:8000/", ("127.0.0.1", 8000)),
        ("[::1]:8000", ("::1", 8000)),
        ("192.0.2.1", None),
        ("https://127.0.0.1:8000", None),
        ("127.0.0.1:port", None),
    ],
)
def test_ollamas_address_must_be_on_this_machine(value, expected):
    """This only reads the text. Nothing connects."""
    if expected:
        assert ollama.address({"OLLAMA_HOST": value}) == expected
    else:
        with pytest.raises(BadInput, match="OLLAMA_HOST"):
            ollama.address({"OLLAMA_HOST": value})


def test_reading_commands():
    assert commands.ollama_model(split("ollama run --keepalive 5m --verbose small hi")) == "small"
    assert not commands.is_llama_cpp(split("llama stack run"))
    assert commands.as_server(split("bin/llama-cli -m a.gguf -p hi --n_gpu_layers -1")) == (
        ("bin/llama-server",),
        [("-m", "a.gguf"), ("--n-gpu-layers", "-1")],
    )
