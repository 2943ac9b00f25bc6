"""Snapshots: the same findings elsewhere, nothing personal, and clear refusals."""

import copy
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix import resources
from rdna1fix.diagnosis.engine import diagnose
from rdna1fix.diagnosis.snapshot import SNAPSHOT
from rdna1fix.errors import BadInput
from rdna1fix.report.diagnosis import verbose_view
from rdna1fix.report.gpus import gpus_view
from rdna1fix.report.markdown import diagnosis_markdown
from rdna1fix.report.screen import screen_view
from rdna1fix.report.summary import diagnosis_json
from tests.diagnosis.helpers import OVERRIDE, SPOOF

EXAMPLE = (resources.PACKAGE / "examples/rx5600xt.json").read_text()
SERIAL, HIVE = 0xC0FFEE1234567890, 0x5EC2E7AB12345678


def outcome(done):
    report = json.loads(done.stdout)
    findings = [(f["id"], f["severity"], f["summary"]) for f in report["findings"]]
    return done.returncode, report["gpus"], findings, [route["id"] for route in report["routes"]]


@pytest.mark.parametrize("host", ["made-up-tower", "dev", "amdgpu", "denied"])
@pytest.mark.parametrize(
    "visible",
    [{}, {"ROCR_VISIBLE_DEVICES": "gpu-C0FFEE"}, {"HIP_VISIBLE_DEVICES": f"GPU-{SERIAL:x}"}],
)
@pytest.mark.slow
def test_same_findings_and_nothing_personal(host, visible, cli, make_machine, tmp_path):
    files = {
        "etc/hostname": host,
        "etc/passwd": "zoé:x:1000:1000::/srv/people/zoé:/bin/sh",
        "srv/people/zoé/.bashrc": f"export HF_TOKEN=hf_secret {OVERRIDE}=10.3.0 # hf_secret",
        "proc/cmdline": "root=UUID=feed-face modprobe.blacklist=amdgpu",
    }
    root = make_machine(
        "raphael,unique_id=7", f"rx5600xt,unique_id={SERIAL}", f"v520,hive_id={HIVE}", files=files
    )
    env = SPOOF | visible | {"HOME": "/srv/people/zoé", "API_KEY": "hf_secret"}
    env["MIOPEN_USER_DB_PATH"] = "/mnt/zoé/db"
    log, saved = tmp_path / "log", tmp_path / "my snapshot é.json"
    log.write_text(f"{host} zoé: Memory access fault by GPU node-2 in /home/other-person/a.py\n")
    assert cli("snapshot", "--root", root, "--log", log, "-o", saved, env=env).returncode == 0

    direct = cli("diagnose", "--root", root, "--log", log, "--json", env=env)
    assert outcome(cli("diagnose", "--snapshot", saved, "--json")) == outcome(direct)
    markdown = cli("diagnose", "--root", root, "--log", log, "--markdown", env=env).stdout
    for shared in (json.dumps(json.loads(saved.read_text()), ensure_ascii=False), markdown):
        assert "~/.bashrc" in shared
        private = ["zoé", "made-up-tower", "other-person", "hf_secret", "feed-face", "c0ffee"]
        assert [word for word in (*private, str(SERIAL), str(HIVE)) if word in shared.lower()] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "latin-1"])
def test_resaved_by_an_editor(encoding):
    original = EXAMPLE.replace("~/venv", "~/café")
    resaved = original.replace("\n", "\r\n").encode(encoding)
    assert SNAPSHOT.loads(resaved, "x") == SNAPSHOT.loads(original.encode(), "x")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (EXAMPLE[:400].encode(), "cut short"),
        (b"", "cut short"),
        (gzip.compress(EXAMPLE.encode(), mtime=0), "not JSON"),
        (b'{"gpus": []}', "not an rdna1fix snapshot"),
        (EXAMPLE.replace('"schema": 1', '"schema": 2').encode(), "newer rdna1fix"),
        (EXAMPLE.replace('"index": 1', '"index": "1"').encode(), "nodes[1].index should be"),
        (b"[" * 200_000, "nested too deeply"),
        (b" " * (33 << 20), "larger than 32 MiB"),
        (None, "No such file"),
    ],
    ids=range(9),
)
def test_unusable_snapshots(content, cause, cli, tmp_path):
    if content is not None:
        (tmp_path / "s").write_bytes(content)
    done = cli("diagnose", "--snapshot", tmp_path / "s", "--json")
    assert done.returncode == 2
    assert cause in json.loads(done.stdout)["error"]["message"]


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else ()
    for key, child in enumerate(value) if isinstance(value, list) else children:
        yield from places(child, (*path, key))


WHOLE = json.loads(SNAPSHOT.dumps(SNAPSHOT.loads(EXAMPLE.encode(), "x")))
VALUES = st.none() | st.integers() | st.text() | st.booleans() | st.sampled_from([[], {}, [{}]])


@given(st.lists(st.tuples(st.sampled_from(list(places(WHOLE))[1:]), VALUES), max_size=2))
def test_any_edit_is_refused_or_diagnosed(edits):
    document = copy.deepcopy(WHOLE)
    for path, value in sorted(edits, key=lambda edit: -len(edit[0])):
        holder = document
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
    try:
        machine = SNAPSHOT.loads(json.dumps(document).encode(), "x")
    except BadInput as error:
        assert edits and error.hint
        return
    diagnosis = diagnose(machine)
    assert SNAPSHOT.loads(SNAPSHOT.dumps(machine).encode(), "x") == machine
    assert json.dumps(diagnosis_json(diagnosis)) and diagnosis_markdown(diagnosis)
    assert verbose_view(diagnosis) and screen_view(diagnosis) and gpus_view(diagnosis.situation)
