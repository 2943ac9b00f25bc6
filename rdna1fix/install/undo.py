"""Return the system to its stock state, from any point of an install.

Each step looks at the system and not at the journal, and it can be repeated. So a damaged journal
does no harm, and a rollback that was cut short is simply run again.
"""

import time
from collections.abc import Callable
from pathlib import Path

from rdna1fix import debug
from rdna1fix.builder.target import RELEASE
from rdna1fix.errors import Failed, Rdna1fixError
from rdna1fix.frozen import frozen
from rdna1fix.install import dkms, initramfs, journal, paths, permits, tools
from rdna1fix.probes.system.install_records import (
    ROLLED_BACK_FORMAT,
    Journal,
    NotBuilt,
    RolledBack,
    our_files,
    probe_install,
)
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress, silent

ASKED = "It was removed on request."


@frozen
class JournalStep:
    """One step of an install or a rollback. `name` is for the journal, and `text` for the user."""

    name: str
    text: str
    act: Callable[[], None]


def _state_files() -> list[Path]:
    return sorted(path for path in paths.STATE.glob("*") if path != paths.ROLLED_BACK)


def traces() -> list[Path]:
    """Return every file and folder that a rollback would remove."""
    fixed = (*paths.HOOKS, *paths.WANTS, *paths.UNITS, paths.RULE, paths.HOME, paths.CACHE)
    modules = (*map(Path, our_files(Tree())), dkms.OUR_TREE, paths.PACKAGE_DRAFT)
    return [*tools.present((*fixed, *modules)), *dkms.our_packages(), *_state_files()]


def _disarm() -> None:
    """Remove the permits first, so that the next boot uses the stock driver."""
    for permit in (*paths.KERNELS.glob("*/token"), *paths.KERNELS.glob("*/kept")):
        tools.remove(permit)
    for path in (paths.KERNELS, paths.SETUP, paths.KEPT_SOURCES):
        tools.remove(path)


def _remove_hooks() -> None:
    running = Path("/run/systemd/system").is_dir() and tools.present(paths.UNITS)
    if running:
        tools.ask("systemctl", "stop", *(unit.name for unit in paths.UNITS))
    for path in (*paths.HOOKS, *paths.WANTS, *paths.UNITS):
        tools.remove(path)
    if running:
        tools.ask("systemctl", "daemon-reload")
        tools.ask("systemctl", "reset-failed", "rdna1fix-*")


def _remove_module() -> None:
    journal.fresh_scratch()
    dkms.remove_all()
    dkms.remove_packages()


def _remove_rule() -> None:
    tools.remove(paths.RULE)
    initramfs.drop_rule()


def _remove_rest() -> None:
    for folder in journal.new_folders():
        with debug.ignoring(OSError, ValueError):
            folder.rmdir()
    for path in (*_state_files(), paths.THIS_BOOT, paths.HOME):
        if path != paths.JOURNAL:
            tools.remove(path)


#: The module is removed before the rule. Without the rule, either module could load for the card.
STEPS = (
    JournalStep("disarm", "Make the next boot a stock one", _disarm),
    JournalStep("hooks", "Remove the kernel hooks and the boot units", _remove_hooks),
    JournalStep("module", "Remove the patched module through DKMS", _remove_module),
    JournalStep("rule", "Remove the modprobe rule, from each initramfs too", _remove_rule),
    JournalStep("rest", "Remove the scripts and the saved state", _remove_rest),
)


def undo(reason: str, progress: Progress = silent) -> None:
    """Remove all of an install and record why. The caller holds the lock."""
    tools.stop_orphans()
    writer = journal.Writer("rollback", reason)
    for number, step in enumerate(STEPS):
        with debug.ignoring(OSError):  # neither a full disk nor a closed pipe may stop this
            if paths.JOURNAL.is_dir():
                tools.remove(paths.JOURNAL)
            writer.step(step.name)
        with debug.ignoring(OSError):
            progress(step.text, number, len(STEPS))
        try:
            step.act()
        except (Rdna1fixError, OSError) as error:
            hint = "Repair that, then run `rdna1fix rollback` again."
            if number > 0:  # The first step has made the next boot safe.
                hint = f"The next boot is a stock one. {hint}"
            raise Failed(f"The rollback stopped at '{step.text}': {error}", hint) from error
    with debug.ignoring(OSError):
        record = RolledBack(reason, time.strftime("%Y-%m-%d %H:%M %Z"))
        ROLLED_BACK_FORMAT.save(paths.ROLLED_BACK, record)
    writer.close()


def undo_kernel(kernel: str, reason: str, progress: Progress = silent) -> bool:
    """Undo the install for one added kernel. The other kernels keep their modules.

    The files that all kernels share stay, because they are always replaced in one step. Returns
    False if this was not possible, and the whole install was removed instead.
    """
    tools.stop_orphans()
    with debug.ignoring(Rdna1fixError, OSError):
        if RELEASE.fullmatch(kernel) and paths.SETUP.exists():
            permits.revoke(kernel)
            journal.fresh_scratch()
            dkms.remove(kernel)
            initramfs.remove_drafts(kernel)
            for path in (paths.SOURCE_DRAFT, paths.PACKAGE_DRAFT):
                tools.remove(path)
            permits.decline(kernel, NotBuilt(reason, fetch_source=True))
            tools.remove(paths.JOURNAL)
            return True
    undo(reason, progress)
    return False


def _interruption(entry: Journal) -> str:
    if entry.action == "rollback" and entry.reason:
        return entry.reason
    where = f" at its step '{entry.steps[-1]}'" if entry.steps else ""
    return f"An install was cut short{where}, and what it had done was undone."


def finish_interrupted(progress: Progress = silent) -> bool:
    """Undo a change that a kill or a power cut left, if there is one. The caller holds the lock."""
    entry = probe_install(Tree()).journal
    if entry and entry.kernel:
        undo_kernel(entry.kernel, _interruption(entry), progress)
    elif entry:
        undo(_interruption(entry), progress)
    elif tools.present([paths.JOURNAL]):  # Only its first draft exists, so nothing was changed.
        tools.remove(paths.JOURNAL)
    return entry is not None


def recover(progress: Progress = silent) -> bool:
    """Undo an interrupted change, unless its process is still running. This needs root."""
    if not tools.present([paths.JOURNAL, paths.CACHE]):
        return False
    with debug.ignoring(journal.Busy), journal.locked():
        return finish_interrupted(progress)
    return False


def roll_back(reason: str = ASKED, progress: Progress = silent) -> bool:
    """Restore the stock state, as root. Return False if there was nothing to remove."""
    with journal.locked():
        recovered = finish_interrupted(progress)
        if found := bool(traces()):
            undo(reason, progress)
        return recovered or found
