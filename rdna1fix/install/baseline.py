"""The Conv2d test on the stock driver, so that the patch gets no credit that it has not earned."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.errors import Refused
from rdna1fix.faults.endings import went_down
from rdna1fix.install import paths, tools
from rdna1fix.install.records import BASELINE_FORMAT, Baseline, Installation, Tester
from rdna1fix.install.tester import entry_of, run_test
from rdna1fix.probes.environment import relevant
from rdna1fix.probes.installed import boot_id, read_record
from rdna1fix.probes.past_tests import probe_freezes
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

_FROZE = "The machine went down during the Conv2d test."


def _same_test(one: Tester | None, other: Tester) -> bool:
    def key(tester: Tester) -> tuple[str, str, Mapping[str, str]]:
        return tester.rocm or tester.python, tester.need, relevant(tester.variables)

    return one is not None and key(one) == key(other)


def known_baseline(tester: Tester, previous: Installation | None) -> Baseline | None:
    """What this test did on the stock driver, by an earlier install or a freeze of `smoke`."""
    taken = read_record(Tree(), str(paths.BASELINE), BASELINE_FORMAT)
    for known in (taken, previous.baseline if previous else None):
        if known and _same_test(known.tester, tester):
            killed = (
                known.result == "froze"
                and known.boot_id
                and (known.boot_id == boot_id(Tree()) or went_down(known.boot_id) is False)
            )
            if not killed:
                return known
    for freeze in probe_freezes(Tree(), {"HOME": entry_of(tester.user).pw_dir}):
        mark = freeze.mark
        marked = replace(tester, python=mark.python, variables=mark.variables, rocm=mark.rocm)
        if _same_test(marked, tester):
            return Baseline("froze", _FROZE, tester)
    return None


def take_baseline(tester: Tester, progress: Progress) -> Baseline:
    """Run the test, inside a plan. After a freeze, the next install does not repeat it."""
    BASELINE_FORMAT.save(paths.BASELINE, Baseline("froze", _FROZE, tester, boot_id(Tree())))
    try:
        outcome = run_test(tester, progress)
    except Refused as error:
        hint = f"{error.hint}\nVerification would end the same way, so nothing was installed."
        raise Refused(error.message, hint) from error
    finally:
        tools.remove(paths.BASELINE)
    return Baseline("passed" if outcome.ok else "failed", outcome.text, tester)
