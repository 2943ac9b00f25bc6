"""Run `rdna1fix smoke`, and act on the result: name a known cause, or save what passed."""

import time
from collections.abc import Mapping
from dataclasses import replace

from rdna1fix import debug, storage
from rdna1fix.diagnosis import queues
from rdna1fix.errors import BadInput, Refused
from rdna1fix.faults.scan import scan
from rdna1fix.probes.logs.past_tests import REFUSED_QUEUE, RefusedQueue, record_path
from rdna1fix.probes.settings.variables import relevant
from rdna1fix.probes.software.stack import rocm_installations
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.current import as_it_is
from rdna1fix.profiles.making import make_profile, tested_on_now
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import load_profile, store
from rdna1fix.progress import Progress, User
from rdna1fix.smoke import refusals, rocm_advice
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import DiagnosedPlan, accepts_risk, ask_about_freezes, prepare
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.supervisor import run_smoke
from rdna1fix.smoke.workloads import is_needed


def run_and_explain(plan: DiagnosedPlan, progress: Progress) -> Report:
    """Run the test, and return its report with the known faults that it shows.

    A refused queue is also saved for `diagnose`. That record is removed once a kernel has run.
    """
    report = run_smoke(plan, progress)
    situation = plan.diagnosis.situation
    if not (plan.card and plan.card.is_rdna1):
        return report
    failures = (case for case in report.cases if case.failed)
    said = (line for c in failures for line in (c.detail, *c.last_words, *c.kernel_messages))
    heard = scan(["\n".join(said).encode(errors="replace")], rocm_advice.SOURCE)
    if report.rocm:  # nothing is kept: what `diagnose` recalls is about a Python's own runtime
        return replace(report, findings=rocm_advice.findings(situation.machine, report, heard))
    events = tuple(replace(one, line=0) for one in queues.shown(situation, heard))
    if events:
        tested = (
            situation.machine.stack.python or plan.setup.python,
            situation.machine.system.kernel,
        )
        REFUSED_QUEUE.save(record_path(plan.env), RefusedQueue(*tested, events))
        return replace(report, findings=(queues.finding_for(situation, events),))
    has_record = any(one.source == rocm_advice.SOURCE for one in situation.machine.log_events)
    if report.ran_a_kernel and has_record:
        storage.remove_synced(record_path(plan.env))
    return report


def profile_of(plan: DiagnosedPlan, report: Report, route: str) -> Profile:
    """Make a profile of a tested set-up, without saving it."""
    machine = plan.diagnosis.situation.machine
    return make_profile(plan.setup, machine, route, report.need, report.summary)


def save_profile(plan: DiagnosedPlan, report: Report, route: str) -> Profile:
    """Save a set-up that passed as the default profile."""
    if not report.passed or report.self_test:
        raise ValueError("only a set-up that passed on a GPU may be saved")
    profile = profile_of(plan, report, route)
    store(profile, plan.env)
    return profile


def renew(plan: DiagnosedPlan, report: Report) -> bool:
    """Update what the saved profile was tested on, if this test has proven it again.

    Return whether it was updated.
    """
    try:
        profile = load_profile(plan.env)
    except BadInput:  # `env` and `run` will say what is wrong with it
        debug.swallowed()
        return False
    if profile is None or not report.passed or plan.options.device is not None:
        return False
    saved, tested = profile.setup, plan.setup
    now = tested_on_now(plan.diagnosis.situation.machine, tested.rocm)
    same = (saved.python, saved.miopen, saved.rocm) == (tested.python, tested.miopen, tested.rocm)
    same = same and relevant(saved.variables) == plan.variables
    if not (same and is_needed(profile.need, report.need) and profile.ground != now):
        return False
    store(replace(profile, proven=time.strftime("%Y-%m-%d"), ground=now), plan.env)
    return True


def _run_or_offer_rocm(plan: DiagnosedPlan, progress: Progress) -> Report:
    """Run the test. If there is no ROCm PyTorch, the refusal offers the test without one."""
    try:
        return run_and_explain(plan, progress)
    except Refused as refusal:
        stack = plan.diagnosis.situation.machine.stack
        if plan.setup.rocm or stack.built_with or plan.options.device == "cpu":
            raise
        if installations := rocm_installations(Tree(), plan.env, stack):
            raise refusals.with_offer_of_rocm(refusal, installations) from refusal
        raise


def smoke_test(
    python: str, env: Mapping[str, str], options: SmokeOptions, user: User, rocm: str = ""
) -> Report:
    """Test the PyTorch of `python`, or with `rocm` the libraries in that folder."""
    if options.device != "cpu" and not options.retry:
        ask_about_freezes(env, user)
    plan = prepare(replace(as_it_is(python, env), rocm=rocm), env, options)
    for freeze in plan.diagnosis.situation.machine.freezes:
        if freeze != plan.freeze:
            mark = freeze.mark
            user.warn(f"The machine went down in {mark.case} of another set-up ({mark.started}).")
    barred = plan.freeze and not options.retry  # it will be refused, so don't ask
    if not (barred or accepts_risk(plan, user)):
        raise Refused("The test was not run.", "`rdna1fix fallback` tests without any override.")
    with user.progress() as update:
        report = _run_or_offer_rocm(plan, update)
    if renew(plan, report):
        user.note("The saved profile is proven again.")
    return report
