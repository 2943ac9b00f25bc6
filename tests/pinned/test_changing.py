"""The JSON and exit code of each command that tests or changes, and the files that it renders."""

import json
import os
import re

import pytest

from tests.install.conftest import INSTALL, kernels, make_root, stock, stock_layer  # noqa: F401
from tests.install.root import PROGRAM
from tests.smoke.conftest import bench  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.real

SYSTEM_FILES = """/usr/lib/rdna1fix/boot-guard /usr/lib/rdna1fix/kernel-hook
    /lib/modprobe.d/zz-rdna1fix.conf /etc/systemd/system/rdna1fix-*.service
    /etc/kernel/*/zzz-rdna1fix /usr/src/rdna1fix-*/dkms.conf /usr/src/rdna1fix-*/recipe.json
    /usr/src/rdna1fix-*/patches/* /var/lib/rdna1fix/setup.json"""


def test_the_example(cli, pinned):
    built = json.loads(cli("build-module", "--dry-run", "--example=rx5600xt", "--json").stdout)
    pinned("build-module", built | {"commands": [argv[0] for argv in built["commands"]]})
    plan = json.loads(cli("fix", "--dry-run", "--example=rx5600xt", "--json").stdout)
    for step in plan["steps"]:  # which Python makes a venv is the host's affair
        step["commands"] = step["commands"][-1:]
    pinned("fix", plan)


def test_a_search(bench, pinned):
    def run(label, *arguments):
        done = bench.run(*arguments, "--need=inference", "--json")
        pinned(label, done)

    fault = dict(op="conv2d", do="raise", say="no", unless={"MIOPEN_DEBUG_CONV_GEMM": "0"})
    bench.inject(fault)
    run("smoke", "smoke")
    run("dry", "fallback", "--dry-run")
    bench.inject(dict(op="relu", do="abort", say="HIP error: invalid device function"))
    run("no code", "fallback", "--yes")
    bench.inject()
    run("fix", "fix", "--yes", "--route=native-build")
    pinned("env", bench.run("env", "--json"))


def test_a_refused_install(stock, pinned):
    stock.write("/etc/modprobe.d/soft.conf", "softdep amdgpu pre: other\n")
    stock.write("/etc/crypttab", "root UUID=1 none luks\n")
    done = stock.run(f"{PROGRAM} install --dry-run --json --python /usr/bin/python3", None)
    done.stdout = re.sub(r"python3\.\d+", "python3", done.stdout)
    pinned("install", done, KERNEL=stock.kernel)


def test_an_install_from_first_to_last(stock, pinned):
    names = dict(KERNEL=stock.kernel, SYSTEM_PYTHON=os.path.realpath("/usr/bin/python3"))

    def run(label, command):
        pinned(label, stock.run(f"{command} --json", None), **names)

    run("1 status", f"{PROGRAM} status")
    run("2 install", f"{PROGRAM} {INSTALL}")
    for path in stock.sh(f"ls {' '.join(SYSTEM_FILES.split())}").split():
        text = stock.path(path).read_text()
        pinned(f"3 {path}", json.loads(text) if path.endswith(".json") else text, **names)
    run("4 again", f"{PROGRAM} {INSTALL}")
    run("5 early", f"{PROGRAM} verify")
    assert stock.boot() == "patched"
    run("6 dry", "/usr/lib/rdna1fix/verify --dry-run")
    run("7 verify", f"{PROGRAM} verify")
    run("8 status", f"{PROGRAM} status")
    run("9 rollback", f"{PROGRAM} rollback --yes")
