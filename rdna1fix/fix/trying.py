"""Try one step of `fix`: install its PyTorch, run the smoke test, and then the owner's program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.routes import NATIVE
from rdna1fix.errors import Refused
from rdna1fix.fix.attempts import Attempt, Outcome
from rdna1fix.fix.carry import carry
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.proof import prove
from rdna1fix.fix.steps import Step
from rdna1fix.fix.venvs import make_venv
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.saved import Profile, store
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.planning import DiagnosedPlan, accepts_risk, prepare
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.search import plan_search, run_search
from rdna1fix.smoke.testing import run_and_explain

REPAIR_THAT = "The lines above say why; repair that and run this again."


def _sentence(text: str) -> str:
    return f"{text}." if text.startswith("fp") else f"{text[:1].upper()}{text[1:]}."


@dataclass
class Trier:
    """Tries steps. It keeps the `profile` of one that passes."""

    env: Mapping[str, str]
    options: SmokeOptions
    guide: Guide
    goal: Goal
    profile: Profile | None = field(default=None, init=False)
    compared: str = field(default="", init=False)
    lacks_wheels: bool = field(default=False, init=False)

    def plan(self, step: Step) -> DiagnosedPlan:
        return prepare(step.setup, self.env, self.options, pin=True)

    def _proven(self, step: Step, attempt: Attempt, plan: DiagnosedPlan, report: Report) -> Attempt:
        judged = prove(self.goal, step, plan, report, self.guide)
        attempt = replace(attempt, detail=f"{attempt.detail} {judged.detail}".strip())
        if judged.profile:
            store(judged.profile, self.env)
            self.profile, self.compared = judged.profile, judged.compared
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
        """Ask, and with consent make the step's venv and bring the owner's packages to it."""
        if (venv := step.to_make) and venv.make is None:
            self.lacks_wheels = self.lacks_wheels or step.route.id == NATIVE
            raise Refused(f"It needs {venv.wheels.pythons} with venv, or uv (`pipx install uv`).")
        if (agreed := self.guide.agrees_to_step(step)) and step.venv:
            with self.guide.progress() as update:
                make_venv(step.venv, self.env, update)
                notes = carry(step.venv, self.env, update)
            for note in notes:
                self.guide.warn(note)
        return agreed

    def test(self, step: Step, attempt: Attempt) -> Attempt:
        if step.method == "test" and not step.to_make and (plan := self.plan(step)).freeze:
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
