"""Keep a mark on disk while the card works, so that a freeze leaves a trace."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import Refused
from rdna1fix.probes.logs.past_tests import MARK, StartedCase, read_marks
from rdna1fix.probes.system.install_records import boot_id
from rdna1fix.probes.system.process_stat import read_stat
from rdna1fix.probes.tree import Tree
from rdna1fix.smoke.plan import SmokePlan

REBOOT_HINT = "Reboot before you use the card again."
_SECONDS_TO_DIE = 2.0
_BUSY = "Another smoke test, `check` or `fix` is using the card."


def process_name(pid: int) -> str:
    """Return a process's id and start time as one name, or "" if it has ended."""
    stat = read_stat(Tree(), pid)
    if stat and stat.is_alive:
        return f"{pid}:{stat.start}"
    return ""


def _alive(mark: StartedCase) -> bool:
    pid = mark.worker.partition(":")[0]
    return pid.isdecimal() and process_name(int(pid)) == mark.worker


class Marks:
    """Writes and removes the marks of one test. A mark names the case that is running."""

    def __init__(self, plan: SmokePlan) -> None:
        self._plan = plan
        self._boot = boot_id(Tree())
        self._path = plan.marks / f"{plan.combination}-{self._boot}.json"

    def begin(self, case: str, worker: str = "") -> None:
        """Say on disk that this case is about to run."""
        plan = self._plan
        now = time.strftime("%Y-%m-%d %H:%M:%S")
        setup = plan.setup
        mark = StartedCase(
            plan.combination,
            self._boot,
            case,
            now,
            setup.name,
            setup.python,
            plan.variables,
            worker,
            rocm=setup.rocm,
        )
        MARK.save(self._path, mark)

    def survived(self, case: str) -> None:
        """Forget the freezes of this combination in a case that has now ended."""
        if self._plan.freeze:
            for path, mark in read_marks(Tree(), self._plan.marks).items():
                same = (mark.combination, mark.case) == (self._plan.combination, case)
                if same and mark.boot_id != self._boot:
                    storage.remove_synced(Path(path))

    def sweep(self) -> StartedCase | None:
        """Remove this boot's marks, but keep and return one whose worker will not die."""
        stuck = None
        for path, mark in read_marks(Tree(), self._plan.marks).items():
            if mark.boot_id == self._boot:
                deadline = time.monotonic() + _SECONDS_TO_DIE
                while _alive(mark) and time.monotonic() < deadline:
                    time.sleep(0.05)
                if _alive(mark):
                    stuck = mark
                else:
                    storage.remove_synced(Path(path))
        return stuck


@contextlib.contextmanager
def exclusive(folder: Path, busy: str = _BUSY) -> Iterator[None]:
    """Lock a folder of marks, or refuse. Two tests at once would get each other's faults."""
    storage.make_dirs(folder)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(busy, "Wait for it to end.") from None
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def marking(plan: SmokePlan) -> Iterator[Marks]:
    """Lock the card for one test, and yield its marks.

    However the test ends, only the mark of a stuck worker is left.
    """
    with exclusive(plan.marks):
        debug.work_begins(f"testing {plan.setup.python} with {plan.variables}")
        marks = Marks(plan)
        stuck = marks.sweep()
        if stuck and plan.options.device != "cpu":
            raise Refused(
                f"An earlier test (process {stuck.worker.partition(':')[0]}) is still stuck in "
                f"the driver, in the case {stuck.case}.",
                REBOOT_HINT,
            )
        try:
            yield marks
        finally:
            marks.sweep()
