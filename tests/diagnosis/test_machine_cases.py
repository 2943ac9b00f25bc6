"""The model-labelled cases of made-up machines, through the command line."""

import json

import pytest

from tests.lab.parts import REPO

pytestmark = pytest.mark.slow

CASES = json.loads((REPO / "tests/cases/machines.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case, cli, make_machine):
    root = make_machine(*case["cards"], files=case.get("files"))
    done = cli("diagnose", "--root", root, "--json", env=case.get("env"))
    report = json.loads(done.stdout)
    ids = {finding["id"] for finding in report["findings"]}
    assert set(case.get("expect", [])) <= ids
    assert not set(case.get("forbid", [])) & ids
    assert done.returncode == any(f["severity"] == "error" for f in report["findings"])
    if "exit" in case:
        assert done.returncode == case["exit"]
    if "effective" in case:
        assert [gpu["effective_gfx"] for gpu in report["gpus"]] == case["effective"]
    assert all(finding["evidence"] and finding["summary"] for finding in report["findings"])
