"""The harmless checks after the reboot. None starts GPU work."""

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
from rdna1fix.probes.installed import (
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
from rdna1fix.probes.kfd import KfdNode, probe_kfd
from rdna1fix.probes.tree import Tree

_LONGEST_LINE = 160


@frozen
class ThisBoot:
    """What the checks judge. `version` is the running amdgpu's."""

    trial: KernelTrial
    version: str
    patches: Mapping[str, bool]
    nodes: tuple[KfdNode, ...]
    log: list[str]

    @property
    def is_patched(self) -> bool:
        """Whether the boot guard loaded our module, and that is what runs."""
        load = self.trial.attempt
        return MODULE_VERSION_MARK in self.version and bool(load and load.this_boot)


def probe_boot(trial: KernelTrial) -> ThisBoot:
    tree, log = Tree(), kernel_log.messages({"PATH": SYSTEM_PATH, "LC_ALL": "C"})
    version = tree.word(RUNNING_VERSION) or ""
    return ThisBoot(trial, version, running_patches(tree), probe_kfd(tree), log)


def judge_log(lines: list[str], excused: tuple[str, ...]) -> Check:
    """A grave line always counts; a warning only if the stock driver did not give it too."""
    if not lines:
        return Check("kernel-log", False, "The kernel's log is empty or cannot be read.")
    new = [line for line in crash_lines(lines, "driver-warning") if gist(line) not in excused]
    for line in (*crash_lines(lines, *GRAVE), *new):
        return Check("kernel-log", False, f"The kernel's log says: {line[:_LONGEST_LINE]}")
    return Check("kernel-log", True, "The kernel's log is clean (taint notices are expected).")


def _topology(boot: ThisBoot, setup: Installation) -> Check:
    nodes = [n.properties for n in boot.nodes if n.properties.get("simd_count")]
    hives = [node.get("hive_id", 0) for node in nodes if node.get("device_id") in setup.device_ids]
    if not hives:
        return Check("topology", False, "The card is missing from the compute topology.")
    if FINE_GRAINED_VRAM not in setup.series:
        return Check("topology", True, "The card is in the compute topology.")
    if not all(hives):
        return Check("topology", False, "The card's hive id is still 0, so it has no new pool.")
    return Check("topology", True, f"The card's hive id is now {hives[0]:#x}.")


def _parameters(boot: ThisBoot, setup: Installation) -> Check:
    """Each patch is on. Beside the fine-grained one, a kernel may have had no need of another."""
    running = boot.patches
    wanted = [name for name in setup.series if name in running or name == setup.series[0]]
    states = (f"{PATCH_PARAMETERS[n]} is {'on' if running.get(n) else 'off'}." for n in wanted)
    return Check("parameter", all(map(running.get, wanted)), " ".join(states))


def judge(boot: ThisBoot, setup: Installation, why_stock: str = "") -> tuple[Check, ...]:
    """The others say nothing of the patch unless the first two hold."""
    rebooted, ours = not boot.trial.armed_this_boot, boot.is_patched
    whose = f"ours ({boot.version})." if ours else f"not ours. {why_stock}"
    first = (
        Check(
            "rebooted",
            rebooted,
            f"The machine has {'' if rebooted else 'not '}rebooted since the install.",
        ),
        Check("module", ours, f"The running amdgpu is {whose}"),
    )
    if failed := tuple(check for check in first if not check.ok):
        return failed
    log = judge_log(boot.log, setup.stock_complaints)
    return (*first, _parameters(boot, setup), _topology(boot, setup), log)


def record(kernel: str, done: tuple[Check, ...]) -> None:
    """Store the checks. A failed one ends a kept patch's stay."""
    if not all(check.ok for check in done):
        storage.remove_synced(Path(KERNELS, kernel, "kept"))
    CHECKS_FORMAT.save(Path(KERNELS, kernel, "checks.json"), CheckRecord(boot_id(Tree()), done))


def check_at_boot() -> tuple[Check, ...]:
    install = probe_install(Tree())
    trial = install.of(Tree().word(RELEASE_FILE))
    if install.journal or not (
        install.installed and trial and (boot := probe_boot(trial)).is_patched
    ):
        return ()
    done = judge(boot, INSTALLATION.load(Path(SETUP)))
    record(trial.release, done)
    return done
