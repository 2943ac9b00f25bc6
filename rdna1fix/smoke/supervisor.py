"""Run the cases one by one, and report whether the worker replies, dies or hangs."""

import contextlib
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rdna1fix import codec, debug, ownership, runner
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.faults import kernel_log
from rdna1fix.faults.catalogue import lines_showing
from rdna1fix.faults.kernel_log import gpu_messages_since, kernel_clock
from rdna1fix.progress import Progress, silent
from rdna1fix.smoke import refusals, workers, workloads
from rdna1fix.smoke.marks import Marks, marking, process_name
from rdna1fix.smoke.plan import SmokePlan
from rdna1fix.smoke.refusals import HINTS
from rdna1fix.smoke.results import CaseResult, Device, Report
from rdna1fix.smoke.worker_process import Reply, WorkerProcess

HOOK_IGNORED = "MIOpen stayed on, because this Python ignores PYTHONPATH"

#: Importing PyTorch gets at least this long, however short the time-out for a case.
_SECONDS_TO_IMPORT = 30.0
_SECONDS_TO_RESET = 60.0
_MOST_RESTARTS = 3
_DISK_FULL = re.compile("No space left on device|disk is full|Disk quota exceeded")


def all_cases(need: str, worker: workers.Worker = workers.PYTORCH) -> list[CaseResult]:
    """Return every case, not yet run. The needed ones come first, so no other can spoil them."""
    cases = (
        replace(case, needed=case.needed and workloads.is_needed(case.capability, need))
        for case in worker.cases
    )
    return sorted(cases, key=lambda case: not case.needed)


class _Run:
    """One run of the test. It has at most one worker at a time."""

    def __init__(self, plan: SmokePlan, script: Path, marks: Marks) -> None:
        self._plan = plan
        self._script = script
        self._marks = marks
        self._worker = workers.worker_for(plan.setup)
        self._timeout = plan.options.timeout
        self._process: WorkerProcess | None = None
        self._restarts = 0
        self._ended: dict[str, str] = {}  # why each capability is tested no further
        self._culprit = workloads.STARTUP
        self._since = None if plan.options.device == "cpu" else kernel_clock()
        self.device: Device | None = None
        self.card_lost = ""

    def why_not(self, case: CaseResult) -> str:
        """Return why a case will not be run, or "" if it will."""
        if self._plan.options.verdict_only and not case.needed:
            return "not needed"
        return self._ended.get(case.capability, "")

    def attempt(self, case: CaseResult) -> CaseResult:
        """Run a case, unless an earlier failure rules it out."""
        if case.name != workloads.STARTUP and not self._process and not self.why_not(case):
            self._recover()
        if reason := self.why_not(case):
            return replace(case, detail=reason)
        reply = self._start(case.name) if case.name == workloads.STARTUP else self._ask(case.name)
        result = codec.from_json(CaseResult, codec.to_json(case) | reply)
        if result.failed and (cause := self._outside_cause(result)):
            if case.needed:
                raise NoVerdict(
                    f"The test stopped in {case.name}, because {cause}.", refusals.NO_VERDICT
                )
            self.close(gently=False)
            self._end(f"not run, because {cause}")
            return replace(case, detail=self._ended[case.capability])
        if result.failed:
            result = self._after_failure(result, bool(reply.get("lost")))
        self._marks.survived(case.name)
        return result

    def _outside_cause(self, result: CaseResult) -> str | None:
        """Return the cause of a failure if the card has no part in it, or None.

        No fault of a GPU ends a process by SIGKILL.
        """
        process = self._process
        said = (result.detail, *self._last_words())
        if process and process.exit_code == -signal.SIGKILL:
            return "its worker was killed, most likely because memory ran out [out-of-memory]"
        if result.status in ("wrong", "hang") or lines_showing(said, "queue-size-mismatch"):
            return None
        if lines_showing(said, "out-of-memory"):
            return "memory ran out [out-of-memory]"
        if any(map(_DISK_FULL.search, said)):
            return "the disk is full"
        return None

    def _last_words(self) -> tuple[str, ...]:
        return self._process.last_words if self._process else ()

    def see_that_it_answers(self) -> None:
        """Check that the card still answers, if the last case has ended the worker."""
        if self._process is None and not self.card_lost:
            self._probe()

    def close(self, gently: bool) -> None:
        """End the worker. With `gently`, first let it exit by itself."""
        process, self._process = self._process, None
        if process:
            try:
                if gently:
                    process.dismiss()
            finally:
                if not process.kill():
                    self._lose_card(f"the worker (process {process.pid}) is stuck in the driver")

    def _start(self, mark: str) -> Reply:
        """Start a worker, and return its reply once it has opened the device."""
        plan = self._plan
        self._marks.begin(mark)
        env = workers.environment(plan)
        account = plan.options.account
        argv = [plan.setup.python, str(self._script), *workers.arguments(plan)]
        if account is None:
            env = ownership.for_child(env)
        process = WorkerProcess(argv, env, account)
        self._process = process
        self._marks.begin(mark, process_name(process.pid))
        for stage in ("python", "torch"):
            reply = self._await(process, max(self._timeout, _SECONDS_TO_IMPORT))
            if reply.get("stage") != stage:
                if stage == "python" and process.exit_code is not None and process.exit_code >= 0:
                    raise refusals.not_a_python(plan.setup.python, process.last_words)
                break
        else:
            reply = self._await(process, self._timeout)
        if "refusal" in reply and self.device is None:
            error = NoVerdict if reply["refusal"] == "no-memory" else Refused
            raise error(
                f"Cannot test with {plan.setup.rocm or plan.setup.python}: {reply['detail']}.",
                str(HINTS[reply["refusal"]]),
            )
        if "device" in reply:
            self.device = codec.from_json(Device, reply["device"])
            if self.device.miopen and not plan.setup.miopen:
                return {"status": "error", "detail": HOOK_IGNORED}
        return reply

    def _ask(self, name: str, mark: str = "") -> Reply:
        assert self._process is not None
        self._marks.begin(mark or name, process_name(self._process.pid))
        self._process.order(name)
        return self._await(self._process, self._timeout)

    def _await(self, process: WorkerProcess, seconds: float) -> Reply:
        if (reply := process.reply(seconds)) is not None:
            return reply
        if process.exit_code is None:
            return {"status": "hang", "detail": f"no answer in {seconds:g} seconds", "lost": True}
        ending = runner.ending(process.exit_code)
        return {"status": "crash", "detail": f"the worker {ending}", "lost": True}

    def _after_failure(self, result: CaseResult, lost: bool) -> CaseResult:
        """Wait out any reset, decide which cases may still run, and add the evidence."""
        words = self._last_words()
        if result.status in ("wrong", "hang"):  # HIP's own log has such lines in healthy runs too
            words = tuple(line for line in words if not line.startswith(":1:"))
        self._culprit = result.name
        if lost or lines_showing(self._kernel_messages(), "gpu-reset"):
            self.close(gently=False)
        if messages := self._kernel_messages():
            self.wait_out_reset()
            messages = self._kernel_messages()
            self._since = kernel_clock()  # so that the next failure is not blamed for them
        reason = f"not run after the {result.status} in {result.name}"
        if self._plan.options.verdict_only or result.name in self._worker.first_steps:
            self._end(f"not run after {result.name} failed")
        elif result.status == "hang" and result.capability == "inference":
            self._end(reason)  # all else builds on inference, and would hang too
        elif result.status == "hang":
            self._end(reason, result.capability)
        words = tuple(map(without_secrets, words))
        detail = without_secrets(result.detail)
        return replace(result, detail=detail, last_words=words, kernel_messages=messages)

    def _kernel_messages(self) -> tuple[str, ...]:
        if self._since is None:
            return ()
        return gpu_messages_since(self._since)

    def wait_out_reset(self) -> None:
        """Wait until any reset of the card has ended. If it fails, the card gets no more work."""
        deadline = time.monotonic() + _SECONDS_TO_RESET
        while last := lines_showing(kernel_log.messages(), "gpu-reset")[-1:]:
            if "succeeded" in last[0]:
                return
            if "begin" not in last[0] or time.monotonic() > deadline:
                self._lose_card("the kernel's reset of the card did not succeed")
                return
            time.sleep(1)

    def _recover(self) -> None:
        """Start a fresh worker, and go on only if the card does the simplest work right."""
        self._restarts += 1
        if self._restarts >= _MOST_RESTARTS or self._culprit == self._worker.probe:
            self._end(f"not run after the worker was lost in {self._culprit}")
        else:
            self._probe()

    def _probe(self) -> None:
        started = self._start(self._culprit).get("status") == "pass"
        if not started or self._ask(self._worker.probe, self._culprit)["status"] != "pass":
            self.close(gently=False)
            self._lose_card(f"the card does not answer since {self._culprit}")

    def _lose_card(self, reason: str) -> None:
        self.card_lost = self.card_lost or reason
        self._end(f"not run, because {reason}")

    def _end(self, reason: str, capability: str | None = None) -> None:
        """Run no more cases of one capability, or of any."""
        names = [capability] if capability else workloads.NEEDS
        for name in names:
            self._ended.setdefault(name, reason)


