"""The GPUs of a machine that is known from a pasted text. What that does not say stays unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from rdna1fix.diagnosis import hardware, queues
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.evidence import of_line
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.owner import program_of
from rdna1fix.diagnosis.runtime import parse_override
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.probes.environment import FINE_GRAIN, OVERRIDE, ROCR_VISIBLE, VISIBILITY, is_override
from rdna1fix.probes.facts import Environment, GpuMention, Line, PastedReport
from rdna1fix.probes.kfd import NODES, KfdNode
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.pasted import KERNEL
from rdna1fix.text import regex

_IN_WORDS = ("prose", "aside")
#: Words by which a line is somebody's speech, and not a program's output.
_SPEECH = regex(r"(?i)\b(?:I|my|mine|me|on|with|for|here)\b")


def _real(gpu: GpuMention) -> str | None:
    """An override changes the target that is shown, but neither the PCI id nor the name."""
    chip = hardware.CHIPS.get(gpu.device_id or 0)
    return chip.gfx if chip else hardware.target_named(gpu.name)


def _is_rdna1(gpu: GpuMention) -> bool:
    return hardware.family(_real(gpu)) == hardware.RDNA1


def _is_same(known: GpuMention, other: GpuMention) -> bool:
    for place in ("slot", "node", "device_id"):
        if getattr(known, place) and getattr(other, place):
            return bool(getattr(known, place) == getattr(other, place))
    ours, theirs = _real(known), _real(other)
    if ours and theirs:
        return ours == theirs
    if known.shown and known.shown in (theirs, other.shown):
        return not (known.printer == other.printer == "rocminfo" and known.name != other.name)
    # A bare target is of the card that is named elsewhere, unless an integrated GPU has it.
    bare = other.shown if ours else known.shown if theirs and not known.device_id else None
    return bool(bare) and hardware.is_integrated(bare) == hardware.is_integrated(ours or theirs)


def _spoken_cards(mentions: Sequence[GpuMention], override: str | None) -> list[GpuMention]:
    """The cards in prose that are the writer's. Prose may speak of anybody's cards.

    So it counts only if no output names a card. Then the cards count whose targets the output has,
    or else the first RDNA1 card. A target that the override asks for points to no card.
    """
    printed = [gpu for gpu in mentions if gpu.printer not in _IN_WORDS]
    if any(not hardware.is_integrated(gfx) for gfx in filter(None, map(_real, printed))):
        return []
    spoken = [gpu for gpu in mentions if gpu.printer == "prose" and _real(gpu)]
    asked = parse_override(override or "")
    targets = {gpu.shown for gpu in printed} - {asked and hardware.target_name(asked)}
    models = [gpu for gpu in spoken if _real(gpu) in targets and gpu.name != _real(gpu)]
    return models or sorted(spoken, key=lambda gpu: not _is_rdna1(gpu))[:1]


def _merged(mentions: Sequence[GpuMention], override: str | None) -> list[GpuMention]:
    """Each of the writer's cards once."""
    spoken = _spoken_cards(mentions, override)
    printed = [gpu for gpu in mentions if gpu.printer not in _IN_WORDS]
    named = [gpu for gpu in printed if gpu.printer != "target"]
    gpus: list[GpuMention] = []
    for gpu in (*named, *spoken, *(gpu for gpu in printed if gpu.printer == "target")):
        same = [n for n, known in enumerate(gpus) if _is_same(known, gpu)]
        at = min(same, key=lambda n: gpu.shown not in (_real(gpus[n]), gpus[n].shown), default=None)
        if at is None:
            gpus.append(gpu)
        else:
            lacking = (f.name for f in fields(gpu) if getattr(gpus[at], f.name) is None)
            gpus[at] = replace(gpus[at], **{name: getattr(gpu, name) for name in lacking})
    return gpus


def _target(gpu: GpuMention) -> str | None:
    """A card of no known name is taken for what it is shown as, unless overrides name that."""
    return _real(gpu) or (None if gpu.shown in hardware.OVERRIDE_TARGETS else gpu.shown)


def _is_renamed(gpu: GpuMention) -> bool:
    """Releases of ROCm disagree about the targets of integrated GPUs, without any override."""
    real = _real(gpu)
    both_integrated = hardware.is_integrated(real) and hardware.is_integrated(gpu.shown)
    return bool(real and gpu.shown and real != gpu.shown and not both_integrated)


