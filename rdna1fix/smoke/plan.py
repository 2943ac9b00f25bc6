"""Settle what a test will run on, and what speaks against it, before any GPU work.

`plan_for` needs only the standard library, since the post-reboot script uses it.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rdna1fix.diagnosis.finding import Finding
from rdna1fix.probes.environment import relevant
from rdna1fix.probes.freezes import Freeze, freezes_in, marks_dir
from rdna1fix.probes.tree import Tree
from rdna1fix.runner import Account
from rdna1fix.smoke.setups import MIOPEN_CACHE, MIOPEN_DB, VISIBILITY, Setup
from rdna1fix.smoke.worker import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from rdna1fix.diagnosis.cards import Card
    from rdna1fix.diagnosis.engine import Diagnosis

#: The findings, with their severity, after which a test may well freeze the machine.
_EXPECT_A_FREEZE = {
    ("isa-mismatch", "error"),
    ("override-wrong-gpu", "error"),
    ("bc250", "warning"),
}
_LOGGING = ("MIOPEN_LOG_", "MIOPEN_ENABLE_LOGGING")


@dataclass(frozen=True)
class Options:
    """How to test. `device` is PyTorch's number of a GPU; None finds the RDNA1 card."""

    need: str = "training"
    device: int | Literal["cpu"] | None = None
    timeout: float = DEFAULT_TIMEOUT
    verdict_only: bool = False
    """Run only the needed cases, and stop at the first that fails."""
    retry: bool = False
    """Run a combination although it took the machine down before."""
    account: Account | None = None
    marks: Path | None = None
    """The folder for the marks; by default it is in the caller's state folder."""


@dataclass(frozen=True)
class Plan:
    """One test, ready to run. `env` is the caller's, before the set-up is applied."""

    setup: Setup
    env: Mapping[str, str] = field(repr=False)
    options: Options
    combination: str
    marks: Path
    slot: str | None = None
    freeze: Freeze | None = None
    card: "Card | None" = None
    diagnosis: "Diagnosis | None" = field(default=None, repr=False)

    @property
    def risks(self) -> tuple[Finding, ...]:
        """The findings for which the user must be asked first."""
        if self.diagnosis is None or self.options.device == "cpu":
            return ()
        findings = self.diagnosis.findings
        return tuple(one for one in findings if (one.id, one.severity) in _EXPECT_A_FREEZE)

    @property
    def variables(self) -> dict[str, str]:
        """The variables that ROCm and MIOpen will read, but for those that only log."""
        found = relevant(self.setup.environment(self.env))
        return {name: value for name, value in found.items() if not name.startswith(_LOGGING)}


def _behaviour(plan: Plan) -> dict[str, str]:
    """Where the caches are, and how the card is singled out, makes no other combination."""
    aside = (*VISIBILITY, MIOPEN_DB, MIOPEN_CACHE)
    return {name: value for name, value in plan.variables.items() if name not in aside}


def _combination(plan: Plan, tree: Tree, torch: str | None) -> str:
    python = plan.setup.python
    parts = [
        os.path.realpath(os.path.dirname(python)),  # the environment; its Python is often a link
        os.path.realpath(python),
        torch,
        _behaviour(plan),
        plan.setup.miopen,
        plan.slot or plan.options.device,
        tree.word("/proc/sys/kernel/osrelease"),
        tree.word("/sys/module/amdgpu/version"),
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def plan_for(
    setup: Setup,
    env: Mapping[str, str],
    options: Options,
    slot: str | None = None,
    torch: str | None = None,
) -> Plan:
    """A plan without a diagnosis, for the card in a known PCI slot."""
    tree = Tree()
    plan = Plan(setup, env, options, "", options.marks or marks_dir(os.environ), slot)
    combination = _combination(plan, tree, torch)
    earlier = (one for one in freezes_in(tree, plan.marks) if one.mark.combination == combination)
    return replace(plan, combination=combination, freeze=next(earlier, None))


def _card(diagnosis: "Diagnosis", device: int | str | None) -> "Card | None":
    situation = diagnosis.situation
    if device is not None:
        return next((card for card in situation.cards if card.hip_index == device), None)
    return min(
        situation.rdna1, key=lambda card: (card.hip_index is None, card.hip_index), default=None
    )


def prepare(setup: Setup, env: Mapping[str, str], options: Options | None = None) -> Plan:
    """Diagnose the machine as this set-up will find it, and choose the card."""
    from rdna1fix.diagnosis.engine import diagnose
    from rdna1fix.probes.collect import collect

    options = options or Options()
    diagnosis = diagnose(collect(env=setup.environment(env), python=setup.python))
    return diagnosed_plan(setup, env, options, diagnosis)


def diagnosed_plan(
    setup: Setup, env: Mapping[str, str], options: Options, diagnosis: "Diagnosis"
) -> Plan:
    """Like `prepare`, with a diagnosis that is already made."""
    card, torch = _card(diagnosis, options.device), diagnosis.situation.machine.stack.torch
    slot, version = card.pci_slot if card else None, torch.version if torch else None
    return replace(plan_for(setup, env, options, slot, version), card=card, diagnosis=diagnosis)
