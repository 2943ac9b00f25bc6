"""What must hold before an install changes anything. Each guard only looks."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rdna1fix.diagnosis.situation import Situation
from rdna1fix.errors import Rdna1fixError
from rdna1fix.identity import DKMS_PACKAGE, MODULE_FILE
from rdna1fix.kernel.conditions import Condition
from rdna1fix.kernel.install import dkms, journal, layout, ownership, tools
from rdna1fix.kernel.install.records import Tester
from rdna1fix.kernel.install.tester import find_torch
from rdna1fix.probes.dkms import AMD_PACKAGE, DkmsEntry, parse_status_line
from rdna1fix.probes.driver import modprobe_rules
from rdna1fix.probes.facts import Driver, System
from rdna1fix.probes.modules import ModuleState
from rdna1fix.probes.tree import Tree

_PACKAGE_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/rpm/.rpm.lock")
_PACMAN_LOCK = Path("/var/lib/pacman/db.lck")
_DEFEATING_RULE = re.compile(
    rf"(softdep|install) (amdgpu|{MODULE_FILE.replace('_', '[-_]')}) .*|alias \S+ {MODULE_FILE}"
)


@dataclass(frozen=True)
class Guard:
    """A condition. `ok` is None for a warning, which stops nothing."""

    id: str
    ok: bool | None
    text: str
    remedy: str = ""
    commands: tuple[str, ...] = ()
    otherwise: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Further remedies, each with its commands."""


def install_package(system: System, name: str) -> tuple[str, ...]:
    """The command that installs a package whose name is the same everywhere."""
    managers = {"debian": "apt install", "ubuntu": "apt install", "arch": "pacman -S"}
    managers |= {"fedora": "dnf install", "rhel": "dnf install", "suse": "zypper install"}
    return tuple({f"sudo {verb} {name}" for like, verb in managers.items() if system.is_like(like)})


def card(situation: Situation) -> Guard:
    """There is a card for the patch to act on."""
    if situation.rdna1:
        return Guard("rdna1-gpu", True, f"Found the {situation.rdna1[0].label}.")
    remedy = "The patch acts on RDNA1 cards alone. See what this machine has:"
    return Guard("rdna1-gpu", False, "There is no RDNA1 card.", remedy, ("rdna1fix gpus",))


def root(as_root: str) -> Guard:
    """`as_root` is this very command, in the form that works under sudo."""
    if os.geteuid() == 0:
        return Guard("root", True, "Running as root.")
    return Guard("root", False, "Installing needs root.", "Run:", (as_root,))


def _unsuited(system: System) -> tuple[str, str] | None:
    if system.container:
        return f"This is a container ({system.container}).", "Run it on the host."
    if system.wsl:
        return "This is WSL, which does not use amdgpu.", "Use Linux on the machine itself."
    no_reboot = "`rdna1fix fix` has routes that leave the kernel alone."
    if system.immutable or os.statvfs("/usr").f_flag & os.ST_RDONLY:
        return "This system is immutable: its /usr is not ours to change.", no_reboot
    if not any(Path(top, "systemd/systemd").exists() for top in ("/usr/lib", "/lib")):
        return "This system has no systemd, which the boot guard needs.", no_reboot
    for place in (layout.HOME, layout.STATE, layout.PACKAGE, layout.RULE, layout.GUARD_UNIT):
        if not ownership.only_root_writes(place):
            return f"Not only root can write {place}.", "Mend the owner and mode of its folders."
    return None


def platform(system: System) -> Guard:
    """The kernel is this system's own, and root's files are root's."""
    if unsuited := _unsuited(system):
        return Guard("platform", False, *unsuited)
    if re.match("overlay|tmpfs|ramfs", tools.ask("stat", "-f", "-c", "%T", layout.STATE.parent)):
        text = f"{layout.STATE.parent} may forget what is written, so the boot guard will refuse."
        return Guard("platform", None, text, "Install on a system whose root is on a disk.")
    return Guard("platform", True, "Not a container, WSL or an immutable system.")


def safe_headers(headers: Guard, kernel: str) -> Guard:
    """Root builds with them, now and in the kernel hook."""
    if headers.ok and (folder := ownership.open_headers(kernel)):
        text = f"A user can write the headers in {folder}, and root would run their Makefiles."
        remedy = "Install them as a package, or copy them to /usr/src and point `build` there."
        return Guard(headers.id, False, text, remedy)
    return headers


def python(found: str | None, system: System) -> Guard:
    """The scripts that we leave have an interpreter that no user can change."""
    if found:
        return Guard("system-python", True, f"{found} can run the post-reboot scripts.")
    text = "The post-reboot scripts need Python 3.10 or newer in /usr/bin."
    return Guard("system-python", False, text, "Install it:", install_package(system, "python3"))


