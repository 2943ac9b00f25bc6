"""The table of programs, and telling a program by a post, a log, a process or a folder."""

import json
import re

import pytest

import rdna1fix
from rdna1fix.diagnosis.explanations import finding_ids
from rdna1fix.probes.programs import program_called, programs
from rdna1fix.probes.software.project import read_project
from tests.lab import stacks

PROGRAMS = list(programs().values())


@pytest.mark.parametrize("program", PROGRAMS, ids=programs())
def test_an_entry_is_whole(program):
    assert program_called(program.name) is program
    assert program.id not in finding_ids()
    assert set(program.uses) <= programs().keys()
    for support in (program.linux, program.windows):
        assert re.fullmatch(r"20\d\d-\d\d", support.date)
        assert len(support.answer) <= 3 * 80
        assert support.sources or support.status == "not known"
        assert ("no report" in support.answer) == (support.status == "not known")
        assert "rdna1fix" not in " ".join((support.answer, support.details, *support.commands))


@pytest.mark.parametrize("program", PROGRAMS, ids=programs())
def test_each_sign_in_a_log_shows_its_program(program, make_machine, tmp_path):
    root = make_machine("rx5700xt")
    for sign in program.signs:
        line = "C:\\x" + sign if "\\" in sign else sign
        log = stacks.write(tmp_path, {"log": f"{line}\n"}) / "log"
        machine = rdna1fix.collect(root, env={}, logs=[str(log)])
        assert rdna1fix.diagnose(machine).situation.program is program, sign


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/opt/b/llama\0serve\0-m\0/x/.ollama/models/a", "llama.cpp"),
        ("/usr/bin/llama-server\0-m\0/x/.ollama/models/a", "llama.cpp"),
        ("ollama\0runner", "ollama"),
        ("/usr/bin/blender", "blender"),
        ("/bin/sleep\0009", None),
    ],
)
def test_a_process_is_known_by_its_command(make_machine, command, expected):
    root = make_machine("rx5700xt", files={"proc/7/cmdline": command, "proc/7/environ": "A=1"})
    program = rdna1fix.diagnose(rdna1fix.collect(root, env={}, pid=7)).situation.program
    assert (program and program.id) == expected


@pytest.mark.parametrize(
    ("files", "expected", "first_route"),
    [
        ({"compose.yaml": "services:\n  a:\n    image: ollama/ollama:rocm\n"}, "ollama", "vulkan"),
        (
            {"compose.yml": 'services:\n  a:\n    image: "ghcr.io/ggml-org/llama.cpp:server"\n'},
            "llama.cpp",
            "vulkan",
        ),
        ({"compose.yaml": "services:\n  ollama:\n    image: nginx\n"}, None, "native-build"),
        ({"main.py": "", "comfy/a.py": ""}, "comfyui", "native-build"),
    ],
)
def test_a_folder_is_known_by_its_files(make_machine, tmp_path, files, expected, first_route):
    project = read_project(str(stacks.write(tmp_path / "app", files)), {})
    found = rdna1fix.diagnose(rdna1fix.collect(make_machine("rx5700xt"), env={}, project=project))
    program = found.situation.program
    assert (program and program.id, found.routes[0].id) == (expected, first_route)


def test_explain_takes_a_program_by_any_of_its_names(cli):
    said = json.loads(cli("explain", "A1111", "--json").stdout)
    assert (said["id"], said["linux"]["status"]) == ("automatic1111", "partly")
    assert "--no-half" in said["text"] and said["sources"]
    assert "Windows: not known" in cli("explain", "LM Studio").stdout
    assert "whisper.cpp" in cli("explain").stdout
    assert "Did you mean comfyui?" in cli("explain", "confyui").stderr
