"""Check that an install is safe, before it changes anything. A guard only judges facts."""

import re
import shlex
from functools import partial
from pathlib import Path

from rdna1fix.checks import Check, unmet
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.distros import Family
from rdna1fix.errors import Rdna1fixError
from rdna1fix.identity import DKMS_PACKAGE, MODULE_FILE
from rdna1fix.install import paths
from rdna1fix.install.host import Host
from rdna1fix.install.records import Tester
from rdna1fix.probes.facts import Driver, System
from rdna1fix.probes.system.dkms import AMD_PACKAGE, parse_status_line
from rdna1fix.probes.system.install_records import DKMS_TREE, InstallState
from rdna1fix.probes.system.kernel_modules import ModuleState
from rdna1fix.smoke.refusals import lacks_libraries

_DEFEATING_RULE = re.compile(
    rf"(softdep|install) (amdgpu|{MODULE_FILE.replace('_', '[-_]')}) .*|alias \S+ {MODULE_FILE}"
)


def card(situation: Situation) -> Check:
    """Check that the machine has an RDNA1 card."""
    if situation.rdna1:
        return Check("rdna1-gpu", True, f"Found the {situation.rdna1[0].label}.")
    remedy = "The patch acts on RDNA1 cards alone. See what this machine has:"
    return unmet("rdna1-gpu", "There is no RDNA1 card.", remedy, "rdna1fix gpus")


def root(host: Host, as_root: str) -> Check:
    """Check that we run as root.

    `as_root` is the current command in a form that works under sudo.
    """
    if host.is_root:
        return Check("root", True, "Running as root.")
    return unmet("root", "Installing needs root.", "Run:", as_root)


def platform(host: Host, system: System) -> Check:
    """Check that the system boots its own kernel, and that only root can write our folders."""
    refuse = partial(unmet, "platform")
    no_reboot = "`rdna1fix fix` has routes that leave the kernel alone."
    if system.container:
        return refuse(f"This is a container ({system.container}).", "Run it on the host.")
    if system.wsl:
        return refuse("This is WSL, which does not use amdgpu.", "Use Linux on the machine itself.")
    if system.immutable or host.usr_read_only:
        return refuse("This system is immutable, so its /usr cannot be changed.", no_reboot)
    if not host.has_systemd:
        return refuse("This system has no systemd, which the boot guard needs.", no_reboot)
    if place := host.unsafe_folder:
        return refuse(
            f"A user other than root can write {place}.",
            "Repair the owner and mode of its folders.",
        )
    if re.match("overlay|tmpfs|ramfs", host.state_file_system):
        text = (
            f"{paths.STATE.parent} may lose its files at a reboot, so the boot guard will refuse."
        )
        return refuse(text, "Install on a system whose root is on a disk.", ok=None)
    return Check("platform", True, "Not a container, WSL or an immutable system.")


def safe_headers(host: Host, headers: Check) -> Check:
    """Fail the check of the headers if a user can write them.

    Root runs their Makefiles, now and later in the kernel hook.
    """
    if headers.ok and (folder := host.unsafe_headers):
        text = f"A user can write the headers in {folder}, and root would run their Makefiles."
        remedy = "Install them as a package, or copy them to /usr/src and point `build` there."
        return unmet(headers.id, text, remedy)
    return headers


def python(host: Host, family: Family) -> Check:
    """Check that our scripts have a Python that no user can change."""
    if host.python:
        return Check("system-python", True, f"{host.python} can run the post-reboot scripts.")
    text = "The post-reboot scripts need Python 3.10 or newer in /usr/bin."
    return unmet("system-python", text, "Install it:", *family.install("python3"))


