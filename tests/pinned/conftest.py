"""Compare what the product answers with what it answered before.

Each answer is a YAML file in `answers/`, so that a change can be read in a diff. `--pin` writes
those files anew.
"""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from tests.lab.parts import REPO

ANSWERS = Path(__file__).with_name("answers")
#: These differ from run to run, or from host to host.
_UNSTEADY = {"timing", "cpu_timing", "tolerance_used", "milliseconds", "proven", "boot_id"}


class _Dumper(yaml.SafeDumper):
    """Write a text of several lines as those lines."""

    def represent_text(self, text):
        style = "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _steady(value, names):
    """Return the value without its unsteady parts. Each text in `names` is replaced by its key."""
    if isinstance(value, dict):
        return {key: _steady(item, names) for key, item in value.items() if key not in _UNSTEADY}
    if isinstance(value, list):
        return [_steady(item, names) for item in value]
    if not isinstance(value, str):
        return value
    for name, text in names.items():
        value = value.replace(os.fspath(text), name)
    return re.sub(r"python3\.\d+|\d{4}-\d\d-\d\d \d\d:\d\d \w+", "...", value)


@pytest.fixture
def pinned(request, tmp_path):
    """`pinned(label, answer)`, where the answer is a JSON value or a finished command."""
    folder = ANSWERS / request.node.originalname.removeprefix("test_")
    places = {"TMP": tmp_path, "PYTHON": sys.executable, "REPO": REPO}

    def check(label, answer, **names):
        if hasattr(answer, "returncode"):
            answer = {"exit": answer.returncode, **json.loads(answer.stdout or "{}")}
        answer = _steady(answer, places | names)
        text = yaml.dump(answer, Dumper=_Dumper, sort_keys=False, width=90, allow_unicode=True)
        file = folder / ("-".join(re.findall(r"\w+", label)) + ".yaml")
        if request.config.getoption("--pin"):
            folder.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        assert text == file.read_text(), "If the change is meant: make test PYTEST_ARGS=--pin"

    return check
