"""Run the Conv2d test on the stock driver, to learn whether the patch makes a difference."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.errors import Refused
from rdna1fix.faults.endings import went_down
from rdna1fix.install import paths, tools
from rdna1fix.install.records import BASELINE_FORMAT, Baseline, Installation, Tester
from rdna1fix.install.tester import entry_of, run_test
from rdna1fix.probes.logs.past_tests import probe_freezes
from rdna1fix.probes.settings.variables import relevant
from rdna1fix.probes.system.install_records import boot_id, read_record
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

_FROZE = "The machine went down during the Conv2d test."


def _same_test(one: Tester | None, other: Tester) -> bool:
    def key(tester: Tester) -> tuple[str, str, Mapping[str, str]]:
        return tester.rocm or tester.python, tester.need, relevant(tester.variables)

    return one is not None and key(one) == key(other)


def _was_only_killed(baseline: Baseline) -> bool:
    """Return whether a test that is stored as `froze` ended without the machine going down."""
    if baseline.result != "froze" or not baseline.boot_id:
        return False
    return baseline.boot_id == boot_id(Tree()) or went_down(baseline.boot_id) is False


def known_baseline(tester: Tester, previous: Installation | None) -> Baseline | None:
    """Return the known result of this test on the stock driver, or None.

    It comes from an earlier install, or from a freeze during `smoke`.
    """
    taken = read_record(Tree(), str(paths.BASELINE), BASELINE_FORMAT)
    for known in (taken, previous.baseline if previous else None):
        if known and _same_test(known.tester, tester) and not _was_only_killed(known):
            return known
    for freeze in probe_freezes(Tree(), {"HOME": entry_of(tester.user).pw_dir}):
        mark = freeze.mark
        marked = replace(tester, python=mark.python, variables=mark.variables, rocm=mark.rocm)
        if _same_test(marked, tester):
            return Baseline("froze", _FROZE, tester)
    return None


def take_baseline(tester: Tester, progress: Progress) -> Baseline:
    """Run the test on the stock driver. Call this inside the plan's `with` block.

    The result is first stored as `froze`. So after a freeze, the next install does not run it
    again.
    """
    BASELINE_FORMAT.save(paths.BASELINE, Baseline("froze", _FROZE, tester, boot_id(Tree())))
    try:
        check = run_test(tester, progress)
    except Refused as error:
        hint = f"{error.hint}\nVerification would end the same way, so nothing was installed."
        raise Refused(error.message, hint) from error
    finally:
        tools.remove(paths.BASELINE)
    return Baseline("passed" if check.ok else "failed", check.text, tester)
