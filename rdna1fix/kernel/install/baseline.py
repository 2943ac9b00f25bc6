"""The Conv2d test on the stock driver, so that the patch gets no credit that it has not earned."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.errors import Refused
from rdna1fix.kernel.install import layout, tools, trial
from rdna1fix.kernel.install.records import BASELINE_FORMAT, Baseline, Setup, Tester
from rdna1fix.kernel.install.tester import entry_of, run_test
from rdna1fix.probes.environment import relevant
from rdna1fix.probes.freezes import probe_freezes
from rdna1fix.probes.tree import Tree
from rdna1fix.probes.trial import read_record
from rdna1fix.progress import Progress

_FROZE = "The machine went down during the Conv2d test."


def _same_test(one: Tester | None, other: Tester) -> bool:
    def key(tester: Tester) -> tuple[str, str, Mapping[str, str]]:
        return tester.python, tester.need, relevant(tester.variables)

    return one is not None and key(one) == key(other)


def known_baseline(tester: Tester, previous: Setup | None) -> Baseline | None:
    """What this test did on the stock driver, by an earlier install or a freeze of `smoke`."""
    taken = read_record(Tree(), str(layout.BASELINE), BASELINE_FORMAT)
    for known in (taken, previous.baseline if previous else None):
        if known and _same_test(known.tester, tester):
            killed = known.result == "froze" and known.boot_id == trial.boot_id()
            if not killed:
                return known
    for freeze in probe_freezes(Tree(), {"HOME": entry_of(tester.user).pw_dir}):
        marked = replace(tester, python=freeze.mark.python, variables=freeze.mark.variables)
        if _same_test(marked, tester):
            return Baseline("froze", _FROZE, tester)
    return None


def take_baseline(tester: Tester, progress: Progress) -> Baseline:
    """Run the test, inside a plan. After a freeze, the next install does not repeat it."""
    BASELINE_FORMAT.save(layout.BASELINE, Baseline("froze", _FROZE, tester, trial.boot_id()))
    try:
        outcome = run_test(tester, progress)
    except Refused as error:
        hint = f"{error.hint}\nVerification would end the same way, so nothing was installed."
        raise Refused(error.message, hint) from error
    finally:
        tools.remove(layout.BASELINE)
    return Baseline("passed" if outcome.passed else "failed", outcome.detail, tester)
