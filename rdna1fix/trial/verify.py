"""Verify the trial boot. The patch is kept if it passes, and rolled back if it fails."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from rdna1fix import storage
from rdna1fix.checks import Check
from rdna1fix.diagnosis.patch_status import PatchStatus, patch_status
from rdna1fix.errors import BadInput, Refused
from rdna1fix.frozen import frozen
from rdna1fix.identity import QUEUE_SIZES
from rdna1fix.install import journal, paths, permits, tools
from rdna1fix.install.records import INSTALLATION, Baseline, Installation, Tester
from rdna1fix.install.tester import entry_of, run_test
from rdna1fix.install.undo import finish_interrupted, undo
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.software.rocm_libraries import fingerprint
from rdna1fix.probes.system.install_records import (
    RELEASE_FILE,
    InstallState,
    KernelTrial,
    boot_id,
    our_files,
    ours_running,
    probe_install,
)
from rdna1fix.probes.system.kernels import probe_kernels
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress, silent
from rdna1fix.trial import checks

TrialVerdict = Literal["fixed", "harmless", "passed", "failed", "untested"]
"""A pass is `harmless` if the stock driver passed too, and `passed` if that is unknown."""


@frozen
class TrialStatus:
    """The state of the patch for the running kernel. `others` has that of the other kernels."""

    kernel: str
    patch: PatchStatus
    install: InstallState
    ours_running: bool
    others: tuple[KernelTrial, ...]


@frozen
class Verification:
    """The result of `verify`. After `failed` the patch is rolled back, except in a dry run."""

    verdict: TrialVerdict
    checks: tuple[Check, ...]
    tester: Tester
    baseline: Baseline | None = None
    dry_run: bool = False
    tests_queue_patch: bool = True
    """False if the queue patch is installed, and the test's runtime may work without it."""

    @property
    def passed(self) -> bool:
        """Return whether the patch passed and is kept."""
        return self.verdict in ("fixed", "harmless", "passed")

    @property
    def may_freeze(self) -> bool:
        """Return whether the test has yet to run, and froze the machine on the stock driver."""
        froze_before = self.baseline is not None and self.baseline.result == "froze"
        return self.verdict == "untested" and froze_before


def status() -> TrialStatus:
    """Return the state of the patch. This changes nothing and does not need root."""
    tree = Tree()
    kernel = tree.word(RELEASE_FILE) or ""
    install = probe_install(tree)
    running = ours_running(tree)
    present = {each.release for each in probe_kernels(tree)} - {kernel}
    others = tuple(trial for trial in install.kernels if trial.release in present)
    now = patch_status(install, bool(our_files(tree)), running, kernel)
    return TrialStatus(kernel, now, install, running, others)


def verifiable() -> TrialStatus:
    """Return the state of the patch, or raise `Refused` if there is nothing to verify."""
    now = status()
    if now.patch.phase not in ("on-trial", "kept", "inactive") or not now.install.installed:
        why = f"There is nothing to verify. {now.patch.headline} {now.patch.reason}".strip()
        raise Refused(why, "`rdna1fix status` gives the next step.")
    return now


def _checks_without_gpu_work(now: TrialStatus, installation: Installation) -> tuple[Check, ...]:
    boot = checks.probe_boot(now.install.of(now.kernel) or KernelTrial(now.kernel))
    return checks.judge(boot, installation, now.patch.reason)


def _load_installation(python: str | None, rocm: str = "") -> Installation:
    """Load the recorded installation, and put in the Python or ROCm that the caller named."""
    installation = INSTALLATION.load(paths.SETUP)
    tester = installation.tester
    if python:
        tester = replace(tester, python=find_python(python, tester.variables) or tester.python)
    if python or rocm:
        tester = replace(tester, rocm=rocm)
    if tester.rocm != installation.tester.rocm:  # The stock driver ran other software.
        installation = replace(installation, baseline=None)
    return replace(installation, tester=tester)


def dry_run(python: str | None = None, rocm: str = "") -> Verification:
    """Run only the checks that start no GPU work. Nothing is written."""
    now = verifiable()
    installation = _load_installation(python, rocm)
    done = _checks_without_gpu_work(now, installation)
    verdict: TrialVerdict = "untested" if all(check.ok for check in done) else "failed"
    return Verification(verdict, done, installation.tester, installation.baseline, dry_run=True)


def _conv2d(kernel: str, installation: Installation, progress: Progress) -> Check:
    """Run the Conv2d test, with the `testing` mark on disk.

    While that mark exists the boot guard loads the stock module. So if the test freezes the
    machine, the next boot is safe.
    """
    entry_of(installation.tester.user)  # Raise before the mark is written if the user is gone.
    mark = permits.file(kernel, "testing")
    was_marked = mark.exists()
    storage.write_synced(mark, f"{boot_id(Tree())}\n")
    try:
        return run_test(installation.tester, progress)
    except (BadInput, Refused) as error:  # The test could not run, so it did not freeze.
        if not was_marked:
            tools.remove(mark)
        if isinstance(error, BadInput):
            raise
        advice = "The patch was not judged. Repair that problem or use --python, then verify again."
        raise Refused(error.message, f"{error.hint}\n{advice}") from error


def _tests_queue_patch(installation: Installation) -> bool:
    """Return False if the queue patch is installed and the test may pass without it.

    ROCm's libraries test that patch only if the stock driver would refuse their queues.
    """
    tester = installation.tester
    if not tester.rocm or QUEUE_SIZES not in installation.series:
        return True
    return tester.refused_runtime == fingerprint(tester.rocm)


def _verdict_after_pass(installation: Installation) -> TrialVerdict:
    """Return `fixed` only if the same test failed on the stock driver."""
    before = installation.baseline
    if before and before.result == "passed":
        return "harmless"
    if installation.series == (QUEUE_SIZES,) and not _tests_queue_patch(installation):
        return "passed"
    if before and before.tester and before.tester.python == installation.tester.python:
        return "fixed"
    return "passed"


def _with_variables(installation: Installation, variables: Mapping[str, str]) -> Installation:
    """Add variables to the test. The stock driver ran without them, so its result is dropped."""
    if not variables:
        return installation
    tester = replace(installation.tester, variables={**installation.tester.variables, **variables})
    return replace(installation, tester=tester, baseline=None)


def verify(
    python: str | None = None,
    progress: Progress = silent,
    variables: Mapping[str, str] | None = None,
    rocm: str = "",
) -> Verification:
    """Run the checks and the Conv2d test, and then keep the patch or roll it back.

    This needs root. After a pass, `variables` become part of the recorded test.
    """
    with journal.locked():
        finish_interrupted(progress)
        now = verifiable()
        installation = _with_variables(_load_installation(python, rocm), variables or {})
        done = _checks_without_gpu_work(now, installation)
        if all(check.ok for check in done):
            tested = _conv2d(now.kernel, installation, progress)
            # Check again, because the test may have caused an error in the kernel's log.
            done = (*_checks_without_gpu_work(now, installation), tested)
        if failed := [check.text for check in done if not check.ok]:
            undo(" ".join(["Verification failed.", *failed]), progress)
            return Verification("failed", done, installation.tester, installation.baseline)
        checks.record(now.kernel, done)
        if variables:
            INSTALLATION.save(paths.SETUP, _with_variables(_load_installation(None), variables))
        storage.write_synced(permits.file(now.kernel, "kept"), f"{boot_id(Tree())}\n")
        tools.remove(permits.file(now.kernel, "testing"))
        return Verification(
            _verdict_after_pass(installation),
            done,
            installation.tester,
            installation.baseline,
            tests_queue_patch=_tests_queue_patch(installation),
        )
