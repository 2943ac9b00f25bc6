"""python -m benchmarks [PART]...: print the figures, and exit 1 on a missed goal."""

import compileall
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import audit, diagnose, links, scaling, smoke_ladder
from rdna1fix.resources import PACKAGE

PARTS = {
    "diagnose": diagnose.against_collect_env,
    "run": diagnose.before_the_program,
    "links": links.second_project,
    "audit": audit.ggml,
    "smoke": smoke_ladder.ladder,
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
    print("| Command | Wall | CPU | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        results = [PARTS[name](Path(work)) for name in chosen]
    sys.exit(False in results)


if __name__ == "__main__":
    main()
