"""Predict what ROCm will make of a machine's GPUs, by taking the steps that the runtime takes."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.diagnosis import hardware, visibility
from rdna1fix.diagnosis.cards import Card, find_cards, is_gpu
from rdna1fix.diagnosis.owner import platform_of, program_of
from rdna1fix.diagnosis.runtime import Runtime
from rdna1fix.faults.clues import VULKAN_IN_USE
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Access, Platform
from rdna1fix.probes.hardware.device_nodes import KFD, render_node
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.programs import KnownProgram
from rdna1fix.probes.settings.variables import (
    CUDA_VISIBLE,
    FINE_GRAIN,
    HIP_VISIBLE,
    OVERRIDE,
    ROCR_VISIBLE,
)
from rdna1fix.probes.software.ollama import JOURNAL

_NO_OVERRIDE = (0, 0, 0)  # from 6.3 the runtime cannot tell this value from none


@frozen
class Situation:
    """What every rule is given: the facts, and the GPUs as ROCm will see them."""

    machine: Machine
    cards: tuple[Card, ...]
    runtime: Runtime
    program: KnownProgram | None = None
    """What the owner runs, if anything shows it."""
    platform: Platform | None = "linux"

    @property
    def repair(self) -> str | None:
        """What `fix` can do for the program. None where the program is not known."""
        return self.program.repair if self.program else None

    @property
    def uses_vulkan(self) -> bool:
        """Whether a log shows that the program took the card by Vulkan."""
        events = (event for event in self.machine.log_events if event.source != JOURNAL)
        took_it = any(event.kind == VULKAN_IN_USE for event in events)
        return took_it and self.program is not None and self.repair != "pytorch"

    @property
    def rdna1(self) -> tuple[Card, ...]:
        """The RDNA1 cards."""
        return tuple(card for card in self.cards if card.is_rdna1)

    @property
    def compute_cards(self) -> tuple[Card, ...]:
        """The GPUs that ROCm should reach. Those too old, or given to a VM, are left out."""
        return tuple(
            card
            for card in self.cards
            if card.is_rdna1
            or card.node
            or (card.gfx and card.pci and card.pci.driver in (None, "amdgpu"))
        )

    @property
    def works(self) -> bool:
        """Whether the compute driver is known to have taken the cards that matter."""
        report = self.machine.report
        if report and not report.has_rocminfo:
            return False
        cards = self.rdna1 or self.compute_cards
        return self.machine.driver.loaded and bool(cards) and all(card.node for card in cards)

    @property
    def variables(self) -> Mapping[str, str]:
        """The ROCm variables that the program runs under."""
        return self.machine.environment.variables


def _access(machine: Machine, path: str) -> Access:
    return next((device.access for device in machine.devices if device.path == path), "ok")


def _render_access(machine: Machine, minor: int | None) -> Access:
    if minor:
        return _access(machine, render_node(minor))
    return "ok"


def _number(machine: Machine, runtime: Runtime, cards: list[Card]) -> dict[int, Card]:
    """Return the cards that the runtime keeps, by their KFD node.

    The runtime leaves out the nodes that it cannot reach, and numbers the rest anew, CPUs included.
    """
    by_node = {card.node.index: card for card in cards if card.node}
    usable = (
        node
        for node in machine.nodes
        if not node.denied
        and _render_access(machine, node.properties.get("drm_render_minor")) in ("ok", "denied")
    )
    variables = machine.environment.variables
    kept: dict[int, Card] = {}
    for node_id, node in enumerate(usable):
        if is_gpu(node):
            names = [OVERRIDE]
            if runtime.reads_per_node:
                names.insert(0, f"{OVERRIDE}_{node_id}")
            override = next((name for name in names if name in variables), None)
            card = by_node[node.index]
            kept[node.index] = replace(
                card, node_id=node_id, override=override, rocr_index=len(kept)
            )
    return kept


def _starts(machine: Machine, runtime: Runtime, cards: list[Card]) -> bool:
    """Return whether the runtime starts. One forbidden render node or bad override stops it."""
    values = (machine.environment.variables[card.override] for card in cards if card.override)
    return (
        machine.driver.loaded
        and _access(machine, KFD) == "ok"
        and all(_render_access(machine, card.render_minor) == "ok" for card in cards)
        and all(runtime.read(value) is not None for value in values)
    )


def _target(card: Card, runtime: Runtime, variables: Mapping[str, str]) -> str | None:
    asked = runtime.read(variables[card.override]) if card.override else None
    if asked is not None and asked != _NO_OVERRIDE:
        if runtime.knows(asked):
            return hardware.target_name(asked)
        return None
    too_new = card.gfx is not None and runtime.predates(hardware.target_version(card.gfx))
    return None if too_new else card.gfx


def _present(machine: Machine, runtime: Runtime, kept: dict[int, Card]) -> dict[int, Card]:
    """Apply the visibility variables and the overrides to the cards.

    First ROCr filters the cards and drops those of unknown targets. Then HIP filters what is left.
    """
    variables = machine.environment.variables
    targets = {index: _target(card, runtime, variables) for index, card in kept.items()}

    def unique_ids(nodes: list[int]) -> list[int]:
        return [kept[index].kfd("unique_id") or 0 for index in nodes]

    nodes = list(kept)
    chosen = visibility.rocr_visible(variables.get(ROCR_VISIBLE), unique_ids(nodes))
    in_rocr = [nodes[position] for position in chosen]
    agents = [index for index in in_rocr if targets[index]]
    hip_variable = HIP_VISIBLE if HIP_VISIBLE in variables else CUDA_VISIBLE
    chosen = visibility.hip_visible(variables.get(hip_variable), unique_ids(agents))
    in_hip = [agents[position] for position in chosen]
    starts = _starts(machine, runtime, list(kept.values()))

    def present(index: int, card: Card) -> Card:
        if index not in in_rocr:
            return replace(card, hidden_by=ROCR_VISIBLE)
        if index not in agents:  # The runtime does not know its target.
            return card
        if index not in in_hip:
            return replace(card, hidden_by=hip_variable)
        if not starts:
            return card
        return replace(card, hip_index=in_hip.index(index), effective_gfx=targets[index])

    return {index: present(index, card) for index, card in kept.items()}


def _has_fine_pool(card: Card, variables: Mapping[str, str]) -> bool:
    """Return whether a card gets a fine-grained VRAM pool.

    In ROCr's `InitRegionList`, only a hive id or the variable gives one. The target and the bank's
    flags do not matter.
    """
    has_banks = card.node is not None and card.kfd("mem_banks_count") != 0
    return has_banks and (card.hive_id != 0 or variables.get(FINE_GRAIN) == "1")


def assess(machine: Machine) -> Situation:
    """Predict what ROCm will make of each of the machine's GPUs."""
    runtime = Runtime(machine.stack.runtime_version)
    found = find_cards(machine)
    seen = _present(machine, runtime, _number(machine, runtime, found))
    variables = machine.environment.variables
    cards = []
    for card in found:
        as_seen = seen.get(card.node.index, card) if card.node else card
        cards.append(replace(as_seen, fine_grained_vram=_has_fine_pool(card, variables)))
    return Situation(machine, tuple(cards), runtime, program_of(machine), platform_of(machine))
