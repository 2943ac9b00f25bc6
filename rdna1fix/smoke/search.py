"""Try each candidate of MIOpen settings without an override, and find the fastest that is right."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.checks import Check, Remedy
from rdna1fix.diagnosis.audit import has_code
from rdna1fix.diagnosis.routes import MIOPEN
from rdna1fix.errors import BadInput, Refused
from rdna1fix.faults.catalogue import NO_CODE, lines_showing
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import steers_miopen
from rdna1fix.profiles.current import without_overrides
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import MIOPEN_CACHE, MIOPEN_DB, Setup
from rdna1fix.profiles.store import all_profiles, profile_path
from rdna1fix.progress import Progress, User
from rdna1fix.smoke import rocm_advice
from rdna1fix.smoke.marks import REBOOT_HINT, exclusive
from rdna1fix.smoke.miopen_settings import MIOPEN_SETTINGS, MiopenSettings
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import DiagnosedPlan, accepts_risk, plan_for, prepare
from rdna1fix.smoke.refusals import DIAGNOSE, GET_TORCH, lacks_libraries
from rdna1fix.smoke.results import MIOPEN_CASES, Report
from rdna1fix.smoke.supervisor import HOOK_IGNORED
from rdna1fix.smoke.workers import missing_libraries
from rdna1fix.smoke.workflow import run_and_explain, save_profile

_WHAT_CAN = Remedy(
    "A PyTorch that is built for the card can help. For language models, Vulkan can help too. "
    "This command installs such a PyTorch:",
    ("rdna1fix fix",),
)


@frozen
class SettingsTest:
    """The test of one candidate. It has no `report` until it has run."""

    miopen: MiopenSettings
    plan: DiagnosedPlan
    report: Report | None = None
    recalled: bool = False
    """The report is from an earlier search, which was cut short."""

    @property
    def barred(self) -> bool:
        """Return whether it is left out because it froze the machine before."""
        return self.plan.freeze is not None and not self.plan.options.retry

    @property
    def passed(self) -> bool:
        """Return whether it has run and passed."""
        return self.report is not None and self.report.passed


@frozen
class Search:
    """The tests of all candidates. `obstacle` says why the search cannot succeed or continue."""

    tests: tuple[SettingsTest, ...]
    obstacle: Check | None = None

    @property
    def passing(self) -> list[tuple[SettingsTest, Report]]:
        """Return the tests that passed with their reports, the fastest first."""
        passed = [(one, one.report) for one in self.tests if one.report and one.passed]
        return sorted(passed, key=lambda pair: pair[1].miopen_ms)

    @property
    def best(self) -> SettingsTest | None:
        """Return the fastest test that passed, or None."""
        return next((test for test, _ in self.passing), None)


@frozen
class _Unfinished:
    reports: Mapping[str, Report] = field(default_factory=dict)


_UNFINISHED = storage.Format("search", 1, _Unfinished, "Delete it.")


def _folder(env: Mapping[str, str]) -> Path:
    return storage.state_dir(env) / "search"


def _notes(env: Mapping[str, str]) -> Path:
    return _folder(env) / "unfinished.json"


def _key(plan: DiagnosedPlan) -> str:
    return f"{plan.combination}-{plan.options.need}"


def _recall(env: Mapping[str, str]) -> Mapping[str, Report]:
    try:
        return _UNFINISHED.load(_notes(env)).reports
    except BadInput:  # if it is absent or damaged, those settings are only tried again
        debug.swallowed()
        return {}


def forget_search(env: Mapping[str, str]) -> None:
    """Delete the results that an unfinished search has kept."""
    storage.remove_synced(_notes(env))


def _setup(
    base: Setup, miopen: MiopenSettings, version: str | None, env: Mapping[str, str]
) -> Setup:
    caches = storage.cache_dir(env) / "miopen" / miopen.name
    variables = {**base.variables, **miopen.understood_by(version)}
    variables |= {MIOPEN_DB: str(caches / "db"), MIOPEN_CACHE: str(caches / "kernels")}
    unset = tuple(name for name in base.unset if name not in variables)
    return Setup(base.python, variables, unset, miopen.name, miopen.enabled, base.rocm)


def _obstacle(name: str, text: str, remedy: Remedy = _WHAT_CAN) -> Check:
    """Return an obstacle, which says why the search cannot succeed or continue."""
    return Check(name, False, text, (remedy,))


def _no_code(cause: str) -> Check:
    return _obstacle("no-code", f"{cause}, so no MIOpen setting can help.")


def plan_search(base: Setup, env: Mapping[str, str], options: SmokeOptions) -> Search:
    """Return the search with the tests that it would run. This uses no GPU and writes nothing."""
    options = replace(options, verdict_only=True)
    base = replace(without_overrides(base, env), rocm=base.rocm)
    base = replace(base, unset=(*base.unset, *sorted(filter(steers_miopen, env))))
    first = prepare(base, env, options, pin=options.device is None)
    stack = first.diagnosis.situation.machine.stack
    gfx = first.card.gfx if first.card else None
    version = stack.miopen_version or stack.built_with
    known = {} if options.retry else _recall(env)
    tests = []
    for miopen in MIOPEN_SETTINGS:
        if not miopen.is_worth_trying(version) or (base.rocm and not miopen.enabled):
            continue
        plan = plan_for(_setup(first.setup, miopen, version, env), env, options, first.diagnosis)
        report = None if plan.freeze else known.get(_key(plan))
        tests.append(SettingsTest(miopen, plan, report, recalled=report is not None))
    obstacle = None
    if gfx and stack.built_with and has_code(stack, gfx) is False:
        obstacle = _no_code(f"This PyTorch has no code for {gfx}")
    if base.rocm and (missing := missing_libraries(base.rocm)):
        refusal = lacks_libraries(base.rocm, missing)
        obstacle = _obstacle("cannot-run", refusal.message, Remedy(refusal.hint))
    return Search(tuple(tests), obstacle or _froze_outside_miopen(tests))


def predict_obstacle(search: Search) -> Search:
    """Add, for a dry run, the obstacle that the first worker would meet, as far as files show."""
    plan = search.tests[0].plan
    if search.obstacle or plan.options.device is not None:
        return search
    if plan.card is None:
        obstacle = _obstacle("cannot-run", "There is no RDNA1 card here.", DIAGNOSE)
    elif plan.card.hip_index is None:
        obstacle = _obstacle("cannot-run", f"ROCm cannot reach the {plan.card.label}.", DIAGNOSE)
    elif not (plan.setup.rocm or plan.diagnosis.situation.machine.stack.built_with):
        obstacle = _obstacle("cannot-run", f"{plan.setup.python} has no ROCm PyTorch.", GET_TORCH)
    else:
        return search
    return replace(search, obstacle=obstacle)


def _froze_outside_miopen(tests: list[SettingsTest]) -> Check | None:
    """Return an obstacle if the machine froze twice in cases that MIOpen has no part in.

    Every other candidate would freeze it in the same place.
    """
    cases = (test.plan.freeze.mark.case for test in tests if test.barred and test.plan.freeze)
    outside = [case for case in cases if case not in MIOPEN_CASES]
    if len(outside) < 2:  # one might be chance, or a power cut
        return None
    return _obstacle(
        "not-miopen",
        f"The machine went down twice outside MIOpen, in {' and '.join(dict.fromkeys(outside))}, "
        "so no MIOpen setting can help. To try anyway, add --retry.",
        DIAGNOSE if tests[0].plan.setup.rocm else _WHAT_CAN,
    )


def _card_lost(reason: str) -> Check:
    hint = Remedy(f"{REBOOT_HINT} Then run this again. It will continue from this step.")
    return _obstacle("card-lost", f"The search stopped, because {reason}.", hint)


def _obstacle_shown_by(report: Report, earlier: Iterable[Report]) -> Check | None:
    """Return why no later test can pass, if this report shows that.

    The first cases of a test show whether the card still answers.
    """
    failure = report.failure
    if report.card_lost:
        return _card_lost(report.card_lost)
    if failure and report.rocm and rocm_advice.is_incurable_batchnorm(failure):
        inference = rocm_advice.fallback_command(report.rocm, "inference")
        remedy = Remedy("If your program does not train:", (inference,))
        return _obstacle("batchnorm", rocm_advice.BATCHNORM_HAS_NO_CURE, remedy)
    if failure is None or failure.uses_miopen or failure.detail == HOOK_IGNORED:
        return None
    earlier_cases = [case for one in earlier for case in one.cases]
    if any(case.name == failure.name and case.status == "pass" for case in earlier_cases):
        return _card_lost(f"the card now {failure.outcome}, which it did right before")
    if report.findings:
        finding = report.findings[0]
        hint = Remedy(finding.advice, finding.commands)
        return _obstacle(finding.id, f"{finding.summary} No MIOpen setting can help.", hint)
    if report.rocm:
        message = f"The first layer that fails is {failure.layer}, so no MIOpen setting can help."
        return _obstacle("not-miopen", message, rocm_advice.next_step(report))
    if lines_showing((failure.detail, *failure.last_words), *NO_CODE):
        return _no_code(f"This PyTorch has no code for the card (it {failure.outcome})")
    message = f"PyTorch {failure.outcome}. That does not use MIOpen, so no MIOpen setting can help."
    return _obstacle("not-miopen", message)


def _try(plan: DiagnosedPlan, progress: Progress) -> Report:
    for name in (MIOPEN_DB, MIOPEN_CACHE):
        folder = Path(plan.setup.variables[name])
        shutil.rmtree(folder, ignore_errors=True)
        storage.make_dirs(folder)

    return run_and_explain(plan, lambda what, *done: progress(f"{what}: {plan.setup.name}", *done))


def run_search(search: Search, progress: Progress) -> Search:
    """Run the tests that have no report yet. It saves no profile."""
    if search.obstacle:
        return search
    tests, env = list(search.tests), search.tests[0].plan.env
    reports = {_key(one.plan): one.report for one in tests if one.report}
    obstacle = None
    with exclusive(_folder(env)):
        for number, test in enumerate(tests):
            if test.report or test.barred or obstacle:
                continue
            report = _try(test.plan, progress)
            tests[number] = replace(test, report=report)
            obstacle = _obstacle_shown_by(report, reports.values())
            if report.failure is None or report.failure.uses_miopen:  # the settings caused it
                reports[_key(test.plan)] = report
                _UNFINISHED.save(_notes(env), _Unfinished(reports))
        if obstacle is None or obstacle.id != "card-lost":
            forget_search(env)
    return Search(tuple(tests), obstacle)


def _may_replace_the_default(plan: DiagnosedPlan, user: User) -> bool:
    """Return whether the search may replace the default profile.

    A profile for ROCm's libraries must not replace one for PyTorch without a question.
    """
    saved = all_profiles(plan.env).get(profile_path(plan.env))
    if not plan.setup.rocm or saved is None or saved.setup.rocm:
        return True
    if saved.link:
        raise Refused(
            "Your default profile is for PyTorch and has a link. This search would replace it.",
            "To remove that fix first:\n    rdna1fix rollback",
        )
    return user.ask("Your default profile is for PyTorch. May this search replace it?")


def find_profile(search: Search, user: User) -> tuple[Search, Profile | None]:
    """Ask for consent, run the search, and save the best settings as the default profile."""
    if not _may_replace_the_default(search.tests[0].plan, user):
        raise Refused("The search was not run.", "Your profile stays as it is.")
    if not accepts_risk(search.tests[0].plan, user):
        raise Refused("The search was not run.", "`rdna1fix diagnose` shows the other routes.")
    with user.progress() as update:
        search = run_search(search, update)
    best = search.best
    if best is None or best.report is None:
        return search, None
    return search, save_profile(best.plan, best.report, MIOPEN)
