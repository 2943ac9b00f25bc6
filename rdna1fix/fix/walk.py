"""Take the steps until one passes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.routes import NATIVE, QUEUE_PATCH
from rdna1fix.errors import NoVerdict, Rdna1fixError, Refused, Unanswered
from rdna1fix.fix.attempts import TESTED, Attempt, Ending, Outcome, Walk, forget, remember
from rdna1fix.fix.carry import carry
from rdna1fix.fix.proof import prove
from rdna1fix.fix.steps import Step
from rdna1fix.fix.venvs import NotOffered, make_venv
from rdna1fix.identity import QUEUE_SIZES
from rdna1fix.install import paths
from rdna1fix.install.records import INSTALLATION
from rdna1fix.probes.installed import running_patches
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.saved import Profile, store
from rdna1fix.profiles.setups import Setup
from rdna1fix.progress import Audience
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.planning import DiagnosedPlan, accepts_risk, prepare
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.search import plan_search, run_search
from rdna1fix.smoke.testing import run_and_explain
from rdna1fix.trial.verify import status

_REPAIR_THAT = "The lines above say why; repair that and run this again."
_IN_EFFECT = ("awaiting-reboot", "on-trial", "kept")


class Guide(Audience, Protocol):
    def consents(self, step: Step) -> bool:
        """Show a step, and ask whether to take it."""

    def tell(self, attempt: Attempt) -> None:
        """Say how a step went, now or in an earlier run."""

    def run_as_root(self, arguments: Sequence[str], env: Mapping[str, str]) -> int:
        """Run an rdna1fix command as root, where the user can answer it."""


def _sentence(text: str) -> str:
    return f"{text}." if text.startswith("fp") else f"{text[:1].upper()}{text[1:]}."


@dataclass
class _Walker:
    env: Mapping[str, str]
    options: SmokeOptions
    guide: Guide
    goal: Goal
    profile: Profile | None = field(default=None, init=False)
    compared: str = field(default="", init=False)
    lacks_wheels: bool = field(default=False, init=False)

    def take(self, step: Step, on_trial: bool) -> Attempt:
        """A step that cannot be taken here does not end the walk; a question unanswered does."""
        attempt = Attempt(step.id, step.route.id, step.title, "declined", setup=step.setup)
        patch = self._follow_trial if on_trial else self._patch
        method = {"search": self._search, "patch": patch}.get(step.method, self._test)
        try:
            return method(step, attempt)
        except (Unanswered, NoVerdict):
            raise
        except Rdna1fixError as error:
            self.lacks_wheels = self.lacks_wheels or isinstance(error, NotOffered)
            return replace(attempt, outcome="unavailable", detail=without_secrets(error.message))

    def _plan(self, step: Step) -> DiagnosedPlan:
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

    def _run(self, step: Step, attempt: Attempt, plan: DiagnosedPlan) -> Attempt:
        if plan.freeze and step.method == "repair":  # the program may do without what froze
            return self._proven(step, attempt, plan, Report(self.options.need, ()))
        if plan.freeze:
            detail = f"The machine went down in {plan.freeze.mark.case}."
            return replace(attempt, outcome="froze", detail=detail)
        with self.guide.progress() as update:
            report = run_and_explain(plan, update)
        return self._judged(step, attempt, plan, report)

    def _agreed(self, step: Step) -> bool:
        """Ask, and with consent make the step's venv and bring the owner's packages to it."""
        if (venv := step.to_make) and venv.make is None:
            self.lacks_wheels = self.lacks_wheels or step.route.id == NATIVE
            raise Refused(f"It needs {venv.wheels.pythons} with venv, or uv (`pipx install uv`).")
        if (agreed := self.guide.consents(step)) and step.venv:
            with self.guide.progress() as update:
                make_venv(step.venv, self.env, update)
                notes = carry(step.venv, self.env, update)
            for note in notes:
                self.guide.warn(note)
        return agreed

    def _test(self, step: Step, attempt: Attempt) -> Attempt:
        if step.method == "test" and not step.to_make and (plan := self._plan(step)).freeze:
            return self._run(step, attempt, plan)
        if not self._agreed(step):
            return attempt
        plan = self._plan(step)
        return self._run(step, attempt, plan) if accepts_risk(plan, self.guide) else attempt

    def _search(self, step: Step, attempt: Attempt) -> Attempt:
        search = plan_search(step.setup.python, self.env, self.options)
        if not search.obstacle:
            if not (self._agreed(step) and accepts_risk(search.tests[0].plan, self.guide)):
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

    def _patch(self, step: Step, attempt: Attempt) -> Attempt:
        """An installation keeps its patches. One that was proven is never staked on another."""
        if self.lacks_wheels and step.patch != QUEUE_SIZES:
            raise NoVerdict(
                "A better route could not be installed, so the unproven patch is not tried.",
                f"{_REPAIR_THAT} To try the patch all the same:\n"
                f"    rdna1fix fix --route {step.route.id}",
            )
        now = status()
        installed = INSTALLATION.load(paths.SETUP).series if now.install.installed else ()
        only = [f"--only={name}" for name in dict.fromkeys((*installed, step.patch))]
        if step.patch not in installed and any(one.kept for one in now.install.kernels):
            raise Refused(
                f"The patch {' and '.join(installed)} is kept, and would go if this one failed."
                f" To try both all the same: sudo rdna1fix install {' '.join(only)}"
            )
        if step.patch not in installed or now.patch.phase not in _IN_EFFECT:
            if not self._agreed(step):
                return attempt
            setup, options = self._plan(step).setup, self.options
            arguments = ["install", f"--python={setup.python}", f"--need={options.need}"]
            arguments += [f"--timeout={options.timeout}", "--fetch-source", *only]
            arguments += [f"--env={name}={value}" for name, value in setup.variables.items()]
            if self.guide.run_as_root(arguments, setup.environment(self.env)) != 0:
                raise NoVerdict(
                    "The patch was not installed, for the reason that `install` gave.",
                    "Repair that and run this again, or choose other routes with --route.",
                )
        return self._follow_trial(step, attempt)

    def _miopen_profile(self, step: Step) -> Setup | None:
        """One that passes, if MIOpen's default fails. None could be tried without a queue."""
        if (plan := self._plan(step)).freeze:
            return None
        with self.guide.progress() as update:
            report = run_and_explain(plan, update)
            if report.card_lost or not (report.failure and report.failure.uses_miopen):
                return None
            best = run_search(plan_search(step.setup.python, self.env, self.options), update).best
        return best.plan.setup if best else None

    def _follow_trial(self, step: Step, attempt: Attempt) -> Attempt:
        """Go on from wherever the installed patch stands."""
        if status().patch.phase == "on-trial":
            settings = {}
            if step.patch == QUEUE_SIZES and (setup := self._miopen_profile(step)):
                step, env = replace(step, setup=setup), setup.environment(self.env)
                settings = {
                    name: value for name, value in env.items() if self.env.get(name) != value
                }
            arguments = (f"--env={name}={value}" for name, value in settings.items())
            self.guide.run_as_root(["verify", *arguments], self.env)
        now = status().patch
        if now.phase == "kept":
            return self._run(step, attempt, self._plan(step))
        waits = now.phase in ("awaiting-reboot", "on-trial", "resting", "busy")
        detail = f"{now.headline} {now.reason}".strip()
        return replace(attempt, outcome="waiting" if waits else "failed", detail=detail)


