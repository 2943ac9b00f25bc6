"""What an app's or a project's folder, and ollama's unit, say of the override. All are made up."""

import json

import pytest

import rdna1fix
from rdna1fix.fix.edits import with_block, without_block
from rdna1fix.fix.journal import apply_edit
from rdna1fix.fix.restore import restore_all
from rdna1fix.probes.software.project import read_project
from tests.diagnosis.helpers import OVERRIDE, diagnosis_of, found
from tests.lab import stacks

WEBUI = f'case $gpu in\n*"Navi 1"*)\n  export {OVERRIDE}=10.3.0\n;;\nesac\n'
SD_NEXT = {"webui.sh": "", "installer.py": f"os.environ.setdefault('{OVERRIDE}', v)\n"}
MERGED = f"x: &g\r\n  environment: [{OVERRIDE}=10.3.0]\r\nservices: {{a: {{<<: *g}}}}"
A1111 = {"webui.sh": WEBUI, "launch.py": ""}


def service(text):
    return {"compose.yaml": f"services:\n  a:\n    {text}\n"}


@pytest.mark.parametrize(
    ("files", "card", "target", "place"),
    [
        (A1111, "rx5700xt", "gfx1030", "webui.sh:3"),
        (A1111 | {"webui-user.sh": f"unset {OVERRIDE}"}, "rx5700xt", "gfx1030", "webui.sh:3"),
        (A1111 | {"webui-user.sh": "export RDNA1FIX_NO_OVERRIDE=1"}, "rx5700xt", "gfx1010", ""),
        (A1111, "rx7900xtx", "gfx1100", ""),
        (SD_NEXT, "rx5500xt", "gfx1030", "installer.py:1"),
        (SD_NEXT | {"webui-user.sh": "export TORCH_COMMAND=torch"}, "rx5500xt", "gfx1012", ""),
        (
            SD_NEXT | {"webui-user.sh": f"\nexport {OVERRIDE}=11.0.0"},
            "rx5500xt",
            "gfx1100",
            "webui-user.sh:2",
        ),
        (service(f"environment: {{{OVERRIDE}: 10.3.0}}"), "rx5700xt", "gfx1030", "compose.yaml:3"),
        (
            service(f'environment: ["{OVERRIDE}=${{V:-10.3.0}}"]'),
            "rx5700xt",
            "gfx1030",
            "compose.yaml:3",
        ),
        (
            service(f"environment: [{OVERRIDE}=$V]") | {".env": "V=10.3.0\r\n"},
            "rx5700xt",
            "gfx1030",
            "compose.yaml:3",
        ),
        (service(f"environment: {{{OVERRIDE}: null}}"), "rx5700xt", "gfx1010", ""),
        (service(f"# environment: [{OVERRIDE}=10.3.0]"), "rx5700xt", "gfx1010", ""),
        (
            service("env_file: gpu.env") | {"gpu.env": f"{OVERRIDE}='10.3.0'"},
            "rx5700xt",
            "gfx1030",
            "gpu.env:1",
        ),
        (
            service("build: .") | {"Dockerfile": f"FROM x\nENV {OVERRIDE}=10.3.0"},
            "rx5700xt",
            "gfx1030",
            "Dockerfile:2",
        ),
        (
            {"docker-compose.yml": MERGED.encode("utf-16")},
            "rx5700xt",
            "gfx1030",
            "docker-compose.yml:2",
        ),
    ],
)
def test_the_override_that_it_will_run_under(
    files, card, target, place, make_machine, user_env, tmp_path
):
    project = read_project(str(stacks.write(tmp_path / "app", files)), user_env)
    diagnosis = rdna1fix.diagnose(rdna1fix.collect(make_machine(card), env={}, project=project))
    assert diagnosis.situation.cards[0].effective_gfx == target
    if finding := found(diagnosis).get("isa-mismatch"):
        assert finding.evidence[1].source == f"{project.folder}/{place}"
        assert finding.commands == (f"rdna1fix fix --app {project.folder}",)
    assert bool(finding) == bool(place)


@pytest.mark.parametrize(
    ("files", "venv", "name"),
    [
        (A1111 | {"webui-user.sh": 'venv_dir="$HOME/sd env"'}, "../home/sd env", "AUTOMATIC1111"),
        (A1111 | {"modules_forge/x": ""}, "venv", "Forge"),
        ({"main.py": "", "comfy/x": ""}, ".venv", "ComfyUI"),
        ({"env/bin/yolo": ""}, "env", "Ultralytics"),
        ({"uv.lock": ""}, ".venv", None),
    ],
)
def test_its_python(files, venv, name, user_env, tmp_path):
    python = stacks.make_venv((tmp_path / "app" / venv).resolve())
    project = read_project(str(stacks.write(tmp_path / "app", files)), user_env)
    assert (project.python, project.app and project.app.name) == (str(python), name)


@pytest.mark.parametrize(("files", "says"), [({}, "not a folder"), (service("a: [b"), "line 4")])
def test_bad_folders(files, says, cli, tmp_path):
    done = cli("diagnose", "--app", stacks.write(tmp_path / "app", files), "--json")
    assert (done.returncode, says in json.loads(done.stdout)["error"]["message"]) == (2, True)


@pytest.mark.parametrize("before", [None, "", "a=1", "a=1\n", "a=1\r\n\udcff"])
def test_a_block_in_the_settings_is_undone_exactly(before, user_env, tmp_path):
    path = tmp_path / "webui-user.sh"
    if before is not None:
        path.write_bytes(before.encode(errors="surrogateescape"))
    for value in "12":
        apply_edit(with_block(path, [f"b={value}"]), user_env)
    assert path.read_bytes().count(b"b=") == 1
    restore_all(False, user_env)
    assert (path.read_bytes().decode(errors="surrogateescape") if path.exists() else None) == before


def test_what_the_owner_wrote_after_our_block_stays(tmp_path):
    (path := tmp_path / "settings").write_text("a=1")
    assert without_block(with_block(path, ["b=2"]).after + "c=3\n") == "a=1\nc=3\n"


UNIT, SETS = (
    "etc/systemd/system/ollama.service",
    f'[Service]\nEnvironment="A=b" "{OVERRIDE}=10.3.0"',
)


@pytest.mark.parametrize(
    ("files", "finding"),
    [
        ({UNIT: SETS}, "isa-mismatch"),
        (
            {UNIT.replace("etc", "usr/lib"): "[Service]", f"{UNIT}.d/override.conf": SETS},
            "isa-mismatch",
        ),
        ({UNIT: "EnvironmentFile=-/etc/o", "etc/o": f"{OVERRIDE}=gfx1030"}, "override-invalid"),
        ({UNIT: "Environment=HIP_VISIBLE_DEVICES=3"}, "gpu-hidden"),
        ({UNIT: SETS, f"{UNIT}.d/z.conf": f"UnsetEnvironment={OVERRIDE}"}, None),
        ({UNIT: SETS, f"{UNIT}.d/z.conf": "Environment="}, None),
        ({UNIT: SETS.replace("Env", "#Env")}, None),
    ],
)
def test_ollamas_service_is_judged_unasked(files, finding, make_machine):
    findings = diagnosis_of(make_machine("rx5700xt", files=files)).findings
    expected = [finding] if finding else []
    assert [one.id for one in findings if one.severity == "error"] == expected
    assert "override-elsewhere" not in [one.id for one in findings]
