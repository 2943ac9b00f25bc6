"""Choose the user and the variables for the Conv2d test, and run it as that user."""

import contextlib
import grp
import os
import pwd
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, runner
from rdna1fix.checks import Check
from rdna1fix.errors import BadInput, Rdna1fixError, Refused
from rdna1fix.identity import SYSTEM_PATH
from rdna1fix.install.records import Tester
from rdna1fix.probes.settings.variables import process_environment, relevant
from rdna1fix.probes.system.process_stat import read_stat
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.setups import Setup
from rdna1fix.progress import Progress
from rdna1fix.smoke.plan import SmokeOptions, SmokePlan
from rdna1fix.smoke.refusals import lacks_libraries
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.supervisor import run_smoke
from rdna1fix.smoke.workers import missing_libraries

#: This user runs the test if no ordinary user is known. It is given the GPU's groups.
STAND_IN = "nobody"

_SEARCH_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX")
_ELEVATORS = ("sudo", "doas", "pkexec", "su", "sudo-rs")
_GPU_GROUPS = ("render", "video")
_ASK_TORCH = """\
import importlib.util, os, runpy
found = importlib.util.find_spec("torch")
if found and found.origin:
    facts = runpy.run_path(os.path.join(os.path.dirname(found.origin), "version.py"))
    print("\\nrdna1fix-torch", facts["__version__"], facts.get("hip") or "-")
"""


def _ancestors(tree: Tree) -> Iterator[tuple[int, str]]:
    pid = os.getppid()
    while pid > 1 and (stat := read_stat(tree, pid)):
        yield pid, stat.name
        pid = stat.parent


def callers_environment() -> dict[str, str]:
    """Return our environment, added to the one that sudo was started with.

    sudo drops variables that the test needs, such as the gfx override and the venv.
    """
    tree, own = Tree(), dict(os.environ)
    pid = next((pid for pid, name in _ancestors(tree) if name in _ELEVATORS), None)
    with debug.ignoring(Rdna1fixError):
        if pid and os.geteuid() == 0:
            before = process_environment(tree, pid)
            return before | own | {"PATH": before.get("PATH", own.get("PATH", ""))}
    return own


def variables_of(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that the test needs from an environment."""
    return {name: env[name] for name in _SEARCH_VARIABLES if name in env} | relevant(env)


def entry_of(user: str) -> pwd.struct_passwd:
    """Return a user's entry in the password database. Raise `BadInput` for root or no such user."""
    try:
        entry = pwd.getpwnam(user)
    except (KeyError, ValueError):
        raise BadInput(f"There is no user {user}.", "Name one with --user.") from None
    if entry.pw_uid == 0:
        raise BadInput("The test never runs as root.", "Name an ordinary user with --user.")
    return entry


def likely_user(python: str | None) -> str:
    """Return the user who should run the test.

    That is the caller, or else the user who became root, or else the owner of the Python.
    """
    uids: list[int | str | None] = [os.getuid()]
    for variable in ("DOAS_USER", "SUDO_USER"):
        with debug.ignoring(BadInput):
            uids.append(entry_of(os.environ.get(variable, "")).pw_uid)
    uids += [os.environ.get("SUDO_UID"), os.environ.get("PKEXEC_UID")]
    uids.append(Tree().word("/proc/self/loginuid"))
    if python:
        uids.append(os.lstat(python).st_uid)
    for uid in uids:
        with debug.ignoring(KeyError, ValueError, OverflowError):
            if uid and int(uid) != 0:
                return pwd.getpwuid(int(uid)).pw_name
    return STAND_IN


def _account(entry: pwd.struct_passwd) -> runner.Account | None:
    if os.geteuid() != 0:
        return None
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    if entry.pw_name == STAND_IN:
        groups += [group.gr_gid for group in grp.getgrall() if group.gr_name in _GPU_GROUPS]
    return runner.Account(entry.pw_uid, entry.pw_gid, tuple(groups))


@contextlib.contextmanager
def _as_tester(tester: Tester) -> Iterator[tuple[Path, dict[str, str], runner.Account | None]]:
    """Yield a temporary folder that the user can read, their environment, and their account."""
    entry = entry_of(tester.user)
    account = _account(entry)
    with tempfile.TemporaryDirectory(prefix="rdna1fix-test-", dir="/tmp") as name:
        folder, home = Path(name), Path(entry.pw_dir)
        if entry.pw_name == STAND_IN and account:  # MIOpen needs somewhere for its caches
            home = folder / "home"
            home.mkdir()
            os.chown(home, account.uid, account.gid)
        folder.chmod(0o755)
        login = dict(PATH=SYSTEM_PATH, HOME=str(home), USER=tester.user, LANG="C.UTF-8")
        yield folder, login | dict(tester.variables), account


def find_torch(tester: Tester) -> tuple[str, bool] | Rdna1fixError | None:
    """Return the version of the tester's PyTorch, and whether it is a ROCm build.

    Returns None if there is no PyTorch, and the error if the Python could not be asked.
    """
    try:
        with _as_tester(tester) as (folder, env, account):
            argv = [tester.python, "-c", _ASK_TORCH]
            said = runner.run(argv, accept=None, cwd=folder, env=env, timeout=120, account=account)
    except Rdna1fixError as error:
        return error
    found = re.search(r"^rdna1fix-torch (\S+) (\S+)", said.stdout, re.MULTILINE)
    if not found:
        return None
    torch_version, hip_version = found.groups()
    return torch_version, hip_version != "-"


def _detail(report: Report) -> str:
    if report.passed:
        return f"The Conv2d test passed: {report.summary}."
    case = report.failure
    if not case:
        return f"The Conv2d test failed: {report.summary}."
    text = f"The Conv2d test failed in {case.name} ({case.status}): {case.detail}."
    if report.failed_layer:
        text += f" The first layer that fails: {report.failed_layer}."
    return text


def run_test(tester: Tester, progress: Progress) -> Check:
    """Run the Conv2d test as an ordinary user. Raise `Refused` if it could not judge the card."""
    if tester.rocm and (missing := missing_libraries(tester.rocm)):
        raise lacks_libraries(tester.rocm, missing)
    with _as_tester(tester) as (folder, env, account):
        options = SmokeOptions(tester.need, tester.index, tester.timeout, True, account=account)
        setup = Setup(tester.python, rocm=tester.rocm)
        plan = SmokePlan(setup, env, options, folder / "marks", slot=tester.slot)
        report = run_smoke(plan, lambda case, *done: progress("Running the Conv2d test", *done))
    tested = report.device.pci_slot if report.device else None
    if tested and tester.slot and tested != tester.slot:
        raise Refused(
            f"The test ran on the GPU at {tested}, not on the card at {tester.slot}.",
            "The GPUs have changed since the install. Roll back, and install again.",
        )
    return Check("conv2d", report.passed, _detail(report))
