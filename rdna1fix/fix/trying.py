"""Try one step of `fix`: install its PyTorch, run the smoke test, and then the owner's program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rdna1fix.check.checking import ProgramUnderTest
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.routes import NATIVE
from rdna1fix.errors import Refused
from rdna1fix.fix import projects
from rdna1fix.fix.attempts import Attempt
from rdna1fix.fix.builds import make_build, record_of
from rdna1fix.fix.carry import carry
from rdna1fix.fix.edits import FileEdit
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.journal import apply_edit
from rdna1fix.fix.linking import Linker
from rdna1fix.fix.own_venvs import make_own_venv
from rdna1fix.fix.proof import RouteJudgement, judge_by_program
from rdna1fix.fix.steps import Step
from rdna1fix.probes.software.apps import Project
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import store
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import DiagnosedPlan, accepts_risk, prepare
from rdna1fix.smoke.results import CaseResult, Report
from rdna1fix.smoke.search import plan_search, run_search
from rdna1fix.smoke.workflow import profile_of, run_and_explain

REPAIR_THAT = "The lines above say why. Repair that, and run this again."
_DONE = {"rename": "Disabled for new shells.", "block": "Added.", "setting": "Changed."}
_ONLY_WITH_DETOURS = "your program's operators are right with detours, though the smoke test fails"


def _sentence(text: str) -> str:
    if text.startswith("fp"):  # fp16 and fp32 take no capital
        return f"{text}."
    return f"{text[:1].upper()}{text[1:]}."


def _describe(report: Report, summary: str) -> str:
    """Return the detail of an attempt: this summary, then what else the smoke test found."""
    sentences = [_sentence(text) for text in (summary, report.card_lost) if text]
    sentences += [f"{finding.summary} [{finding.id}]" for finding in report.findings]
    return " ".join(sentences)


def _queue_refused(report: Report) -> bool | None:
    """Return whether the kernel refused the runtime's queue, or None if the test did not tell."""
    if any(finding.id == queues.FINDING for finding in report.findings):
        return True
    if report.ran_a_kernel:
        return False
    return None


def _failed_the_second_time(first: Report, second: Report) -> CaseResult | None:
    """Return a needed case that passed in the first test and failed in the second."""
    needed = {case.name for case in first.cases if case.needed}
    return next((case for case in second.cases if case.name in needed and case.failed), None)


