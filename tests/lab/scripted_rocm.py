"""A made-up ROCm installation, and a Python that answers for it as a script says.

No real library passes the test without a card or an emulator. This double lets quick tests reach
what follows a pass: profiles, and the verdicts of `verify`.
"""

import json

from tests.lab import stacks

_PYTHON = """#!/usr/bin/python3
import json, os, sys
def reply(**message): print(sys.argv[-1] + json.dumps(message), flush=True)
faults = json.load(open(os.path.join(os.path.dirname(sys.argv[0]), "faults.json")))
reply(stage="python"); reply(stage="torch")
reply(status="pass", device=dict(name="A made-up card", torch="", hip="7.0", index=0))
while case := sys.stdin.readline().strip():
    said, cure = faults.get(case, ("", ""))
    if said and os.environ.get(cure) != "0":
        reply(status="error", detail=said)
    else:
        reply(status="pass", timing=dict(first_ms=1.0, mean_ms=1.0, spread_ms=0.0, median_ms=1.0))
"""


def write(folder, release):
    """Put the libraries in `lib`, and the Python beside that folder."""
    names = ("libamdhip64", "libhsa-runtime64", "librocblas", "libMIOpen")
    files = {f"lib/{name}.so": stacks.library() for name in names}
    stacks.write(folder, files | {".info/version": f"{release}\n", "python": _PYTHON})
    (folder / "python").chmod(0o755)
    set_faults(folder, {})


def set_faults(folder, faults):
    """For each case that fails: its error, and a variable that cures it when it is 0."""
    (folder / "faults.json").write_text(json.dumps(faults))
