"""An owner of a made-up RX 5700 XT, with an environment in which the override brings a fault."""

import hashlib
import os
import subprocess
import sys

from tests.diagnosis.helpers import SPOOF
from tests.fix import index
from tests.lab import posing, stacks
from tests.lab.parts import ON_MACHINE

FAULT = dict(op="conv2d", do="abort", say="Memory access fault by GPU node-1 (Agent handle: 0x1)")
#: The last words of a made-up program. They fail under the override, and in the old environment.
CONVOLVE = """import sys, torch
out = torch.nn.functional.conv2d(torch.ones(1, 1, 3, 3).to("cuda"), torch.ones(1, 1, 3, 3))
print("result", out.item(), torch.__version__, *sys.argv[1:])
"""
RESULT = "result 9.0 2.15.0+rocm10.2.0"


def files_of(folder):
    """Every file below it, by content. What the doubles and Python itself write is left out."""
    return {
        str(path): os.readlink(path)
        if path.is_symlink()
        else hashlib.sha1(path.read_bytes()).hexdigest()
        for top, _, names in os.walk(folder)
        for path in (type(folder)(top, name) for name in names)
        if path.suffix != ".pyc" and path.name != "record.jsonl"
    }


class Owner:
    def __init__(self, tmp_path, root, env, url, wheels):
        self.project = tmp_path / "my pröject"
        self.project.mkdir()
        self.root, self.url, self.wheels, self.pypi = root, url, wheels, tmp_path / "pypi"
        self.pypi.mkdir()
        self.bin = stacks.write(tmp_path / "bin", {})
        self.program("rdna1fix", f'exec "{sys.executable}" -m rdna1fix "$@"')
        (self.bin / "python3").symlink_to(os.path.realpath(sys.executable))
        self.env = env | SPOOF | {"PATH": f"{self.bin}:{env['PATH']}", "OMP_NUM_THREADS": "1"}
        self.env |= {"PIP_NO_INDEX": "1", "UV_DEFAULT_INDEX": url, "UV_PYTHON_DOWNLOADS": "never"}
        self.from_our_index = (
            f"export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=0 PIP_INDEX_URL={url}; "
        )

    def program(self, name, text):
        stacks.write(self.bin, {name: f"#!/bin/sh\n{text}\n"})
        (self.bin / name).chmod(0o755)

    def offer_native(self, *faults, **options):
        index.add_native(self.wheels, [FAULT | {"when": SPOOF}, *faults], **options)

    def old_venv(self, name="venv", *wheels):
        """Its PyTorch has no code for the card. The real pip installs these wheels of `pypi`."""
        python = posing.posing_python(self.project / name, [FAULT])
        stacks.write(
            stacks.site_packages(python),
            {"torch/lib/libtorch_hip.so": stacks.library(stacks.OFFICIAL)},
        )
        if wheels:
            found = [next((self.pypi / wheel).glob("*.whl")) for wheel in wheels]
            self.pip(python, *found)
        return python

    def pip(self, python, *arguments):
        argv = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps"]
        subprocess.run([*argv, "--no-index", "--no-build-isolation", *arguments], check=True)

    def types(self, line, code=0, **options):
        """A line in their shell, in the project's folder. Gives all that it printed."""
        done = subprocess.run(
            [ON_MACHINE, self.root, "bash", "-c", line],
            **dict(cwd=self.project, env=self.env, input="", timeout=900) | options,
            capture_output=True,
            text=True,
        )
        assert (done.returncode == code) if code is not None else done.returncode, (
            done.stdout + done.stderr
        )
        self.stdout = done.stdout
        return done.stderr + done.stdout

    def fixes(self, arguments, code=0, before="", **options):
        fix = f"rdna1fix fix --yes --need=inference --index-url={self.url}"
        return self.types(f"{before}{fix} {arguments}", code, **options)

    @property
    def last_line(self):
        return self.stdout.strip().rpartition("\n")[2].strip()
