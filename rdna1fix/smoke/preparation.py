"""Prepare a test before any GPU work: choose the card, and look for risks of a freeze."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from os.path import dirname
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.engine import Diagnosis, diagnose
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.errors import Unanswered
from rdna1fix.frozen import frozen
from rdna1fix.probes.collect import collect
from rdna1fix.probes.logs.past_tests import MARK, marks_dir, probe_freezes
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.settings.variables import (
    CUDA_VISIBLE,
    HIP_VISIBLE,
    ROCR_VISIBLE,
    VISIBILITY,
    relevant,
)
from rdna1fix.probes.software.rocm_libraries import fingerprint
from rdna1fix.probes.software.stack import probe_rocm_stack
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.setups import MIOPEN_CACHE, MIOPEN_DB, Setup
from rdna1fix.progress import User
from rdna1fix.smoke.plan import SmokeOptions, SmokePlan

#: The findings, with their severity, after which a test may well freeze the machine.
_EXPECT_A_FREEZE = {
    ("isa-mismatch", "error"),
    ("override-wrong-gpu", "error"),
    ("bc250", "warning"),
}


@frozen
class DiagnosedPlan(SmokePlan):
    """A plan, with a diagnosis of the machine as this set-up will find it."""

    card: Card | None = None
    diagnosis: Diagnosis = field(kw_only=True, repr=False)


def _first(cards: Iterable[Card]) -> Card | None:
    return min(cards, key=lambda card: (card.hip_index is None, card.hip_index), default=None)


def _pinned(setup: Setup, situation: Situation) -> Setup:
    """Make only the RDNA1 card visible, if it is hidden or there are other GPUs.

    Programs take the first GPU that they see.
    """
    card = _first(card for card in situation.rdna1 if card.rocr_index is not None)
    alone = sum(other.rocr_index is not None for other in situation.cards) == 1
    if card is None or (alone and not card.hidden_by):
        return setup
    kept = {name: value for name, value in setup.variables.items() if name not in VISIBILITY}
    unset = tuple(dict.fromkeys((*setup.unset, HIP_VISIBLE, CUDA_VISIBLE)))
    return replace(setup, variables=kept | {ROCR_VISIBLE: str(card.rocr_index)}, unset=unset)


def prepare(
    setup: Setup, env: Mapping[str, str], options: SmokeOptions, pin: bool = False
) -> DiagnosedPlan:
    """Read the machine, choose the card and return the plan. `pin` hides all other GPUs."""
    machine = collect(env=setup.environment(env), python=setup.python)
    if setup.rocm:
        machine = replace(machine, stack=probe_rocm_stack(Tree(), setup.rocm, setup.python))
    if pin:
        setup = _pinned(setup, assess(machine))
    environment = replace(machine.environment, variables=relevant(setup.environment(env)))
    return plan_for(setup, env, options, diagnose(replace(machine, environment=environment)))


def _software(setup: Setup, machine: Machine) -> list[str | None]:
    """Return what tells the software under test from any other."""
    if setup.rocm:
        return [os.path.realpath(setup.rocm), fingerprint(setup.rocm)]
    return [
        os.path.realpath(dirname(setup.python)),  # the environment; its Python is often a link
        os.path.realpath(setup.python),
        machine.stack.torch.version if machine.stack.torch else None,
    ]


def plan_for(
    setup: Setup, env: Mapping[str, str], options: SmokeOptions, diagnosis: Diagnosis
) -> DiagnosedPlan:
    """Return the plan for a set-up, from a diagnosis that has been made already."""
    cards = diagnosis.situation.cards
    machine = diagnosis.situation.machine
    if options.device is None:
        card = _first(diagnosis.situation.rdna1)
    else:
        card = _first(card for card in cards if card.hip_index == options.device)
    plan = DiagnosedPlan(setup, env, options, marks_dir(env), card=card, diagnosis=diagnosis)
    slot = card.pci_slot if card else None
    expected: tuple[int, ...] = ()
    if card and card.hip_index is not None:
        visible = [one for one in cards if one.hip_index is not None]
        expected = (card.hip_index, len(visible))
    ignored = (*VISIBILITY, MIOPEN_DB, MIOPEN_CACHE)  # these make no other combination
    parts = [
        *_software(setup, machine),
        {name: value for name, value in plan.variables.items() if name not in ignored},
        setup.miopen,
        slot or options.device,
        machine.system.kernel,
        machine.driver.version,
    ]
    combination = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
    freeze = next((one for one in machine.freezes if one.mark.combination == combination), None)
    return replace(plan, combination=combination, slot=slot, expected=expected, freeze=freeze)


def plan_for_other_work(plan: DiagnosedPlan, work: str) -> DiagnosedPlan:
    """Return a plan for other work on the same set-up, such as the owner's program.

    It has its own record of freezes. A freeze in that work does not block the smoke test.
    """
    combination = hashlib.sha256(os.fsencode(plan.combination + work)).hexdigest()[:16]
    freezes = plan.diagnosis.situation.machine.freezes
    freeze = next((one for one in freezes if one.mark.combination == combination), None)
    return replace(plan, combination=combination, freeze=freeze)


def accepts_risk(plan: DiagnosedPlan, user: User) -> bool:
    """Ask the user if the diagnosis expects a freeze, and return whether the test may run."""
    if plan.options.device == "cpu":
        return True
    risks = [one for one in plan.diagnosis.findings if (one.id, one.severity) in _EXPECT_A_FREEZE]
    if not risks:
        return True
    for finding in risks:
        user.warn(f"{finding.summary} [{finding.id}]")
    return user.ask("This test may freeze the machine. Save your work first. Run it?")


def ask_about_freezes(env: Mapping[str, str], user: User) -> None:
    """Ask whether the machine froze in each unfinished test whose end no journal shows.

    If nobody answers, the test still counts as a freeze, and is not run again.
    """
    if user.yes:
        return
    for freeze in probe_freezes(Tree(), env):
        if freeze.certain:
            continue
        mark, path = freeze.mark, Path(freeze.path)
        question = f"A test at {mark.started} never ended. Did the machine freeze or restart in it?"
        with debug.ignoring(Unanswered):
            if user.ask(question):
                MARK.save(path, replace(mark, confirmed=True))
            else:
                storage.remove_synced(path)