def _ending(attempts: Sequence[Attempt]) -> Ending:
    outcomes = [attempt.outcome for attempt in attempts]
    return "declined" if "declined" in outcomes and not {*outcomes} & {*TESTED} else "nothing-works"


def _steps_to_take(steps: Sequence[Step], earlier: Sequence[Attempt]) -> list[Step]:
    """After a reboot the patch comes first, with the set-up that it was installed for."""
    done = {(attempt.step, attempt.setup and attempt.setup.python) for attempt in earlier}
    waiting = {one.step: one.setup for one in earlier if one.outcome == "waiting" and one.setup}
    answered = {attempt.step for attempt in earlier} if waiting else set()
    return [
        *(replace(step, setup=waiting[step.id]) for step in steps if step.id in waiting),
        *(s for s in steps if s.id not in answered and (s.id, s.setup.python) not in done),
    ]


def _is_pointless(step: Step, attempts: Sequence[Attempt]) -> bool:
    """The test on the card outranks a prediction, both ways."""
    if not step.to_make and not os.path.exists(step.setup.python):
        return True
    if step.if_refused and not any(attempt.queue_refused for attempt in attempts):
        return True
    same = (one for one in attempts if one.setup and one.setup.python == step.setup.python)
    refused = {attempt.queue_refused for attempt in same}
    if step.method != "patch":
        return False
    if step.patch == QUEUE_SIZES:
        return False in refused
    return True in refused or any(attempt.program_failed for attempt in attempts)


def _must_reboot() -> bool:
    """Under a queue patch that is not kept, a test could pass now and fail after a reboot."""
    phase = status().patch.phase if running_patches(Tree()).get(QUEUE_SIZES) else "kept"
    if phase == "on-trial":
        raise Refused(
            "The queue patch is on its one trial boot, so a test that passed now would not last.",
            f"Give it its verdict, then run this again:\n    sudo {paths.VERIFY_SCRIPT}",
        )
    return phase != "kept"


def walk(
    steps: Sequence[Step],
    earlier: Sequence[Attempt],
    env: Mapping[str, str],
    options: SmokeOptions,
    guide: Guide,
    goal: Goal,
) -> Walk:
    """Stop at the first step that passes, and save it as the profile. The caller holds the lock."""
    walker = _Walker(env, options, guide, goal)
    attempts = [attempt for attempt in earlier if attempt.outcome != "waiting"]
    on_trial = {attempt.step for attempt in earlier if attempt.outcome == "waiting"}
    for attempt in attempts:
        guide.tell(attempt)
    for step in _steps_to_take(steps, earlier):
        if step.id not in on_trial and _is_pointless(step, attempts):
            continue
        if step.id not in on_trial and step.id != QUEUE_PATCH and _must_reboot():
            return Walk("reboot", tuple(attempts))
        try:
            attempt = walker.take(step, step.id in on_trial)
        except NoVerdict as error:
            return Walk("stopped", tuple(attempts), stop=error)
        attempts.append(attempt)
        guide.tell(attempt)
        if walker.profile:
            break
        remember(env, options.need, goal, attempts)
        if attempt.outcome == "waiting" or attempt.card_lost:
            return Walk("card-lost" if attempt.card_lost else "reboot", tuple(attempts))
    forget(env)
    if walker.lacks_wheels and all(one.outcome == "unavailable" for one in attempts):
        stop = NoVerdict("No route could be installed, so none was tested.", _REPAIR_THAT)
        return Walk("stopped", tuple(attempts), stop=stop)
    if profile := walker.profile:
        return Walk(
            "fixed", tuple(attempts), profile, start=profile.start, compared=walker.compared
        )
    return Walk(_ending(attempts), tuple(attempts))
