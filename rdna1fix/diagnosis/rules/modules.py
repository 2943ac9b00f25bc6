"""Check that our patch is in effect, and look for trouble with DKMS, Secure Boot and /boot."""

import shlex
from collections.abc import Iterator

from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.patch_status import PatchStatus, patch_status
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.identity import DKMS_PACKAGE
from rdna1fix.probes.system.dkms import AMD_PACKAGE, DkmsEntry
from rdna1fix.probes.system.install_records import DKMS_TREE, KERNELS, MODULES, RUNNING_VERSION
from rdna1fix.probes.system.secure_boot import SECURE_BOOT
from rdna1fix.text import size

_KEY_REFUSALS = ("Key was rejected", "Required key not available")


def _as_root(*arguments: str) -> str:
    """Return an rdna1fix command for sudo, whose PATH lacks a per-user install."""
    return f'sudo "$(command -v rdna1fix)" {shlex.join(arguments)}'


def _of_entry(entry: DkmsEntry) -> Evidence:
    return Evidence(f"{DKMS_TREE}/{entry.module}/{entry.version}", entry.line)


def _trouble(
    situation: Situation, name: str, summary: str, seen: list[Evidence], advice: str, *commands: str
) -> Finding:
    """Return a finding about DKMS. It is only a warning while the card works."""
    loaded = situation.machine.driver.loaded
    if situation.machine.report:  # For a pasted text, the driver is only assumed to be loaded.
        loaded = situation.works
    works = loaded and any(card.node for card in situation.cards)
    return Finding(
        name, summary, tuple(seen), advice, commands, severity="warning" if works else "error"
    )


def patch_inactive(situation: Situation) -> Iterator[Finding]:
    """Warn that our module is installed, but that this boot runs the stock one."""
    machine, state = situation.machine, situation.machine.modules
    in_dkms = [entry for entry in state.dkms if entry.module == DKMS_PACKAGE and entry.installed]
    if state.ours_running or not (state.install.installed or state.our_files or in_dkms):
        return
    now = patch_status(
        state.install, bool(state.our_files), state.ours_running, machine.system.kernel
    )
    if now.phase in ("not-installed", "rolled-back"):
        now = PatchStatus(
            "inactive", "Only DKMS's record of it is left.", "Remove it.", ("rollback",)
        )
    seen = [Evidence(RUNNING_VERSION, machine.driver.version or "absent")]
    if state.our_files:
        seen += [Evidence(path, "installed") for path in state.our_files]
    else:
        seen += [_of_entry(entry) for entry in in_dkms]
    yield Finding(
        "patch-inactive",
        f"Our patched module is installed, but this boot runs the stock one. {now.reason}",
        tuple(seen),
        now.advice,
        (_as_root(*now.command),) if now.command else (),
        severity="warning",
    )


def dkms_stale(situation: Situation) -> Iterator[Finding]:
    """Report DKMS entries whose source is gone, or whose installed module has changed."""
    if not situation.cards:
        return
    for entry in situation.machine.modules.dkms:
        name, seen = f"{entry.module}/{entry.version}", [_of_entry(entry)]
        if entry.state == "broken":
            summary = f"DKMS remembers {name}, whose source is gone. That stops its other builds."
            advice = "Remove the leftover record."
            command = shlex.join(["sudo", "rm", "-r", f"{DKMS_TREE}/{name}"])
        elif entry.differs:
            summary = f"The module in {entry.kernel} is not the one that DKMS built from {name}."
            advice = "Install it again."
            command = shlex.join(["sudo", "dkms", "install", "--force", name, f"-k{entry.kernel}"])
        else:
            continue
        if entry.module == DKMS_PACKAGE:
            command = _as_root("install" if entry.differs else "rollback")
        yield _trouble(situation, "dkms-stale", summary, seen, advice, command)


