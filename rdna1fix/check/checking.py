"""Run a program once with its operators watched, and report whether it ends, dies or hangs."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.check.calls import CallLog
from rdna1fix.check.result import CheckResult, result_of
from rdna1fix.check.supervisor import CallFollower
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.errors import Refused
from rdna1fix.faults.kernel_log import gpu_messages_since, kernel_clock
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import CHECK, DETOURS
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.commands import command_under
from rdna1fix.profiles.cut_off import needs_pythonpath
from rdna1fix.profiles.program import SECONDS_TO_SAVE, SOURCE, Program, run_program
from rdna1fix.profiles.saved import Profile
from rdna1fix.progress import WatchingUser
from rdna1fix.smoke.marks import marking, process_name
from rdna1fix.smoke.preparation import DiagnosedPlan, plan_for_other_work
from rdna1fix.smoke.supervisor import why_card_is_lost

OLDEST_TORCH = "2.1"


@frozen
class ProgramUnderTest:
    """A program and the profile that it runs under.

    `kind` is the device type of the card's tensors: "cuda", or "cpu" in a self-test.
    """

    program: Program
    profile: Profile
    plan: DiagnosedPlan
    kind: str = "cuda"

    @property
    def torch(self) -> str:
        """Return the version of the program's PyTorch, or "" if it has none."""
        found = self.plan.diagnosis.situation.machine.stack.torch
        return found.version if found else ""

    @property
    def is_too_old(self) -> bool:
        """Return whether the program's PyTorch is too old to be watched."""
        found = self.plan.diagnosis.situation.machine.stack.torch
        return bool(found and older_than(found.release, OLDEST_TORCH))


def _after_the_freeze(folder: Path) -> CheckResult:
    """Return the result of an earlier run during which the machine froze."""
    log = CallLog(folder)
    log.read()
    for key in log.first_calls:
        log.judge(key, "hang", "the machine went down in it")
    return result_of(log, None)


def _environment(tested: ProgramUnderTest, folder: Path) -> Mapping[str, str]:
    """Write the hook, and return the variables that make it watch the program."""
    plan, device = tested.plan, tested.plan.options.device
    settings = dict(
        folder=str(folder),
        device=tested.kind,
        start=tested.program.cwd,
        gpu=None if device == "cpu" else device,
        rdna1=device is None and plan.card is not None,
    )
    setup = tested.profile.setup
    setup = replace(setup, variables={**setup.variables, CHECK: json.dumps(settings)})
    setup.write_hook(plan.env)
    return changes(replace(tested.profile, setup=setup), plan.env).apply(plan.env)


def check_once(
    tested: ProgramUnderTest, user: WatchingUser, until_bad: bool = False
) -> CheckResult:
    """Run the program once, and compare its operators with the CPU.

    With `until_bad`, the program is stopped when an operator is bad and no new calls come.
    """
    program, setup = tested.program, tested.profile.setup
    if tested.is_too_old:
        raise Refused(
            f"`check` needs PyTorch {OLDEST_TORCH} or later; {setup.python} has {tested.torch}.",
            "`rdna1fix smoke` can test this version. `rdna1fix fix` installs a newer one.",
        )
    work = runner.pasteable([program.cwd, *program.argv, setup.variables.get(DETOURS, "")])
    plan = plan_for_other_work(tested.plan, work)
    folder = storage.state_dir(plan.env) / "check/running" / plan.combination
    if plan.freeze and not plan.options.retry:
        return _after_the_freeze(folder)
    env = _environment(tested, folder)
    argv = command_under(setup.python, program.argv, env, program.cwd)
    since = kernel_clock() if tested.kind == "cuda" else None
    follower = CallFollower(CallLog(folder), plan.options.timeout, until_bad)
    seconds_to_save = max(plan.options.timeout, SECONDS_TO_SAVE)
    program = replace(
        program,
        argv=tuple(argv),
        seconds_to_save=seconds_to_save,
        needs_pythonpath=needs_pythonpath(setup.python, argv, env),
    )
    with marking(plan) as marks:
        shutil.rmtree(folder, ignore_errors=True)
        storage.make_dirs(folder)
        try:
            marks.begin(SOURCE)
            run = run_program(program, env, user, follower)
            result = result_of(follower.log, run, follower.explain_endings(run))
            marks.survived(SOURCE)
            if run.code is None:
                marks.begin(SOURCE, process_name(follower.first_pid))
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    if run.code is None:
        return replace(result, card_lost="your program is stuck in the driver")
    if since is None or not any(call.status in ("crash", "hang") for call in result.calls):
        return result
    return replace(
        result, kernel_messages=gpu_messages_since(since), card_lost=why_card_is_lost(plan)
    )
