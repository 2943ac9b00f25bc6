"""Describe the state of the kernel patch, for `status`, `verify` and `patch-inactive`."""

from typing import Literal

from rdna1fix.frozen import frozen
from rdna1fix.probes.system.install_records import (
    MAX_STRIKES,
    InstallState,
    Journal,
    KernelTrial,
    Load,
)

Phase = Literal[
    "not-installed",
    "busy",
    "interrupted",
    "awaiting-reboot",
    "on-trial",
    "kept",
    "resting",
    "not-built",
    "inactive",
    "rolled-back",
]
"""In four phases the patch is installed, but the stock driver runs.

They are `awaiting-reboot`, `resting` (the patch is kept, but the last boot ended badly),
`not-built` (for this kernel) and `inactive` (until the owner acts).
"""

HEADLINES: dict[Phase, str] = {
    "not-installed": "No kernel patch is installed.",
    "busy": "A change is under way.",
    "interrupted": "A change was cut short.",
    "awaiting-reboot": "Installed, and waiting for a reboot.",
    "on-trial": "The patched driver is on trial.",
    "kept": "The patched driver is kept.",
    "resting": "The patch is kept, but this boot runs the stock driver.",
    "not-built": "This kernel boots the stock driver.",
    "inactive": "Rolled back to the stock driver; the patch's files remain.",
    "rolled-back": "Rolled back.",
}

#: The boot guard's reasons for not loading our module that will also hold at the next boot.
_LASTING = {
    "overruled": "A modprobe file or the kernel command line blocks amdgpu or has an install rule "
    "for it.",
    "preloaded": "The stock module was loaded before the boot guard ran: by an initramfs without "
    "our rule, or through a `softdep amdgpu` line.",
    "changed": "The stock or the patched module has changed since the install.",
    "forgetful": "/var/lib loses what is written to it, so a trial boot could not be recorded.",
    "unwritable": "/var/lib could not be written, so a trial boot could not be recorded.",
}
#: Its reasons that hold for this boot alone.
_PASSING = {
    "unclean": "The boot before this one did not end cleanly, or ended with the power button.",
    "updating": "This boot is for an offline update.",
    "off": "The kernel command line asks for a rescue boot, or has rdna1fix.off.",
}
_AGAIN = "To give it another trial (`rdna1fix rollback` removes it instead):"
_PENDING = (
    "The patched module loads at the first boot without that cause. To check the install and "
    "repair it (`rdna1fix rollback` removes it instead):"
)


@frozen
class PatchStatus:
    """The phase of the patch, the reason for it, and the next step.

    `command` has the arguments of an rdna1fix command that is to be run as root.
    """

    phase: Phase
    reason: str = ""
    advice: str = ""
    command: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        """The phase in one line, for the owner."""
        return HEADLINES[self.phase]


def _unfinished(journal: Journal, busy: bool) -> PatchStatus:
    step = f" at the step '{journal.steps[-1]}'" if journal.steps else ""
    if busy:
        return PatchStatus("busy", f"Process {journal.pid} is running its {journal.action}{step}.")
    reason = f"The {journal.action} stopped{step}. Every boot is stock until it is undone."
    # `rollback` would also remove the patch from the other kernels.
    finish = "status" if journal.kernel else "rollback"
    return PatchStatus("interrupted", reason, "To finish the undoing:", (finish,))


def _absent(install: InstallState, on_disk: bool, running: bool) -> PatchStatus:
    if on_disk or install.kernels:
        reason = "A patched module is on disk without the record of an install."
        return PatchStatus("inactive", reason, "To remove it:", ("rollback",))
    still = "The patched module runs until you reboot." if running else ""
    if record := install.rolled_back:
        return PatchStatus("rolled-back", f"{record.reason} ({record.time})", still)
    return PatchStatus("not-installed", advice=still)


def _failed_checks(trial: KernelTrial) -> str:
    return " ".join(check.text for check in trial.checks if not check.ok)


