"""Check the patched driver after the reboot. No check starts GPU work."""

from collections.abc import Mapping
from pathlib import Path

from rdna1fix import storage
from rdna1fix.checks import Check
from rdna1fix.faults import kernel_log
from rdna1fix.faults.crashes import GRAVE, crash_lines
from rdna1fix.faults.kernel_log import gist
from rdna1fix.frozen import frozen
from rdna1fix.identity import FINE_GRAINED_VRAM, MODULE_VERSION_MARK, PATCH_PARAMETERS, SYSTEM_PATH
from rdna1fix.install.records import INSTALLATION, Installation
from rdna1fix.probes.hardware.kfd import KfdNode, probe_kfd
from rdna1fix.probes.system.install_records import (
    CHECKS_FORMAT,
    KERNELS,
    RELEASE_FILE,
    RUNNING_VERSION,
    SETUP,
    CheckRecord,
    KernelTrial,
    boot_id,
    probe_install,
    running_patches,
)
from rdna1fix.probes.tree import Tree

_LONGEST_LINE = 160


@frozen
class ThisBoot:
    """The facts about this boot that the checks judge. `version` is the running amdgpu's."""

    trial: KernelTrial
    version: str
    patches: Mapping[str, bool]
    nodes: tuple[KfdNode, ...]
    log: list[str]

    @property
    def is_patched(self) -> bool:
        """Return whether the boot guard loaded our module in this boot, and it is running."""
        load = self.trial.attempt
        return MODULE_VERSION_MARK in self.version and bool(load and load.this_boot)


def probe_boot(trial: KernelTrial) -> ThisBoot:
    """Collect the facts about this boot."""
    tree, log = Tree(), kernel_log.messages({"PATH": SYSTEM_PATH, "LC_ALL": "C"})
    version = tree.word(RUNNING_VERSION) or ""
    return ThisBoot(trial, version, running_patches(tree), probe_kfd(tree), log)


def judge_log(lines: list[str], excused: tuple[str, ...]) -> Check:
    """Check the kernel's log.

    A grave line always fails the check. A warning fails it unless it is in `excused`, which lists
    the warnings that the stock driver also gave.
    """
    if not lines:
        return Check("kernel-log", False, "The kernel's log is empty or cannot be read.")
    new = [line for line in crash_lines(lines, "driver-warning") if gist(line) not in excused]
    if bad := [*crash_lines(lines, *GRAVE), *new]:
        return Check("kernel-log", False, f"The kernel's log says: {bad[0][:_LONGEST_LINE]}")
    return Check("kernel-log", True, "The kernel's log is clean (taint notices are expected).")


def _topology(boot: ThisBoot, installation: Installation) -> Check:
    nodes = [n.properties for n in boot.nodes if n.properties.get("simd_count")]
    hives = [
        node.get("hive_id", 0) for node in nodes if node.get("device_id") in installation.device_ids
    ]
    if not hives:
        return Check("topology", False, "The card is missing from the compute topology.")
    if FINE_GRAINED_VRAM not in installation.series:
        return Check("topology", True, "The card is in the compute topology.")
    if not all(hives):
        return Check("topology", False, "The card's hive id is still 0, so it has no new pool.")
    return Check("topology", True, f"The card's hive id is now {hives[0]:#x}.")


def _parameters(boot: ThisBoot, installation: Installation) -> Check:
    """Check that each patch is switched on.

    The first patch must be there. A later one may be absent, because not every kernel needs it.
    """
    wanted = [
        name
        for name in installation.series
        if name in boot.patches or name == installation.series[0]
    ]
    sentences = []
    for name in wanted:
        state = "on" if boot.patches.get(name) else "off"
        sentences.append(f"{PATCH_PARAMETERS[name]} is {state}.")
    return Check("parameter", all(boot.patches.get(name) for name in wanted), " ".join(sentences))


def _rebooted(boot: ThisBoot) -> Check:
    if boot.trial.armed_this_boot:
        return Check("rebooted", False, "The machine has not rebooted since the install.")
    return Check("rebooted", True, "The machine has rebooted since the install.")


def _module(boot: ThisBoot, why_stock: str) -> Check:
    if boot.is_patched:
        return Check("module", True, f"The running amdgpu is ours ({boot.version}).")
    return Check("module", False, f"The running amdgpu is not ours. {why_stock}")


def judge(boot: ThisBoot, installation: Installation, why_stock: str = "") -> tuple[Check, ...]:
    """Run all the checks. If our module is not running after a reboot, return only that failure.

    In that case the other checks would say nothing about the patch.
    """
    first = (_rebooted(boot), _module(boot, why_stock))
    if failed := tuple(check for check in first if not check.ok):
        return failed
    log = judge_log(boot.log, installation.stock_complaints)
    return (*first, _parameters(boot, installation), _topology(boot, installation), log)


def record(kernel: str, done: tuple[Check, ...]) -> None:
    """Store the results of the checks. If one failed, the next boot uses the stock driver."""
    if not all(check.ok for check in done):
        storage.remove_synced(Path(KERNELS, kernel, "kept"))
    CHECKS_FORMAT.save(Path(KERNELS, kernel, "checks.json"), CheckRecord(boot_id(Tree()), done))


def check_at_boot() -> tuple[Check, ...]:
    """Run and store the checks if this boot runs our module, and return them."""
    install = probe_install(Tree())
    trial = install.of(Tree().word(RELEASE_FILE))
    if install.journal or not install.installed or not trial:
        return ()
    boot = probe_boot(trial)
    if not boot.is_patched:
        return ()
    done = judge(boot, INSTALLATION.load(Path(SETUP)))
    record(trial.release, done)
    return done
