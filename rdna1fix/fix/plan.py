"""Plan all that `fix` would do on this machine, before it does any of it."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rdna1fix.checks import Remedy
from rdna1fix.diagnosis.engine import BLOCKERS, Diagnosis
from rdna1fix.diagnosis.routes import QUEUE_PATCH
from rdna1fix.diagnosis.situation import assess
from rdna1fix.diagnosis.stale import stale_origins
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import FileEdit, may_edit, plan_edits
from rdna1fix.fix.moving import move_to_a_link, upgrade_steps
from rdna1fix.fix.packages import OldEnvironment, read_old_environment
from rdna1fix.fix.steps import Step, plan_steps
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Environment, Origin
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.software.stack import Stack
from rdna1fix.profiles.saved import Profile, serves
from rdna1fix.profiles.store import load_pytorch_profile, sharing
from rdna1fix.progress import Progress


@frozen
class FixPlan:
    """The steps and the edits of one run. With an `obstacle`, none of them can be taken.

    `locked` are the harmful overrides in files that the caller cannot edit.
    """

    steps: tuple[Step, ...]
    edits: tuple[FileEdit, ...]
    locked: tuple[Origin, ...]
    obstacle: Refused | None
    old: OldEnvironment
    python: str
    """The Python that failed."""
    saved: Profile | None = None
    """The profile that this program has now."""
    can_move_to_a_link: bool = False
    is_upgrade: bool = False


def _obstacle(diagnosis: Diagnosis, env: Mapping[str, str]) -> Refused | None:
    """Return the reason why no route can work yet, or None."""
    machine = diagnosis.situation.machine
    if not diagnosis.situation.rdna1:
        return Refused(
            "There is no RDNA1 card here to fix.",
            "To see the plan for a made-up machine:\n    rdna1fix fix --dry-run --example rx5600xt",
        )
    if os.geteuid() == 0 and env.get("SUDO_USER", "root") != "root" and not machine.made_up:
        return Refused(
            "Under sudo, the venvs and the profile would be root's and not yours.",
            "Run it as yourself. It calls sudo for the one step that needs root.",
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


def _saved_for(machine: Machine, env: Mapping[str, str]) -> Profile | None:
    """Return the project's own profile, or else that of another project with the same link."""
    if machine.made_up:
        return None
    project, link = machine.project, machine.stack.link
    saved = load_pytorch_profile(env, project.folder if project else None)
    if saved and (not (project or saved.replaces) or serves(saved, machine.stack.python)):
        return saved
    others = []
    if link:
        others = sharing(link.folder, env)
    if not others:
        return None
    return others[-1]


def _old_environment(steps: Sequence[Step], env: Mapping[str, str]) -> OldEnvironment:
    """Return the owner's packages, as the first step that installs a PyTorch finds them."""
    step = next((one for one in steps if one.installs), None)
    if step and step.own_venv:
        return step.own_venv.old or OldEnvironment()
    if step:
        return read_old_environment(step.setup.python, env, False)
    return OldEnvironment()


def plan_upgrade(
    diagnosis: Diagnosis,
    saved: Profile,
    env: Mapping[str, str],
    index: str | None,
    has_program: bool,
    progress: Progress,
) -> FixPlan:
    """Plan the move to the newest PyTorch. The plan has no steps if there is none newer.

    This asks the index, and writes nothing.
    """
    if obstacle := _obstacle(diagnosis, env):
        raise obstacle
    gfx = diagnosis.situation.rdna1[0].gfx or ""
    steps = upgrade_steps(saved, gfx, index, has_program, env, progress)
    old, python = _old_environment(steps, env), saved.replaces or saved.setup.python
    return FixPlan(steps, (), (), None, old, python, saved, is_upgrade=True)


def make_plan(
    diagnosis: Diagnosis,
    env: Mapping[str, str],
    only: Collection[str],
    index: str | None,
    has_program: bool = False,
    may_link: bool = False,
) -> FixPlan:
    """Plan the routes named in `only`, or all. This starts no GPU work and writes nothing."""
    machine, cards = diagnosis.situation.machine, diagnosis.situation.rdna1
    python, saved = machine.stack.python, _saved_for(machine, env)
    if saved and os.path.exists(saved.replaces):  # an app's settings may now name a venv of ours
        python = saved.replaces
    steps = plan_steps(diagnosis, env, None if only else saved, index, has_program)
    move = None
    if saved and cards:
        move = move_to_a_link(saved, cards[0].gfx or "", index, env)
    if move and may_link and not only:
        steps = (move, *steps)
    steps = tuple(step for step in steps if not only or step.route.id in only)
    if set(only) == {QUEUE_PATCH}:  # with no test before it, asking for it is reason enough
        steps = tuple(replace(step, if_refused=False) for step in steps)
    stale = stale_origins(diagnosis.situation)
    editable = [origin for origin in stale if not machine.made_up and may_edit(origin)]
    locked = tuple(origin for origin in stale if origin not in editable)
    obstacle = _obstacle(diagnosis, env)
    if not steps and obstacle is None:
        obstacle = Refused(
            "`fix` has no step to take for this card and PyTorch.",
            "To see the routes that can be taken by hand:\n    rdna1fix diagnose --verbose",
        )
    edits, old = plan_edits(editable), _old_environment(steps, env)
    return FixPlan(steps, edits, locked, obstacle, old, python or "", saved, move is not None)
