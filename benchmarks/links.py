"""What a link costs: the disk for a second project, and the time of a start without PyTorch."""

import os
import shutil

from benchmarks.measure import MB, Goal, compare
from rdna1fix.fix.stored import size_of
from tests.fix import index
from tests.fix.owner import CONVOLVE, Owner
from tests.fix.test_carry import installed
from tests.lab import machine, stacks

PACKAGES = 200
#: What a second copy of a real ROCm PyTorch would take.
A_BUILD = 6000 * MB


def _project(folder):
    python = stacks.make_venv(stacks.write(folder, {"p.py": CONVOLVE}) / "venv")
    for number in range(PACKAGES):
        installed(stacks.site_packages(python), f"p{number}", "1", {f"p{number}.py": ""})
    return python


def second_project(work):
    """It needs root. The index is emptied before the second project, so no download can work."""
    top = work / "links"
    top.mkdir()
    machine.build(top / "root", ["rx5700xt"])
    env = {"HOME": str(top / "home"), "PATH": os.defpath}
    (top / "home").mkdir()
    _, linked, plain = (_project(top / name) for name in ("first", "second", "plain"))
    with index.serving(top / "wheels") as url:
        owner = Owner(top, top / "root", env, url, top / "wheels")
        owner.offer_native()
        owner.fixes("--link -- venv/bin/python p.py", cwd=top / "first")
        shutil.rmtree(top / "wheels")
        before = size_of(top)
        owner.fixes("--link -- venv/bin/python p.py", cwd=top / "second")
    added = size_of(top) - before
    starts = {"a start with no link": [plain, "-c", ""], "a start with one": [linked, "-c", ""]}
    without, with_link = compare(starts, 51, accept=(0,))
    return [
        Goal("A start with a link / without", with_link.seconds / without.seconds, at_most=1.75),
        Goal("A 6 GB build / what a second project adds", A_BUILD / added, at_least=6000),
    ]
