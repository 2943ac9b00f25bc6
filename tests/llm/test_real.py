"""The real llama.cpp and ollama with a real model. With -s, this prints docs/llms.md's figures."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from rdna1fix.cli.output import Terminal
from rdna1fix.llm.ollama import Ollama, address
from rdna1fix.llm.prompts import PROMPTS, TOKENS
from rdna1fix.llm.server import Api
from rdna1fix.llm.workflow import judge
from tests.lab import conda, llms

pytestmark = pytest.mark.once

MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
#: The software driver is slow, so most tests give it little of the model.
FEW_LAYERS = "-ngl 2 -ot token_embd=CPU --no-op-offload -t 1"


def checked(owner, command, code):
    owner.types(f"rdna1fix check --json --timeout 800 {command}", code)
    result = json.loads(owner.stdout)["llm"]
    print(
        "\n", result["model"], result["status"], [list(part.values()) for part in result["parts"]]
    )
    return result


@pytest.fixture
def llama_owner(owner):
    llms.install_llama_cpp(owner)
    (owner.project / "model.gguf").symlink_to(llms.gguf("Q8_0"))
    return owner


@pytest.mark.parametrize("quantisation", ["Q8_0", "Q4_K_M", "Q4_0"])
def test_a_healthy_card_passes(llama_owner, quantisation):
    result = checked(llama_owner, f"-- llama-server -m {llms.gguf(quantisation)} -t 1", 0)
    assert result["on_card"]["layers"] == result["on_card"]["layers_in_all"] == 31
    assert all(
        speed > 0 for side in result["tokens_per_second"].values() for speed in side.values()
    )


def spoil(path, matrix, seed):
    """Turn the sign of one weight in eight, in one kind of matrix of a Q8_0 model."""
    import gguf

    random = np.random.default_rng(seed)
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name.endswith(f".{matrix}.weight"):
            weights = tensor.data.reshape(-1, 34)[:, 2:].view(np.int8)  # after each block's scale
            weights[random.random(weights.shape) < 1 / 8] *= -1


@pytest.mark.parametrize("seed", range(20))
def test_a_faulty_card_fails(llama_owner, seed):
    """The server reads a spoilt copy of the model, unless it is told to use no GPU."""
    owner = llama_owner
    spoil(shutil.copy(llms.gguf("Q8_0"), owner.project / "spoilt.gguf"), MATRICES[seed % 7], seed)
    swap = 'case "$*" in *"--device none"*) ;; *) set -- "$@" -m spoilt.gguf; esac'
    owner.program("llama-server-faulty", f'{swap}; exec llama-server "$@"')
    result = checked(owner, f"-- llama-server-faulty -m model.gguf {FEW_LAYERS}", 1)
    (owner.project / "spoilt.gguf").unlink()
    assert result["status"] == "wrong" and result["cures"]


@pytest.mark.parametrize("options", ["-ngl 0", "--device none", "--device ROCm0"])
def test_no_layer_on_the_card_is_no_pass(llama_owner, options):
    result = checked(llama_owner, f"-- llama-server -m model.gguf {options}", 3)
    assert result["status"] == "not-on-card"


def test_a_file_that_is_no_model_is_not_blamed_on_the_card(llama_owner):
    (llama_owner.project / "page.gguf").write_text("<html>Not found</html>")
    result = checked(llama_owner, "-- llama-server -m page.gguf", 1)
    assert result["status"] == "program-failed" and "magic" in result["reason"]


def test_fix_lets_the_model_judge(llama_owner):
    """Neither Debian nor conda-forge has the single program `llama`, so a script stands for it."""
    llama_owner.program("llama", 'test "$1" = serve && shift && exec llama-server "$@"')
    said = llama_owner.types(f"rdna1fix fix --yes -- llama serve -m model.gguf {FEW_LAYERS}")
    print(said)
    assert "it agrees with the CPU" in " ".join(said.split())
    assert f"LLAMA_ARG_DEVICE=Vulkan0 llama serve -m model.gguf {FEW_LAYERS}" in said


@pytest.fixture
def ollama(owner):
    """The API of a running ollama, which is the owner's."""
    with llms.ollama_server(llms.ollama_models()) as env:
        owner.env |= env
        yield Api(*address(env), 600)


def test_ollama_without_vulkan_is_no_pass_and_we_ask_before_it_unloads(owner, ollama):
    ollama.call("/api/generate", {"model": "smol"})
    assert "Nothing was unloaded" in owner.types("echo n | rdna1fix check --ollama smol", 3)
    assert ollama.call("/api/ps")["models"]
    assert checked(owner, "--yes --ollama smol", 3)["status"] == "not-on-card"
    assert not ollama.call("/api/ps")["models"]
    assert "Its models are: smol:latest" in owner.types("rdna1fix check --ollama llama3", 2)


def test_ollama_gives_probabilities_and_speeds(ollama):
    """Its CPU stands for the card too."""
    engine = Ollama(ollama, "smol", (), Terminal(yes=True))
    first, second = engine.take_turn(on_card=False), engine.take_turn(on_card=False)
    result = judge(engine, first, second)
    assert result.status == "pass"
    assert sum(part.places for part in result.parts) > len(PROMPTS) * TOKENS / 2
    assert result.cpu_speeds.prompt > 0 and result.cpu_speeds.writing > 0


def test_an_ollama_of_our_own_is_ended(owner):
    program = shutil.copy(conda.ollama() / "bin/ollama", owner.bin)
    owner.env |= {"OLLAMA_MODELS": str(llms.ollama_models())}
    owner.env |= {"LD_LIBRARY_PATH": str(conda.ollama() / "lib")}
    assert checked(owner, "--ollama smol", 3)["status"] == "not-on-card"
    assert subprocess.run(["pgrep", "-f", program]).returncode == 1