def _running(trial: KernelTrial) -> PatchStatus:
    if trial.kept and not trial.testing:
        reason = "It passed verification, and loads at each boot that follows a clean shutdown."
        return PatchStatus("kept", reason)
    news = _failed_checks(trial)
    if trial.testing and not news:
        news = "A test has given no verdict yet."
    reason = f"{news} The next boot is stock unless verification passes in this one.".strip()
    return PatchStatus("on-trial", reason, "Save your work, then:", ("verify",))


def _why_spent(trial: KernelTrial, attempt: Load) -> str:
    """Return why the patched module is not tried again."""
    if trial.testing:
        return "The Conv2d test gave no verdict: the machine froze or went down during it."
    if attempt.stage == "loading":
        return "The machine crashed, hung or lost power while the patched module was loading."
    if attempt.stage == "failed":
        return f"The patched module did not load: {attempt.error or 'modprobe was killed'}."
    if trial.kept:
        return f"{MAX_STRIKES} boots in a row with the patched module did not end cleanly."
    if failed := _failed_checks(trial):
        return f"The patched module failed a check. {failed}"
    if attempt.stage == "running":
        return "The trial boot did not end cleanly, and had not been verified."
    return "Nobody verified the patch during its one trial boot."


def _stock(trial: KernelTrial, because: str | None) -> PatchStatus:
    attempt = trial.attempt or Load()
    if trial.not_built:
        fetch = ("--fetch-source",) if trial.not_built.fetch_source else ()
        reason = f"No patched module was built for {trial.release}. {trial.not_built.reason}"
        return PatchStatus("not-built", reason, "To build it:", ("install", *fetch))
    if because in _LASTING and not trial.armed_this_boot:
        advice = _AGAIN if because == "changed" else _PENDING
        return PatchStatus("inactive", _LASTING[because], advice, ("install",))
    passing = "" if trial.armed_this_boot else _PASSING.get(because or "", "")
    if trial.armed:
        reason = f"{passing} The next boot tries the patched module, once.".strip()
        return PatchStatus("awaiting-reboot", reason, "Reboot, and in that boot run:", ("verify",))
    if trial.kept and not trial.testing and attempt.strikes < MAX_STRIKES:
        cause = passing
        if attempt.stage in ("loading", "failed"):
            cause = _why_spent(trial, attempt)
        returns = "The patch returns after a clean reboot."
        return PatchStatus("resting", cause or "The boot guard did not run.", returns)
    return PatchStatus("inactive", _why_spent(trial, attempt), _AGAIN, ("install",))


def _other_kernel(install: InstallState, kernel: str | None) -> PatchStatus:
    for trial in install.kernels:
        if trial.armed:
            reason = f"The patched module is for {trial.release}, which is not running."
            advice = "Boot that kernel, and there run:"
            return PatchStatus("awaiting-reboot", reason, advice, ("verify",))
    reason = f"No patched module was built for {kernel}."
    return PatchStatus("not-built", reason, "To build it:", ("install",))


def patch_status(
    install: InstallState, on_disk: bool, running: bool, kernel: str | None
) -> PatchStatus:
    """Return the state of the patch on the running kernel.

    `on_disk` says that our module is on disk, and `running` that it is loaded.
    """
    if install.journal:
        return _unfinished(install.journal, install.busy)
    if not install.installed:
        return _absent(install, on_disk, running)
    trial = install.of(kernel)
    if trial is None:
        return _other_kernel(install, kernel)
    if running and trial.attempt and trial.attempt.this_boot:
        return _running(trial)
    return _stock(trial, install.stock_because)


def outlook(trial: KernelTrial) -> str:
    """Return what a kernel that is not running will do when it is next booted."""
    if trial.not_built:
        return f"stock. {trial.not_built.reason}"
    phase = _stock(trial, None).phase
    return {"awaiting-reboot": "one trial", "resting": "patched (kept)"}.get(phase, "stock")