def _is_for_another_card(report: PastedReport, setting: Line) -> bool:
    """Whether a setting follows words about a card that is not RDNA1, in a text that has both."""
    earlier = [
        gpu
        for gpu in report.gpus
        if gpu.printer == "prose" or (gpu.printer == "aside" and gpu.line.number == setting.number)
        if _real(gpu) and gpu.line.number <= setting.number
    ]
    last = max((gpu.line.number for gpu in earlier), default=0)
    nearest = [gpu for gpu in earlier if gpu.line.number == last]
    is_speech = bool(nearest) and _SPEECH.search(nearest[0].line.text) is not None
    has_rdna1 = any(_is_rdna1(gpu) for gpu in report.gpus if gpu.printer != "aside")
    return is_speech and has_rdna1 and not any(map(_is_rdna1, nearest))


def _node(index: int, gpu: GpuMention, kernel: str | None) -> KfdNode:
    major, minor, step = hardware.target_version(_target(gpu) or "gfx000")
    known = dict(
        gfx_target_version=major * 10000 + minor * 100 + step,
        device_id=gpu.device_id,
        simd_count=gpu.units or 1,
        simd_per_cu=gpu.units and 1,
    )
    if kernel:
        known |= queues.usual_properties(kernel, _target(gpu) or "", gpu.units)
    return KfdNode(index, {name: value for name, value in known.items() if value})


def _decidable(report: PastedReport, name: str, value: str) -> bool:
    """A variable that numbers the GPUs says nothing unless the text lists them all."""
    if name in VISIBILITY:
        all_listed = any(gpu.printer in ("rocminfo", "lspci") for gpu in report.gpus)
        return value in ("", "-1") or (all_listed and name != ROCR_VISIBLE)
    return name == OVERRIDE or not is_override(name) or any(gpu.node for gpu in report.gpus)


def _as_told(card: Card, gpu: GpuMention, stated: Mapping[str, str]) -> Card:
    effective = card.effective_gfx if card.hidden_by or card.override in stated else gpu.shown
    pool = True if stated.get(FINE_GRAIN) == "1" else gpu.fine_grained
    model = None if gpu.name == card.gfx else gpu.name
    return replace(
        card, pci_slot=gpu.slot, effective_gfx=effective, fine_grained_vram=pool, model=model
    )


def assess_report(machine: Machine) -> Situation:
    """Stand a node in for each GPU, predict as for any machine, and keep only what was told."""
    report = machine.report
    assert report is not None
    quotes = dict(report.quotes)
    given = {
        name: value
        for name, value in machine.environment.variables.items()
        if name not in quotes or not _is_for_another_card(report, quotes[name])
    }
    found = _merged(report.gpus, given.get(OVERRIDE))
    first = min((gpu.node for gpu in found if gpu.node), default=1)
    gpus = dict(enumerate(found, first))
    stated = {name: value for name, value in given.items() if _decidable(report, name, value)}
    variables = dict(stated)
    for index, gpu in gpus.items():
        quotes[f"{NODES}/{index}/"] = gpu.line
        if gpu.shown and _is_renamed(gpu) and not any(map(is_override, variables)):
            variables[OVERRIDE] = ".".join(map(str, hardware.target_version(gpu.shown)))
            shows = f"ROCm calls a {_real(gpu)} GPU {gpu.shown}, as {OVERRIDE} makes it do"
            quotes[OVERRIDE] = replace(gpu.line, text=shows)
    program = program_of(machine)  # the kernel matters only for the choice of a PyTorch
    kernel = machine.system.kernel if program is None or program.repair == "pytorch" else None
    cpus = (KfdNode(index, {"cpu_cores_count": 1}) for index in range(first))
    nodes = (*cpus, *(_node(index, gpu, kernel) for index, gpu in gpus.items()))
    told = replace(report, quotes=quotes)
    now = assess(replace(machine, nodes=nodes, environment=Environment(variables), report=told))
    cards = [_as_told(card, gpus[card.node.index], stated) for card in now.cards if card.node]
    return replace(now, cards=tuple(sorted(cards, key=lambda card: card.pci_slot or "~")))


def quoting(machine: Machine, finding: Finding) -> Finding:
    """With the text's own lines for evidence, in place of files that nobody has read."""
    quotes = machine.report.quotes if machine.report else {}

    def quoted(evidence: Evidence) -> Evidence:
        source = evidence.source
        keys = (
            key for key in quotes if source == key or (key[-1] == "/" and source.startswith(key))
        )
        return next((of_line(quotes[key]) for key in keys), evidence)

    seen = [*map(quoted, finding.evidence)]
    if finding.id == queues.FINDING and KERNEL in quotes:
        seen.append(of_line(quotes[KERNEL]))
    return replace(finding, evidence=tuple(dict.fromkeys(seen)))