def _dkms_faults(entries: list[DkmsEntry], kernel: str) -> Iterator[tuple[str, str]]:
    for entry in entries:
        name = f"{entry.module}/{entry.version}"
        if entry.state == "broken" and entry.module != DKMS_PACKAGE:
            yield f"DKMS has lost the source of {name}.", f"sudo rm -r /var/lib/dkms/{name}"
        if (
            entry.module == AMD_PACKAGE
            and entry.kernel == kernel
            and (entry.differs or entry.missing)
        ):
            again = shlex.join(["sudo", "dkms", "install", "--force", name, "-k", kernel])
            yield f"The installed amdgpu is not the one that DKMS built from {name}.", again


def healthy_dkms(state: ModuleState, system: System, kernel: str) -> Guard:
    """DKMS is there, answers, and has nothing in the way."""
    if not tools.find("dkms"):
        return Guard(
            "dkms", False, "DKMS is missing.", "Install it:", install_package(system, "dkms")
        )
    if layout.PACKAGE.exists() and not dkms.is_our_package(layout.PACKAGE):
        return Guard("dkms", False, f"{layout.PACKAGE} is not ours.", "Move it elsewhere.")
    result = tools.run("dkms", "status", accept=None)
    listed = filter(None, map(parse_status_line, result.stdout.splitlines()))
    for text, command in _dkms_faults([*state.dkms, *listed], kernel):
        return Guard("dkms", False, text, "Mend that:", (command,))
    if result.code or "Error!" in result.stderr:
        said = " ".join(result.stderr.split()[:40])
        return Guard("dkms", False, f"`dkms status` fails: {said}", "Mend what it names.")
    return Guard("dkms", True, "DKMS is healthy.")


def stock_module(kernel: str) -> Guard:
    """There is a module to fall back on."""
    found = tools.ask("modinfo", "-k", kernel, "-n", "amdgpu")
    if found.startswith("/"):
        return Guard("stock-module", True, "The stock amdgpu stays in place, to fall back on.")
    text = f"{kernel} has no amdgpu module to fall back on."
    return Guard("stock-module", False, text, "Install that kernel's modules, or use --kernel.")


def modprobe(driver: Driver) -> Guard:
    """A `softdep` line makes modprobe pass over our install rule, and another rule replaces it."""
    rules = (rule for rule in modprobe_rules(Tree()) if Path(rule.path).name != layout.RULE.name)
    masks = [Path(top, "modprobe.d", layout.RULE.name) for top in ("/etc", "/run")]
    for line in (*driver.blocks, *(r for r in rules if _DEFEATING_RULE.fullmatch(r.text))):
        text = f"`{line.text}` in {line.path} would defeat the boot guard."
        edit = (shlex.join(["sudoedit", line.path]),) if line.number else ()
        return Guard("modprobe", False, text, "Remove it, if you can do without it.", edit)
    for mask in tools.present(masks):
        return Guard("modprobe", False, f"{mask} would hide our rule.", "Remove it.")
    return Guard("modprobe", True, "No modprobe rule is in the way of ours.")


def pytorch(tester: Tester | None) -> Guard:
    """The user who will verify has a ROCm PyTorch."""
    remedy = "Name the Python that has it with --python, and its user with --user."
    try:
        found = find_torch(tester) if tester else None
    except Rdna1fixError as error:
        return Guard("pytorch", False, f"As {tester and tester.user}: {error.message}", remedy)
    if not tester or not found:
        where = f" in {tester.python}" if tester else ""
        return Guard("pytorch", False, f"There is no PyTorch{where} to verify with.", remedy)
    if not found[1]:
        return Guard("pytorch", False, f"PyTorch {found[0]} is not a ROCm build.", remedy)
    return Guard("pytorch", True, f"PyTorch {found[0]} is there to verify with.")


def _packages_changing() -> bool:
    held = Tree().text("/proc/locks") or ""
    for path in _PACKAGE_LOCKS:
        with contextlib.suppress(OSError):
            lock = os.stat(path)
            if f"{os.major(lock.st_dev):02x}:{os.minor(lock.st_dev):02x}:{lock.st_ino} " in held:
                return True
    return _PACMAN_LOCK.exists()


def alone(state: ModuleState, have_lock: bool) -> Guard:
    """Nothing else is changing the kernel's files."""
    if not have_lock and (state.install.busy or journal.is_locked()):
        return Guard("no-other-run", False, "Another rdna1fix is at work.", "Wait for it to end.")
    if _packages_changing():
        return Guard(
            "no-other-run", False, "The package manager is at work.", "Wait for it to end."
        )
    if state.install.journal:
        return Guard("no-other-run", None, "An earlier change was cut short; it is undone first.")
    return Guard("no-other-run", True, "No other run is in progress.")


def of_condition(condition: Condition) -> Guard:
    """A precondition of the build. An indented line of its remedy is a command."""
    first, *others = re.split(r"(?<=\n)(?! )", condition.remedy)

    def parts(remedy: str) -> tuple[str, tuple[str, ...]]:
        words, *commands = map(str.strip, remedy.splitlines() or [""])
        return words, tuple(commands)

    otherwise = tuple(parts(remedy) for remedy in others if remedy)
    return Guard(condition.id, condition.ok, condition.text, *parts(first), otherwise)
