"""An owner of a made-up RX 5700 XT, who runs language models."""

import json
import subprocess
import sys

import pytest

from rdna1fix.llm.ollama import address
from rdna1fix.llm.server import Api, free_port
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


@pytest.fixture
def running_ollama(owner):
    """Run the double of ollama as the owner's own server. Yields its API."""
    owner.env["OLLAMA_HOST"] = f"127.0.0.1:{free_port()}"
    argv = [sys.executable, llm_server.__file__, "serve"]
    with subprocess.Popen(argv, env=owner.env, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            yield Api(*address(owner.env), 60)
        finally:
            server.kill()
