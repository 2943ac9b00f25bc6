"""The override file for a compose service, as the real docker-compose reads it."""

import json
import subprocess

import pytest
import yaml

import rdna1fix
from rdna1fix.fix.compose import plan_move
from rdna1fix.profiles.goal import read_goal
from tests.diagnosis.helpers import OVERRIDE
from tests.lab import stacks
from tests.lab.parts import need_program

pytestmark = pytest.mark.real

LLAMA_CPP = "ghcr.io/ggml-org/llama.cpp"
THEIRS = f"""version: "3.8"
services:
  ollama:
    image: ollama/ollama:${{TAG-rocm}}
    devices: [/dev/kfd]
    volumes: ["./models:/root/.ollama"]
    environment: [{OVERRIDE}=10.3.0, OLLAMA_LLM_LIBRARY=rocm_v6, OLLAMA_KEEP_ALIVE=1h]
  "on":
    image: {LLAMA_CPP}:server-rocm
    command: -m /models/a.gguf
  webui:
    image: ghcr.io/open-webui/open-webui:ollama
"""
REGROUP = "chgrp 987 /dev/dri/render*; "


def as_compose_reads(owner, *options):
    argv = [need_program("docker-compose"), *options, "config"]
    return yaml.safe_load(subprocess.check_output(argv, cwd=owner.project, env=owner.env))[
        "services"
    ]


def test_the_printed_file_moves_the_services(owner):
    stacks.write(owner.project, {"docker-compose.yml": THEIRS})
    said = owner.types(f"{REGROUP}rdna1fix fix --app . >docker-compose.override.yml")
    assert f"{owner.project}/docker-compose.override.yml" in said and "PyTorch" not in said
    services = as_compose_reads(owner)
    ollama, llama_cpp = services["ollama"], services["on"]
    assert ollama["image"] == "ollama/ollama:latest" and ollama["volumes"]
    assert ollama["environment"] == {
        OVERRIDE: "10.1.0",
        "OLLAMA_KEEP_ALIVE": "1h",
        "OLLAMA_LLM_LIBRARY": "",
        "OLLAMA_VULKAN": "1",
    }
    assert llama_cpp["image"] == f"{LLAMA_CPP}:server-vulkan" and llama_cpp["command"]
    for service in (ollama, llama_cpp):
        assert "/dev/dri:/dev/dri" in service["devices"] and service["group_add"] == ["987"]
    assert list(services["webui"]) == ["image"]
    assert "for Vulkan already" in owner.types(f"{REGROUP}rdna1fix fix --app .")
    assert owner.stdout == ""


def test_a_pytorch_app_with_ollama_beside_it_keeps_its_routes(owner):
    stacks.write(owner.project, {"compose.yaml": THEIRS, "main.py": "", "comfy/x.py": ""})
    assert "native-build" in owner.types("rdna1fix fix --app . --dry-run")
    assert "server-vulkan" in owner.types("rdna1fix fix --app . --dry-run --route vulkan")


def test_the_owners_own_override_file_is_kept(owner):
    own = "services:\n  ollama:\n    environment: {OLLAMA_VULKAN: '0', OWN: kept}\n"
    stacks.write(owner.project, {"compose.yaml": THEIRS, "compose.override.yaml": own})
    owner.types("rdna1fix fix --app . --json")
    report = json.loads(owner.stdout)
    files = "-f compose.yaml -f compose.override.yaml -f compose.vulkan.yaml"
    assert not report["passed"] and report["start"].endswith(f"docker compose {files} up -d")
    stacks.write(owner.project, {report["compose"]["path"]: report["compose"]["text"]})
    variables = as_compose_reads(owner, *files.split())["ollama"]["environment"]
    assert (variables["OLLAMA_VULKAN"], variables["OWN"]) == ("1", "kept")


@pytest.fixture
def planned(tmp_path, make_machine):
    """Plan for one service, `a`, on a card. Gives what that service gets, or None."""

    def plan(service, card="rx5700xt", command=()):
        files = {
            "compose.yaml": f"services:\n  a: {service}\n",
            "base.yaml": "services:\n  b: {image: 'ollama/ollama:rocm'}\n",
            "Dockerfile": "FROM ollama/ollama:rocm\n",
        }
        goal = read_goal(str(stacks.write(tmp_path / "app", files)), command, None, {})
        diagnosis = rdna1fix.diagnose(rdna1fix.collect(make_machine(card), env={}))
        move = plan_move(diagnosis, goal, {})
        return move and move.services[0]

    return plan


@pytest.mark.parametrize(
    ("service", "image", "note"),
    [
        ("{image: 'ollama/ollama:0.24.0-rocm@sha256:00'}", "ollama/ollama:0.24.0", ""),
        ("{image: 'docker.io/ollama/ollama:0.5.7-rocm'}", "docker.io/ollama/ollama:latest", ""),
        ("{image: ollama/ollama, runtime: nvidia}", None, "NVIDIA"),
        ("{extends: {file: base.yaml, service: b}}", "ollama/ollama:latest", ""),
        ("{image: someone/ollama-gfx1010}", "ollama/ollama:latest", "volumes"),
        ("{build: ., image: mine}", None, "Dockerfile"),
        ("{image: 'ghcr.io/ggerganov/llama.cpp:full-cuda-b4000'}", f"{LLAMA_CPP}:full-vulkan", ""),
        (f"{{image: '{LLAMA_CPP}:server-vulkan-b9049', command: -ngl 0}}", None, "`-ngl 0`"),
        ("{image: mine, command: [llama-server, --device, ROCm0]}", None, "`--device ROCm0`"),
    ],
)
def test_the_image_and_what_is_left_to_the_owner(planned, service, image, note):
    move = planned(service)
    assert move.settings.get("image") == image
    assert note in " ".join(move.notes) and bool(move.notes) == bool(note)


@pytest.mark.parametrize("service", ["{image: rocm/pytorch}", "{image: a/ollama-webui}", "null"])
def test_other_services_are_left_to_the_pytorch_routes(planned, service):
    assert planned(service) is None


def test_a_command_decides_whether_the_service_is_meant(planned):
    assert planned("{image: ollama/ollama}", command=["true"]) is None
    compose = need_program("docker-compose")
    assert planned("{image: ollama/ollama}", command=[compose, "up"]).name == "a"
    assert planned("{image: ollama/ollama}", command=[compose, "-f", "base.yaml", "up"]).name == "b"


def test_the_bc250_is_not_dropped_as_integrated(planned):
    move = planned("{image: ollama/ollama, devices: [/dev/dri]}", "bc250")
    assert move.settings["environment"]["OLLAMA_IGPU_ENABLE"] == "1"
    assert "devices" not in move.settings