@contextlib.contextmanager
def _readable_worker(worker: workers.Worker, account: runner.Account | None) -> Iterator[Path]:
    """Yield the worker's script in a place that the account can read.

    Another account may not be allowed into the folder where we are installed.
    """
    if account is None:
        yield worker.files[0]
        return
    with tempfile.TemporaryDirectory(prefix="rdna1fix-", dir="/tmp") as folder:
        for file in worker.files:
            Path(shutil.copyfile(file, Path(folder, file.name))).chmod(0o644)
        os.chmod(folder, 0o755)
        yield Path(folder, worker.files[0].name)


def why_card_is_lost(plan: SmokePlan) -> str:
    """Test the card after other work has crashed or hung.

    Return why it must get no more work, or "" if it does the simplest work right.
    """
    with marking(plan) as marks:
        run = _Run(plan, workers.worker_for(plan.setup).files[0], marks)
        try:
            run.wait_out_reset()
            run.see_that_it_answers()
        except Refused:  # the worker finds no card of ours to ask
            debug.swallowed()
        finally:
            run.close(gently=False)
    return run.card_lost


def run_smoke(plan: SmokePlan, progress: Progress = silent) -> Report:
    """Run the cases of a plan, and return the report."""
    options = plan.options
    if plan.freeze and not options.retry:
        raise refusals.froze_before(plan.freeze)
    if options.account is None:
        plan.setup.write_hook(plan.env)
    worker = workers.worker_for(plan.setup)
    cases, results = all_cases(options.need, worker), []
    with marking(plan) as marks, _readable_worker(worker, options.account) as script:
        run = _Run(plan, script, marks)
        try:
            for number, case in enumerate(cases):
                if not run.why_not(case):
                    progress(f"Testing {case.name}", number, len(cases))
                results.append(run.attempt(case))
            failures = [one for one in results if one.failed]
            if failures and not any(one.needed for one in failures):
                run.see_that_it_answers()
            run.close(gently=True)
        finally:
            run.close(gently=False)
    return Report(
        need=options.need,
        cases=tuple(results),
        python=plan.setup.python,
        device=run.device,
        self_test=options.device == "cpu",
        card_lost=run.card_lost,
        rocm=plan.setup.rocm,
    )
