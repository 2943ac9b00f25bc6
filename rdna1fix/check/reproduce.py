"""Write, for each bad operator, a script that makes the same call on made-up data."""

import json
import pprint
import re
from collections.abc import Mapping
from pathlib import Path

from rdna1fix import storage
from rdna1fix.check.calls import BAD, Call
from rdna1fix.check.result import CheckResult
from rdna1fix.identity import VERSION

_TEMPLATE = Path(__file__).with_name("reproduce.py.txt")


def _script(call: Call, kind: str, torch: str) -> str:
    recipe = pprint.pformat(json.loads(call.recipe), width=100, compact=True, sort_dicts=False)
    parts = {
        "SAID": repr(f"{call.name} {BAD[call.status]} in PyTorch {torch}: {call.detail}"),
        "DEVICE": repr(kind),
        "CALL": recipe,
    }
    return re.sub(r"@(\w+)@", lambda name: parts[name[1]], _TEMPLATE.read_text())


def write_scripts(
    checked: CheckResult, kind: str, torch: str, env: Mapping[str, str]
) -> dict[str, Path]:
    """Write a script for each bad operator, and return the paths by the operators' names."""
    paths = {}
    for name, calls in checked.bad.items():
        file = "reproduce_" + re.sub(r"\W+", "_", name.removeprefix("aten.")).strip("_") + ".py"
        paths[name] = storage.state_dir(env) / "check" / file
        storage.write_synced(paths[name], _script(calls[0], kind, torch))
    return paths


def write_bugs(checked: CheckResult, torch: str, env: Mapping[str, str]) -> Path | None:
    """Save the tracebacks of errors in our own code, if there were any."""
    if not checked.bugs:
        return None
    path = storage.state_dir(env) / "check/rdna1fix-bug.txt"
    parts = [f"rdna1fix {VERSION}, PyTorch {torch}", *map("\n".join, checked.bugs.items())]
    storage.write_synced(path, "\n\n".join(parts) + "\n")
    return path
