"""python -m benchmarks [PART]...: print the figures, and exit 1 on a missed goal."""

import compileall
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import audit, diagnose, links, scaling, smoke
from rdna1fix.resources import PACKAGE

PARTS = {
    "diagnose": diagnose.against_collect_env,
    "run": diagnose.before_the_program,
    "links": links.second_project,
    "audit": audit.ggml,
    "smoke": smoke.against_importing_torch,
    "nodes": scaling.nodes,
    "environment": scaling.environment,
    "logs": scaling.logs,
    "reports": scaling.reports,
    "packages": scaling.packages,
    "calls": scaling.calls,
}


def main():
    chosen = sys.argv[1:] or list(PARTS)
    if not set(chosen) <= set(PARTS) or not shutil.which("/usr/bin/time"):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}. It needs GNU time.")
    for folder in (PACKAGE, PACKAGE / "probes"):  # as pip does when it installs
        compileall.compile_dir(folder, quiet=1)
    print("| Command | Wall s | CPU s | Memory MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        goals = [goal for name in chosen for goal in PARTS[name](Path(work))]
    print("\n| Ratio | Measured | Goal | Result |\n|---|--:|---|---|")
    for goal in goals:
        limit = f"at least {goal.at_least:g}" if goal.at_least else f"at most {goal.at_most:g}"
        result = "met" if goal.is_met else "MISSED"
        print(f"| {goal.name} | {goal.ratio:,.2f} | {limit} | {result} |")
    if not all(goal.is_met for goal in goals):
        sys.exit(1)


if __name__ == "__main__":
    main()
