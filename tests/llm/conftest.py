"""An owner of a made-up RX 5700 XT, who runs language models."""

import json
import sys

import pytest

from tests.fix.owner import Owner
from tests.lab import llm_server
from tests.lab.parts import need_root


@pytest.fixture
def owner(tmp_path, make_machine, user_env, no_ollama):
    need_root()
    return Owner(tmp_path, make_machine("rx5700xt"), user_env | no_ollama, "", tmp_path)


@pytest.fixture
def doubles(owner, home):
    """Give the owner the doubles and a model. Returns a function that lists their notes."""
    for name in ("llama-server", "llama-cli", "llama", "ollama"):
        owner.program(name, f'exec "{sys.executable}" -S {llm_server.__file__} "$@"')
    (owner.project / "model.gguf").write_text("GGUF")
    owner.env["VK_DRIVER_FILES"] = "any"

    def noted(key):
        record = home / "record.jsonl"
        lines = record.read_text().split("\n")[:-1] if record.exists() else []
        return [one for one in map(json.loads, lines) if key in one]

    return noted
