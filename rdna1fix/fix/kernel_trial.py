"""Install a kernel patch as a step of `fix`, and follow it through its trial boot."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.fix.attempts import Attempt
from rdna1fix.fix.steps import Step
from rdna1fix.fix.trying import REPAIR_THAT, Trier
from rdna1fix.identity import QUEUE_SIZES
from rdna1fix.install import paths
from rdna1fix.install.records import INSTALLATION
from rdna1fix.probes.system.install_records import running_patches
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.setups import Setup
from rdna1fix.smoke.search import plan_search, run_search
from rdna1fix.smoke.workflow import run_and_explain
from rdna1fix.trial.verify import status

_IN_EFFECT = ("awaiting-reboot", "on-trial", "kept")
_WITHOUT_A_VERDICT = ("awaiting-reboot", "on-trial", "resting", "busy")


def must_reboot() -> bool:
    """Return whether the running driver has a queue patch that will be gone after a reboot.

    Under such a patch, a test could pass now and fail later. Raise Refused if the patch is still on
    trial.
    """
    if not running_patches(Tree()).get(QUEUE_SIZES):
        return False
    phase = status().patch.phase
    if phase == "on-trial":
        raise Refused(
            "The queue patch is on its one trial boot, so a test that passed now would not last.",
            f"Verify the patch, then run this again:\n    sudo {paths.VERIFY_SCRIPT}",
        )
    return phase != "kept"


def _as_options(variables: Mapping[str, str]) -> list[str]:
    return [f"--env={name}={value}" for name, value in variables.items()]


def _install(trier: Trier, step: Step, only: list[str]) -> None:
    setup, options = trier.plan(step).setup, trier.options
    arguments = ["install", f"--python={setup.python}", f"--need={options.need}"]
    arguments += [f"--timeout={options.timeout}", "--fetch-source", *only]
    arguments += _as_options(setup.variables)
    if hook := setup.hook(trier.env):  # the test after the reboot must find the same hook
        setup.write_hook(trier.env)
        arguments += _as_options({"XDG_DATA_HOME": str(hook.parents[1])})
    if trier.guide.run_as_root(arguments, setup.environment(trier.env)) != 0:
        raise NoVerdict(
            "The patch was not installed, for the reason that `install` gave.",
            "Repair that and run this again, or choose other routes with --route.",
        )


def install_patch(trier: Trier, step: Step, attempt: Attempt) -> Attempt:
    """Install the step's patch beside any that is installed, and follow its trial.

    This refuses if an installed patch has been kept, because a failed trial would remove both.
    """
    if trier.lacks_wheels and step.patch != QUEUE_SIZES:
        raise NoVerdict(
            "A better route could not be installed, so the unproven patch is not tried.",
            f"{REPAIR_THAT} To try the patch anyway:\n    rdna1fix fix --route {step.route.id}",
        )
    now = status()
    installed = INSTALLATION.load(paths.SETUP).series if now.install.installed else ()
    only = [f"--only={name}" for name in dict.fromkeys((*installed, step.patch))]
    if step.patch not in installed and any(one.kept for one in now.install.kernels):
        raise Refused(
            f"The patch {' and '.join(installed)} is kept, but a failure of this one removes it."
            f" To try both anyway: sudo rdna1fix install {' '.join(only)}"
        )
    if step.patch not in installed or now.patch.phase not in _IN_EFFECT:
        if not trier.agree_and_install(step):
            return attempt
        _install(trier, step, only)
    return follow_trial(trier, step, attempt)


def _miopen_settings(trier: Trier, step: Step) -> Setup | None:
    """Search for MIOpen settings that pass, if the default settings fail.

    No search was possible before the patch, because the kernel refused the queue.
    """
    if (plan := trier.plan(step)).freeze:
        return None
    with trier.guide.progress() as update:
        report = run_and_explain(plan, update)
        if report.card_lost or not (report.failure and report.failure.uses_miopen):
            return None
        best = run_search(plan_search(step.setup, trier.env, trier.options), update).best
    if not best:
        return None
    return best.plan.setup


def follow_trial(trier: Trier, step: Step, attempt: Attempt) -> Attempt:
    """Verify the patch if this is its trial boot, and test the step if the patch is kept."""
    if status().patch.phase == "on-trial":
        settings = {}
        setup = None
        if step.patch == QUEUE_SIZES:
            setup = _miopen_settings(trier, step)
        if setup:
            step = replace(step, setup=setup)
            env = setup.environment(trier.env)
            settings = {name: value for name, value in env.items() if trier.env.get(name) != value}
        trier.guide.run_as_root(["verify", *_as_options(settings)], trier.env)
    now = status().patch
    if now.phase == "kept":
        return trier.run(step, attempt, trier.plan(step))
    detail = f"{now.headline} {now.reason}".strip()
    if now.phase in _WITHOUT_A_VERDICT:
        return replace(attempt, outcome="waiting", detail=detail)
    return replace(attempt, outcome="failed", detail=detail)
