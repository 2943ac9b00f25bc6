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
from rdna1fix.fix.attempts import Attempt, Outcome
from rdna1fix.fix.builds import make_build, record_of
from rdna1fix.fix.carry import carry
from rdna1fix.fix.edits import FileEdit
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.journal import apply_edit
from rdna1fix.fix.linking import Linker
from rdna1fix.fix.own_venvs import make_own_venv
from rdna1fix.fix.proof import Judged, judge_by_program
from rdna1fix.fix.steps import Step
from rdna1fix.probes.apps import Project
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import store
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import DiagnosedPlan, accepts_risk, prepare
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.search import plan_search, run_search
from rdna1fix.smoke.workflow import profile_of, run_and_explain

REPAIR_THAT = "The lines above say why; repair that and run this again."
_DONE = {"rename": "Disabled for new shells.", "block": "Added.", "setting": "Changed."}
_ONLY_WITH_DETOURS = "your program's operators are right with detours, though the smoke test fails"


def _sentence(text: str) -> str:
    return f"{text}." if text.startswith("fp") else f"{text[:1].upper()}{text[1:]}."


@dataclass
class Trier:
    """Tries steps. It keeps the `profile` of one that passes. `saved` is the one from before."""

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
        return prepare(step.setup, self.env, self.options, pin=True)

    def offer(self, edit: FileEdit) -> bool:
        """Ask, and with consent make the edit. Says whether the file now has it."""
        if edit.after != edit.before:
            if not self.guide.agrees_to_edit(edit):
                return False
            apply_edit(edit, self.env, self.goal.project.folder if self.goal.project else "")
            self.edited.append(edit.path)
            self.guide.note(_DONE[edit.kind])
        return True

    def _first_profile(self, step: Step, plan: DiagnosedPlan, report: Report) -> Profile:
        record, saved = record_of(step.setup.build), self.saved
        torch_from = saved.torch_from if saved and saved.setup.pytorch == step.setup.pytorch else ()
        return replace(
            profile_of(plan, report, step.route.id),
            replaces=self.goal.python,
            detours_for=step.detours_for,
            torch_from=record.torch_from if record else torch_from,
        )

    def _for_the_app(
        self, project: Project, profile: Profile, plan: DiagnosedPlan, report: Report
    ) -> Judged:
        """An app needs to know whether fp16 is right."""
        whole = projects.test_fp16(plan, self.guide) if report.passed else None
        if whole and whole.card_lost:
            detail = f"In the cases beyond those needed, {whole.card_lost}."
            return Judged(None, detail, card_lost=True)
        half = whole.capabilities[-1] if whole else None
        fp32 = not (half and half.works and not half.partly)
        if fp32 and (edit := projects.fp32_edit(project)) and not self.offer(edit):
            self.guide.warn(f"Without that setting in {edit.path}, the app computes in fp16.")
        self.missing = projects.missing_requirements(project, profile, self.env)
        return Judged(replace(profile, fp32=fp32, summary=(whole or report).summary))

    def _judge(self, step: Step, plan: DiagnosedPlan, report: Report) -> Judged:
        """Make the profile, and let the owner's program judge it. Nothing is saved."""
        profile, project = self._first_profile(step, plan, report), self.goal.project
        judged = Judged(projects.for_project(profile, project) if project else profile)
        if judged.profile and project and project.app:
            judged = self._for_the_app(project, judged.profile, plan, report)
        if judged.profile is None or self.goal.program is None or self.missing:
            return judged if report.passed else replace(judged, profile=None)
        program = replace(self.goal.program, argv=self.goal.arguments(judged.profile.fp32))
        kind = report.device.kind if report.device else "cuda"
        subject = ProgramUnderTest(program, judged.profile, plan, kind)
        judged = judge_by_program(subject, step.method == "repair", self.linker, self.guide)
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

    def _proven(self, step: Step, attempt: Attempt, plan: DiagnosedPlan, report: Report) -> Attempt:
        try:
            judged = self._judge(step, plan, report)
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

    def _judged(self, step: Step, attempt: Attempt, plan: DiagnosedPlan, report: Report) -> Attempt:
        detail = " ".join(map(_sentence, filter(None, (report.summary, report.card_lost))))
        outcome: Outcome = "passed" if report.passed else "failed"
        refused = any(finding.id == queues.FINDING for finding in report.findings)
        attempt = replace(
            attempt,
            outcome=outcome,
            detail=" ".join([detail, *(f"{one.summary} [{one.id}]" for one in report.findings)]),
            card_lost=bool(report.card_lost),
            queue_refused=refused or (False if report.ran_a_kernel else None),
        )
        may_detour = step.method == "repair" and report.ran_a_kernel and not report.card_lost
        return self._proven(step, attempt, plan, report) if report.passed or may_detour else attempt

    def run(self, step: Step, attempt: Attempt, plan: DiagnosedPlan) -> Attempt:
        if plan.freeze and step.method == "repair":  # the program may do without what froze
            return self._proven(step, attempt, plan, Report(self.options.need, ()))
        if plan.freeze:
            detail = f"The machine went down in {plan.freeze.mark.case}."
            return replace(attempt, outcome="froze", detail=detail)
        with self.guide.progress() as update:
            report = run_and_explain(plan, update)
        return self._judged(step, attempt, plan, report)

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
        if step.method == "test" and step.is_installed and (plan := self.plan(step)).freeze:
            return self.run(step, attempt, plan)
        if not self.agree_and_install(step):
            return attempt
        plan = self.plan(step)
        return self.run(step, attempt, plan) if accepts_risk(plan, self.guide) else attempt

    def search(self, step: Step, attempt: Attempt) -> Attempt:
        search = plan_search(step.setup, self.env, self.options)
        if not search.obstacle:
            if not (
                self.agree_and_install(step) and accepts_risk(search.tests[0].plan, self.guide)
            ):
                return attempt
            with self.guide.progress() as update:
                search = run_search(search, update)
        last = None
        for test, report in search.passing:
            last = self._judged(step, attempt, test.plan, report)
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
