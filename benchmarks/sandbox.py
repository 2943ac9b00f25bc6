"""Run `check` as a new user would, of this tree or of an earlier release."""

import json
import os
import subprocess
import sys
import tempfile

from tests.lab.parts import REPO

LAB = REPO / "tests/lab"
DEVICE = "cpu" if "--cpu" in sys.argv else "cuda"
CORES = len(os.sched_getaffinity(0))


class Sandbox:
    """A home and a project folder of its own. `tree` is the rdna1fix to run."""

    def __init__(self, work, tree=REPO, cores=None, **variables):
        self.folder = tempfile.mkdtemp(dir=work)
        self._pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
        path = os.pathsep.join(
            filter(None, [str(tree), str(LAB), str(REPO), os.environ.get("PYTHONPATH")])
        )
        self.env = {name: value for name, value in os.environ.items() if "XDG_" not in name}
        self.env |= {"HOME": self.folder, "PYTHONPATH": path, "YOLO_OFFLINE": "True", **variables}
        self.env["PYTHONHASHSEED"] = "0"  # some of PyTorch's samples come from a set
        if cores:
            self.env["OMP_NUM_THREADS"] = str(len(cores))

    def run(self, *argv):
        return subprocess.run(
            [*self._pinned, *map(str, argv)],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def python(self, *arguments):
        return self.run(sys.executable, *arguments)

    def check(self, device, program, *options):
        """The report, and what the program printed."""
        options = [*options, "--json", *(["--device=cpu"] if device == "cpu" else [])]
        done = self.python("-m", "rdna1fix", "check", *options, "--", sys.executable, *program)
        return json.loads(done.stdout or sys.exit(done.stderr)), done.stderr


def blamed(report):
    return [call for call in report["operators"] if call["status"] not in ("pass", "unchecked")]