def _unserved(situation: Situation, entries: list[DkmsEntry], kernel: str) -> Iterator[Finding]:
    """Report why AMD's package has no module for a kernel."""
    state, seen = situation.machine.modules, list(map(_of_entry, entries))
    build = shlex.join(["sudo", "dkms", "autoinstall", "-k", kernel])
    failures = [each for each in state.failed_builds if each.kernel in (kernel, None)]
    failed = next((each for each in failures if each.module == AMD_PACKAGE), None)
    others = sorted({entry.kernel or "" for entry in entries if entry.installed})
    if failed:
        summary = f"AMD's amdgpu-dkms {failed.version} did not compile for {kernel}."
        advice = (
            "Use a kernel that this release supports. Or remove the package, and use the kernel's "
            "own driver."
        )
        seen = [Evidence(failed.log, failed.error)]
        yield _trouble(situation, "dkms-build-failed", summary, seen, advice)
    elif kernel not in state.headers:
        summary = f"DKMS cannot build amdgpu for {kernel}, whose headers are missing."
        absent = Evidence(f"{MODULES}/{kernel}/build", "absent")
        commands = *situation.machine.system.family.install_headers(kernel), build
        advice = "Install them, and build again."
        yield _trouble(situation, "dkms-headers-missing", summary, [absent], advice, *commands)
    elif not others:
        summary = f"AMD's amdgpu-dkms is registered, but was never installed for {kernel}."
        yield _trouble(situation, "dkms-build-failed", summary, seen, "Build it again.", build)
    if others:
        summary = f"DKMS installed amdgpu for {', '.join(others)}, but not for {kernel}."
        advice = "Build it for this kernel, or boot the other."
        yield _trouble(situation, "dkms-wrong-kernel", summary, seen, advice, build)


def dkms_unserved_kernel(situation: Situation) -> Iterator[Finding]:
    """Report a kernel for which AMD's DKMS package has no module."""
    state, running = situation.machine.modules, situation.machine.system.kernel
    entries = [each for each in state.dkms if each.module == AMD_PACKAGE and each.state != "broken"]
    if not situation.cards or not entries or not running:
        return
    served = {entry.kernel for entry in entries if entry.installed}
    # A failed build for a kernel that waits to be booted has left the package manager stuck.
    waiting = [each.kernel for each in state.failed_builds if state.kernel(each.kernel)]
    for kernel in dict.fromkeys([running, *filter(None, waiting)]):
        if kernel not in served:
            yield from _unserved(situation, entries, kernel)


def module_key_rejected(situation: Situation) -> Iterator[Finding]:
    """Report that Secure Boot refuses the amdgpu module that DKMS built."""
    machine, state = situation.machine, situation.machine.modules
    trial, signing = state.install.of(machine.system.kernel), state.secure_boot
    said = trial.attempt.error if trial and trial.attempt else ""
    from_dkms = any(
        each.module == AMD_PACKAGE and each.installed and each.kernel == machine.system.kernel
        for each in state.dkms
    )
    if any(refusal in said for refusal in _KEY_REFUSALS):
        seen = [Evidence(f"{KERNELS}/{machine.system.kernel}/attempt", said)]
    elif situation.cards and from_dkms and not machine.driver.loaded and signing.enrolled is False:
        seen = [Evidence(SECURE_BOOT, "on"), Evidence(signing.certificate, "not enrolled")]
    else:
        return
    yield Finding(
        "module-key-rejected",
        "Secure Boot refuses the amdgpu module that DKMS built, because its key is not enrolled.",
        tuple(seen),
        "Enrol the key with a password of your choice. Reboot, and on the blue screen choose "
        "Enroll MOK and type that password.",
        (shlex.join(["sudo", "mokutil", "--import", signing.certificate]),),
    )


def boot_full(situation: Situation) -> Iterator[Finding]:
    """Report that /boot has no room for a new initramfs."""
    images = [each.initramfs for each in situation.machine.modules.kernels if each.initramfs]
    short = [image for image in images if image.free < image.size]
    if situation.cards and short:
        image = max(short, key=lambda image: image.size)
        yield Finding(
            "boot-full",
            "/boot has no room for a new initramfs, so driver and kernel updates will fail.",
            (Evidence(image.path, f"takes {size(image.size)}; {size(image.free)} is free"),),
            "Remove kernels that you no longer boot, through the package manager.",
            (situation.machine.system.family.remove_old_kernels,),
        )
