"""All that `fix` would do on this machine, settled before it does any of it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

from rdna1fix.checks import Remedy
from rdna1fix.diagnosis.engine import BLOCKERS, Diagnosis
from rdna1fix.diagnosis.routes import QUEUE_PATCH
from rdna1fix.diagnosis.situation import assess
from rdna1fix.diagnosis.stale import stale_origins
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import FileEdit, may_edit, plan_edits
from rdna1fix.fix.packages import OldEnvironment, read_old_environment
from rdna1fix.fix.steps import Step, plan_steps
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Environment, Origin
from rdna1fix.probes.stack import Stack
from rdna1fix.profiles.saved import load_profile, serves


@frozen
class FixPlan:
    """`locked` are the stale overrides in files that the caller cannot edit."""

    steps: tuple[Step, ...]
    edits: tuple[FileEdit, ...]
    locked: tuple[Origin, ...]
    obstacle: Refused | None
    old: OldEnvironment
    python: str
    """The one that failed."""


def _obstacle(diagnosis: Diagnosis, env: Mapping[str, str]) -> Refused | None:
    """Why no route can work yet."""
    machine = diagnosis.situation.machine
    if not diagnosis.situation.rdna1:
        return Refused(
            "There is no RDNA1 card here to fix.",
            "To see the plan for a made-up machine:\n    rdna1fix fix --dry-run --example rx5600xt",
        )
    if os.geteuid() == 0 and env.get("SUDO_USER", "root") != "root" and not machine.made_up:
        return Refused(
            "Under sudo, the venvs and the profile would be root's and not yours.",
            "Run it as yourself; it calls sudo for the one step that needs root.",
        )
    bare = replace(machine, environment=Environment(), stack=Stack())
    if any(card.effective_gfx for card in assess(bare).rdna1):
        return None
    cause = next((one for one in diagnosis.findings if one.id in BLOCKERS), None)
    if cause is None:
        return Refused(
            "ROCm cannot reach the card.", "To see why:\n    rdna1fix diagnose --verbose"
        )
    return Refused(
        f"No route can work yet. {cause.summary}", str(Remedy(cause.advice, cause.commands))
    )


def make_plan(
    diagnosis: Diagnosis,
    env: Mapping[str, str],
    only: Collection[str],
    index: str | None,
    has_program: bool = False,
) -> FixPlan:
    """Plan the routes named in `only`, or all. This starts no GPU work and writes nothing."""
    machine = diagnosis.situation.machine
    real, python, project = not machine.made_up, machine.stack.python, machine.project
    saved = load_profile(env, project.folder if project else None) if real and not only else None
    if saved and (project or saved.replaces) and not serves(saved, python):
        saved = None
    if saved and os.path.exists(saved.replaces):  # an app's settings now name the new one
        python = saved.replaces
    has_failed = real and (project or machine.stack.torch)
    old = read_old_environment(python, env) if python and has_failed else OldEnvironment()
    steps = plan_steps(diagnosis, env, saved, index, old, has_program)
    steps = tuple(step for step in steps if not only or step.route.id in only)
    if set(only) == {QUEUE_PATCH}:  # with no test before it, asking for it is reason enough
        steps = tuple(replace(step, if_refused=False) for step in steps)
    stale = stale_origins(diagnosis.situation)
    editable = [origin for origin in stale if real and may_edit(origin)]
    locked = tuple(origin for origin in stale if origin not in editable)
    obstacle = _obstacle(diagnosis, env)
    if not steps and obstacle is None:
        obstacle = Refused(
            "`fix` has no step to take for this card and PyTorch.",
            "To see the routes that can be taken by hand:\n    rdna1fix diagnose --verbose",
        )
    return FixPlan(steps, plan_edits(editable), locked, obstacle, old, python or "")