@dataclass
class Trier:
    """Tries the steps of one run, and saves the profile of the step that passes.

    That profile is then in `profile`. `saved` is the profile from before this run.
    """

    env: Mapping[str, str]
    options: SmokeOptions
    guide: Guide
    goal: Goal
    linker: Linker
    saved: Profile | None
    profile: Profile | None = field(default=None, init=False)
    lacks_wheels: bool = field(default=False, init=False)
    edited: list[Path] = field(default_factory=list, init=False)
    missing: list[str] = field(default_factory=list, init=False)
    """The requirements that the app lacks. With any, it was not started."""

    def plan(self, step: Step) -> DiagnosedPlan:
        """Return the plan of the step's smoke test."""
        return prepare(step.setup, self.env, self.options, pin=True)

    def offer(self, edit: FileEdit) -> bool:
        """Ask, and with consent make the edit. Return whether the file now has it."""
        if edit.after != edit.before:
            if not self.guide.agrees_to_edit(edit):
                return False
            apply_edit(edit, self.env, self.goal.project.folder if self.goal.project else "")
            self.edited.append(edit.path)
            self.guide.note(_DONE[edit.kind])
        return True

    def _first_profile(self, step: Step, plan: DiagnosedPlan, report: Report) -> Profile:
        record, saved = record_of(step.setup.build), self.saved
        torch_from: tuple[str, ...] = ()
        if record:
            torch_from = record.torch_from
        elif saved and saved.setup.pytorch == step.setup.pytorch:
            torch_from = saved.torch_from
        return replace(
            profile_of(plan, report, step.route.id),
            replaces=self.goal.python,
            detours_for=step.detours_for,
            torch_from=torch_from,
        )

    def _whole_test(self, plan: DiagnosedPlan, report: Report) -> Report | None:
        """Run the cases that the first test left out. An app must know whether fp16 is right."""
        if report.passed and self.goal.project and self.goal.project.app:
            return projects.test_fp16(plan, self.guide)
        return None

    def _for_the_app(self, project: Project, profile: Profile, whole: Report | None) -> Profile:
        """Keep the app from fp16 unless the whole test proved it right. Note what the app lacks."""
        fp16_is_right = False
        if whole:
            fp16 = whole.capabilities[-1]
            fp16_is_right = bool(fp16.works) and not fp16.partly
            profile = replace(profile, summary=whole.summary)
        if not fp16_is_right:
            edit = projects.fp32_edit(project)
            if edit and not self.offer(edit):
                self.guide.warn(f"Without that setting in {edit.path}, the app computes in fp16.")
        self.missing = projects.missing_requirements(project, profile, self.env)
        return replace(profile, fp32=not fp16_is_right)

    def _judge(
        self, step: Step, plan: DiagnosedPlan, report: Report, whole: Report | None
    ) -> RouteJudgement:
        """Make the profile, and let the owner's program judge it. Nothing is saved."""
        if whole and whole.card_lost:
            detail = f"In the cases beyond those needed, {whole.card_lost}."
            return RouteJudgement(None, detail, card_lost=True)
        if whole and (case := _failed_the_second_time(report, whole)):
            return RouteJudgement(None, f"The test passed once, but then it {case.outcome}.")
        profile, project = self._first_profile(step, plan, report), self.goal.project
        if project:
            profile = projects.for_project(profile, project)
        if project and project.app:
            profile = self._for_the_app(project, profile, whole)
        if self.goal.program is None or self.missing:
            return RouteJudgement(profile if report.passed else None)
        program = replace(self.goal.program, argv=self.goal.arguments(profile.fp32))
        kind = report.device.kind if report.device else "cuda"
        tested = ProgramUnderTest(program, profile, plan, kind)
        judged = judge_by_program(tested, step.method == "repair", self.linker, self.guide)
        if judged.profile and not report.passed:
            return replace(judged, profile=replace(judged.profile, summary=_ONLY_WITH_DETOURS))
        return judged

    def _start_line(self, profile: Profile) -> str:
        goal, saved = self.goal, self.saved
        if goal.project is None:
            return ""
        is_as_before = saved and (saved.project, saved.link) == (profile.project, profile.link)
        if saved and is_as_before and not (goal.program or goal.project.app):
            return saved.start
        if projects.runs_in_its_own_environment(profile):
            return goal.own_line(profile.setup.python, self.env)
        return goal.start_line(profile.fp32)

    def _keep(self, profile: Profile) -> None:
        profile = self.linker.settle(profile)
        self.profile = replace(profile, start=without_secrets(self._start_line(profile)))
        store(self.profile, self.env)
        self.linker.confirm(self.profile)

    def _prove(self, step: Step, attempt: Attempt, plan: DiagnosedPlan, report: Report) -> Attempt:
        """Do all that follows the smoke test, and save the profile if the step passes."""
        whole = self._whole_test(plan, report)
        if whole:  # the first summary says that fp16 was not tested, which is no longer true
            attempt = replace(attempt, detail=_describe(report, whole.summary))
        try:
            judged = self._judge(step, plan, report, whole)
            if judged.profile:
                self._keep(judged.profile)
        finally:
            self.linker.withdraw()
        attempt = replace(attempt, detail=f"{attempt.detail} {judged.detail}".strip())
        if judged.profile:
            return replace(attempt, outcome="passed")
        if judged.card_lost:  # it is taken again after the reboot
            return replace(attempt, outcome="unavailable", card_lost=True)
        return replace(
            attempt, outcome="froze" if judged.froze else "failed", program_failed=report.passed
        )

    def _after_smoke_test(
        self, step: Step, attempt: Attempt, plan: DiagnosedPlan, report: Report
    ) -> Attempt:
        """Record the smoke test in the attempt. Go on if it passed, or if a detour may help."""
        attempt = replace(
            attempt,
            outcome="passed" if report.passed else "failed",
            detail=_describe(report, report.summary),
            card_lost=bool(report.card_lost),
            queue_refused=_queue_refused(report),
        )
        may_detour = step.method == "repair" and report.ran_a_kernel and not report.card_lost
        if report.passed or may_detour:
            return self._prove(step, attempt, plan, report)
        return attempt

    def run(self, step: Step, attempt: Attempt, plan: DiagnosedPlan) -> Attempt:
        """Run the smoke test and what follows it, unless that test froze the machine before."""
        if plan.freeze and step.method == "repair":  # the program may not need what froze
            return self._prove(step, attempt, plan, Report(self.options.need, ()))
        if plan.freeze:
            detail = f"The machine went down in {plan.freeze.mark.case}."
            return replace(attempt, outcome="froze", detail=detail)
        with self.guide.progress() as update:
            report = run_and_explain(plan, update)
        return self._after_smoke_test(step, attempt, plan, report)

    def agree_and_install(self, step: Step) -> bool:
        """Ask, and with consent install the step's PyTorch and make its venv, if it has those."""
        if (build := step.build_to_make) and build.maker is None:
            self.lacks_wheels = self.lacks_wheels or step.route.id == NATIVE
            raise Refused(f"It needs {build.wheels.pythons} with venv, or uv (`pipx install uv`).")
        if not self.guide.agrees_to_step(step):
            return False
        notes: list[str] = []
        with self.guide.progress() as update:
            if step.build:
                make_build(step.build, self.env, update)
            if step.own_venv:
                make_own_venv(step.own_venv, step.setup, self.env)
                notes = carry(step.own_venv, self.env, update)
        for note in notes:
            self.guide.warn(note)
        return True

    def test(self, step: Step, attempt: Attempt) -> Attempt:
        """Install and test a step, with consent. Without consent, return `attempt` as it is."""
        if step.method == "test" and step.is_installed:
            plan = self.plan(step)
            if plan.freeze:  # nothing will run, so there is nothing to ask
                return self.run(step, attempt, plan)
        if not self.agree_and_install(step):
            return attempt
        plan = self.plan(step)
        if accepts_risk(plan, self.guide):
            return self.run(step, attempt, plan)
        return attempt

    def search(self, step: Step, attempt: Attempt) -> Attempt:
        """Search for MIOpen settings that pass the smoke test and the owner's program."""
        search = plan_search(step.setup, self.env, self.options)
        if not search.obstacle:
            if not self.agree_and_install(step):
                return attempt
            if not accepts_risk(search.tests[0].plan, self.guide):
                return attempt
            with self.guide.progress() as update:
                search = run_search(search, update)
        last = None
        for test, report in search.passing:
            last = self._after_smoke_test(step, attempt, test.plan, report)
            last = replace(last, detail=f"With the profile {test.miopen.name}. {last.detail}")
            if last.outcome != "failed":
                break
        if last:
            return last
        if search.obstacle and search.obstacle.id == "card-lost":  # the search itself resumes
            return replace(
                attempt, outcome="unavailable", detail=search.obstacle.text, card_lost=True
            )
        detail = search.obstacle.text if search.obstacle else "No MIOpen profile was right."
        return replace(attempt, outcome="failed", detail=detail)
