"""Debian sid's llama.cpp on Mesa's software driver, and conda-forge's ollama, without Vulkan."""

import shutil
import struct

import pytest

from tests.lab import conda, llms

pytestmark = pytest.mark.once


def tiny_model():
    """A GGUF of one llama block, whose weights are all alike."""

    def text(words):
        return struct.pack("<Q", len(words)) + words.encode()

    sizes = dict(context_length=64, embedding_length=64, block_count=1, feed_forward_length=64)
    sizes |= {"vocab_size": 64, "attention.head_count": 1}
    about = [text(f"llama.{key}") + struct.pack("<II", 4, size) for key, size in sizes.items()]
    about += [text("llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", 6, 1e-5)]
    for key, value in (("general.architecture", "llama"), ("tokenizer.ggml.model", "none")):
        about += [text(key) + struct.pack("<I", 8) + text(value)]
    block = (
        "attn_norm",
        "attn_q",
        "attn_k",
        "attn_v",
        "attn_output",
        "ffn_norm",
        "ffn_gate",
        "ffn_up",
        "ffn_down",
    )
    names, table, data = ["token_embd", "output_norm", *(f"blk.0.{n}" for n in block)], b"", b""
    for name in names:
        shape = [64] * (1 if name.endswith("norm") else 2)
        table += text(f"{name}.weight") + struct.pack(
            f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(data)
        )
        data += struct.pack("<f", 0.01) * 64 ** len(shape)
    head = b"GGUF" + struct.pack("<IQQ", 3, len(names), len(about)) + b"".join(about) + table
    return head + bytes(-len(head) % 32) + data


@pytest.mark.parametrize("as_the_card", [True, False])
def test_llama_cpp(owner, as_the_card):
    llms.install_llama_cpp(owner, as_the_card)
    (owner.project / "tiny.gguf").write_bytes(tiny_model())

    said = owner.types(
        "rdna1fix fix --yes -- llama-bench -m tiny.gguf -p 4 -n 2 -r 1", 1 - as_the_card
    )
    if as_the_card:
        assert "llama.cpp took the card: Vulkan0: AMD NAVI10" in " ".join(said.split())
        assert "| Vulkan " in owner.types(owner.last_line) and "tg2" in owner.stdout
    else:
        assert "did not take the card: it says Vulkan0: llvmpipe" in " ".join(said.split())


def test_ollama_without_a_service(owner):
    (owner.bin / "ollama").symlink_to(conda.ollama() / "bin/ollama")
    owner.env["VK_DRIVER_FILES"] = shutil.which("true")
    assert "it says library=cpu" in " ".join(
        owner.types("rdna1fix fix --yes --route vulkan", 1).split()
    )
