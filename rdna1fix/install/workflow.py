"""Take a checked plan through the user's consent and the stock driver's test to the install."""

from typing import Literal

from rdna1fix.install.apply import apply
from rdna1fix.install.baseline import take_baseline
from rdna1fix.install.plan import InstallPlan
from rdna1fix.install.records import Baseline
from rdna1fix.progress import User

InstallResult = Literal[
    "refused", "planned", "already-installed", "updated", "declined", "installed"
]


def stops_at(plan: InstallPlan, dry_run: bool) -> InstallResult | None:
    """Return the result if the command ends after showing the plan, or None if it goes on."""
    if plan.refused:
        return "refused"
    if plan.in_effect and plan.current:
        return "already-installed"
    if dry_run:
        return "planned"
    return None


def _baseline(plan: InstallPlan, wanted: bool | None, user: User) -> Baseline | None:
    """Return the stock driver's result, and run the test for it if the user wants that."""
    if not plan.installation or wanted is False or plan.situation.machine.modules.ours_running:
        return plan.baseline
    question = (
        "Run the Conv2d test on the stock driver first, to see whether the patch changes anything? "
        "It may freeze the machine, so save your work."
    )
    if wanted is None:
        if plan.baseline:
            return plan.baseline
        if not user.ask(question):
            return None
    with user.progress() as update:
        taken = take_baseline(plan.installation.tester, update)
    user.note(taken.detail, "Stock driver: ")
    return taken


def carry_out(
    plan: InstallPlan, baseline: bool | None, user: User
) -> tuple[InstallResult, Baseline | None]:
    """Ask for consent and install. Return the result, and the stock driver's result if known.

    `baseline` says whether to test the stock driver first. If it is None, the user is asked.
    """
    if plan.in_effect:
        if not user.ask("The module stays as it is. Replace an earlier release's scripts?"):
            return "declined", plan.baseline
        with user.progress() as update:
            apply(plan, plan.baseline, update)
        return "updated", plan.baseline

    if not user.ask("Install the patched driver for one trial boot?", "yes"):
        return "declined", plan.baseline
    before = _baseline(plan, baseline, user)
    if before and before.result == "passed":
        user.warn("The test passes without the patch, so the patch can show no benefit.")
        if not user.ask("Install it all the same?"):
            return "declined", before
    with user.progress() as update:
        apply(plan, before, update)
    return "installed", before