def healthy_dkms(host: Host, state: ModuleState, family: Family, kernel: str) -> Check:
    """Check that DKMS is installed and has no broken module."""
    refuse = partial(unmet, "dkms")
    if (status := host.dkms_status) is None:
        return refuse("DKMS is missing.", "Install it:", *family.install("dkms"))
    if host.foreign_package:
        return refuse(f"{paths.PACKAGE} is not ours.", "Move it elsewhere.")
    reported = [parse_status_line(line) for line in status.stdout.splitlines()]
    for entry in [*state.dkms, *filter(None, reported)]:
        name = f"{entry.module}/{entry.version}"
        if entry.state == "broken" and entry.module != DKMS_PACKAGE:
            remove = f"sudo rm -r {DKMS_TREE}/{name}"
            return refuse(f"DKMS has lost the source of {name}.", "Repair that:", remove)
        is_amds_driver = entry.module == AMD_PACKAGE and entry.kernel == kernel
        if is_amds_driver and (entry.differs or entry.missing):
            text = f"The installed amdgpu is not the one that DKMS built from {name}."
            again = shlex.join(["sudo", "dkms", "install", "--force", name, "-k", kernel])
            return refuse(text, "Repair that:", again)
    if status.code or "Error!" in status.stderr:
        said = " ".join(status.stderr.split()[:40])
        return refuse(f"`dkms status` fails: {said}", "Repair what it names.")
    return Check("dkms", True, "DKMS is healthy.")


def stock_module(host: Host, kernel: str) -> Check:
    """Check that the kernel has a stock amdgpu to fall back on."""
    if host.stock_module.startswith("/"):
        return Check("stock-module", True, "The stock amdgpu stays in place, to fall back on.")
    text = f"{kernel} has no amdgpu module to fall back on."
    return unmet("stock-module", text, "Install that kernel's modules, or use --kernel.")


def modprobe(host: Host, driver: Driver) -> Check:
    """Check that no modprobe rule overrides ours.

    A `softdep` line makes modprobe ignore our install rule. Another install rule replaces it.
    """
    conflicts = list(driver.blocks)
    for rule in host.modprobe_rules:
        if Path(rule.path).name != paths.RULE.name and _DEFEATING_RULE.fullmatch(rule.text):
            conflicts.append(rule)
    if conflicts:
        line = conflicts[0]
        text = f"`{line.text}` in {line.path} would defeat the boot guard."
        commands = [shlex.join(["sudoedit", line.path])] if line.number else []
        return unmet("modprobe", text, "Remove it, if you can do without it.", *commands)
    if host.rule_masks:
        return unmet("modprobe", f"{host.rule_masks[0]} would hide our rule.", "Remove it.")
    return Check("modprobe", True, "No modprobe rule is in the way of ours.")


def pytorch(tester: Tester | None, found: tuple[str, bool] | Rdna1fixError | None) -> Check:
    """Check that the user who runs the test has a ROCm PyTorch. `found` is from `find_torch`."""
    if tester is None:
        text = "There is no PyTorch to verify with."
    elif found is None:
        text = f"There is no PyTorch in {tester.python} to verify with."
    elif isinstance(found, Rdna1fixError):
        text = f"As {tester.user}: {found.message}"
    else:
        version, is_rocm_build = found
        if is_rocm_build:
            return Check("pytorch", True, f"PyTorch {version} is there to verify with.")
        text = f"PyTorch {version} is not a ROCm build."
    return unmet(
        "pytorch", text, "Name the Python that has it with --python, and its user with --user."
    )


def rocm(tester: Tester, missing: list[str], has_queue_patch: bool) -> Check:
    """Check that the ROCm libraries for the test are there, and can show what the patch does."""
    if missing:
        refusal = lacks_libraries(tester.rocm, missing)
        return unmet("rocm", refusal.message, refusal.hint)
    if has_queue_patch and not tester.refused_runtime:
        return unmet(
            "rocm",
            f"Nothing shows that the stock driver refuses the queues of the ROCm in {tester.rocm}. "
            "So a pass will not show that the queue patch helps.",
            "To test that patch, name ROCm 7.14 or later with --rocm.",
            ok=None,
        )
    return Check("rocm", True, f"The ROCm libraries in {tester.rocm} are there to verify with.")


def no_other_run(host: Host, install: InstallState) -> Check:
    """Check that no other program is changing the kernel's files."""
    if host.other_run or install.busy:
        return unmet("no-other-run", "Another rdna1fix is running.", "Wait for it to end.")
    if host.packages_changing:
        return unmet("no-other-run", "The package manager is running.", "Wait for it to end.")
    if install.journal:
        return Check("no-other-run", None, "An earlier change was cut short; it is undone first.")
    return Check("no-other-run", True, "No other run is in progress.")
