"""Judge the trial boot. Only a pass makes the patch stay; a failure rolls it back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from rdna1fix import storage
from rdna1fix.checks import Check
from rdna1fix.diagnosis.patch_status import PatchStatus, patch_status
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.identity import QUEUE_SIZES
from rdna1fix.install import journal, paths, permits, tools
from rdna1fix.install.records import INSTALLATION, Baseline, Installation, Tester
from rdna1fix.install.tester import entry_of, run_test
from rdna1fix.install.undo import finish_interrupted, undo
from rdna1fix.probes.environment import find_python
from rdna1fix.probes.installed import (
    RELEASE_FILE,
    InstallState,
    KernelTrial,
    boot_id,
    our_files,
    ours_running,
    probe_install,
)
from rdna1fix.probes.kernels import probe_kernels
from rdna1fix.probes.rocm_libraries import fingerprint
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress, silent
from rdna1fix.trial import checks

Verdict = Literal["fixed", "harmless", "passed", "failed", "untested"]
"""A pass is `harmless` if the stock driver passed too, and `passed` if that is unknown."""


@frozen
class Status:
    """Where things stand. `others` are the trials of the installed kernels that do not run."""

    kernel: str
    patch: PatchStatus
    install: InstallState
    ours_running: bool
    others: tuple[KernelTrial, ...]


@frozen
class Verification:
    """What was checked. After `failed` the patch is rolled back, unless it was a dry run."""

    verdict: Verdict
    checks: tuple[Check, ...]
    tester: Tester
    baseline: Baseline | None = None
    dry_run: bool = False
    tests_queue_patch: bool = True
    """False if the queue patch is installed, and the test's runtime may work without it."""

    @property
    def passed(self) -> bool:
        return self.verdict in ("fixed", "harmless", "passed")

    @property
    def may_freeze(self) -> bool:
        """Whether a test is still to come that took the machine down before."""
        return self.verdict == "untested" and bool(
            self.baseline and self.baseline.result == "froze"
        )


def status() -> Status:
    """It changes nothing, and needs no root."""
    tree = Tree()
    kernel, install, running = (
        tree.word(RELEASE_FILE) or "",
        probe_install(tree),
        ours_running(tree),
    )
    present = {each.release for each in probe_kernels(tree)} - {kernel}
    others = tuple(trial for trial in install.kernels if trial.release in present)
    now = patch_status(install, bool(our_files(tree)), running, kernel)
    return Status(kernel, now, install, running, others)


def verifiable() -> Status:
    now = status()
    if now.patch.phase not in ("on-trial", "kept", "inactive") or not now.install.installed:
        why = f"There is nothing to verify. {now.patch.headline} {now.patch.reason}".strip()
        raise Refused(why, "`rdna1fix status` gives the next step.")
    return now


def _harmless(now: Status, setup: Installation) -> tuple[Check, ...]:
    boot = checks.probe_boot(now.install.of(now.kernel) or KernelTrial(now.kernel))
    return checks.judge(boot, setup, now.patch.reason)


def _setup(python: str | None, rocm: str = "") -> Installation:
    """The recorded installation, with what the caller wants to test in place of the recorded."""
    setup = INSTALLATION.load(paths.SETUP)
    tester = setup.tester
    if python:
        tester = replace(tester, python=find_python(python, tester.variables) or tester.python)
    if python or rocm:
        tester = replace(tester, rocm=rocm)
    is_the_same_software = tester.rocm == setup.tester.rocm
    return replace(setup, tester=tester, baseline=setup.baseline if is_the_same_software else None)


def dry_run(python: str | None = None, rocm: str = "") -> Verification:
    """The harmless checks alone. Nothing is written."""
    now = verifiable()
    setup = _setup(python, rocm)
    done = _harmless(now, setup)
    verdict: Verdict = "untested" if all(check.ok for check in done) else "failed"
    return Verification(verdict, done, setup.tester, setup.baseline, dry_run=True)


def _conv2d(kernel: str, setup: Installation, progress: Progress) -> Check:
    """While the mark exists the guard loads the stock module, so a freeze needs no more of us."""
    entry_of(setup.tester.user)
    mark = permits.file(kernel, "testing")
    was_marked = mark.exists()
    storage.write_synced(mark, f"{boot_id(Tree())}\n")
    try:
        return run_test(setup.tester, progress)
    except Refused as error:
        if not was_marked:
            tools.remove(mark)
        hint = f"{error.hint}\nThat is no verdict. Repair it, or use --python, and verify again."
        raise Refused(error.message, hint) from error


def _tests_queue_patch(setup: Installation) -> bool:
    """ROCm's libraries test the queue patch only if the stock driver would refuse their queues."""
    tester = setup.tester
    if not tester.rocm or QUEUE_SIZES not in setup.series:
        return True
    return tester.refused_runtime == fingerprint(tester.rocm)


def _merit(setup: Installation) -> Verdict:
    before = setup.baseline
    if before and before.result == "passed":
        return "harmless"
    if setup.series == (QUEUE_SIZES,) and not _tests_queue_patch(setup):
        return "passed"
    same = before and before.tester and before.tester.python == setup.tester.python
    return "fixed" if same else "passed"


def _with_variables(setup: Installation, variables: Mapping[str, str]) -> Installation:
    """That is another test, of which the stock driver's result says nothing."""
    tester = replace(setup.tester, variables={**setup.tester.variables, **variables})
    return replace(setup, tester=tester, baseline=None) if variables else setup


def verify(
    python: str | None = None,
    progress: Progress = silent,
    variables: Mapping[str, str] | None = None,
    rocm: str = "",
) -> Verification:
    """As root: check, test, and keep the patch or roll it back.

    After a pass, `variables` are part of the recorded test.
    """
    with journal.locked():
        finish_interrupted(progress)
        now = verifiable()
        setup = _with_variables(_setup(python, rocm), variables or {})
        done = _harmless(now, setup)
        if all(check.ok for check in done):
            tested = _conv2d(now.kernel, setup, progress)
            done = (*_harmless(now, setup), tested)  # the test may have left its mark in the log
        if failed := [check.text for check in done if not check.ok]:
            undo(" ".join(["Verification failed.", *failed]), progress)
            return Verification("failed", done, setup.tester, setup.baseline)
        checks.record(now.kernel, done)
        if variables:
            INSTALLATION.save(paths.SETUP, _with_variables(_setup(None), variables))
        storage.write_synced(permits.file(now.kernel, "kept"), f"{boot_id(Tree())}\n")
        tools.remove(permits.file(now.kernel, "testing"))
        return Verification(
            _merit(setup),
            done,
            setup.tester,
            setup.baseline,
            tests_queue_patch=_tests_queue_patch(setup),
        )
