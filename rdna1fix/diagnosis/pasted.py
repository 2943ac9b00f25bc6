"""Work out the GPUs of a machine from a pasted text. What it does not say stays unknown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from rdna1fix.diagnosis import hardware, queues
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.evidence import of_line
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.owner import program_of
from rdna1fix.diagnosis.runtime import parse_override
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.probes.facts import KERNEL_QUOTE, Environment, GpuMention, Line, PastedReport
from rdna1fix.probes.hardware.kfd import NODES, KfdNode
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.settings.variables import (
    FINE_GRAIN,
    OVERRIDE,
    ROCR_VISIBLE,
    VISIBILITY,
    is_override,
)

_IN_WORDS = ("prose", "aside")
#: Words by which a line is somebody's speech, and not a program's output.
_SPEECH = re.compile(r"(?i)\b(?:I|my|mine|me|on|with|for|here)\b")


def _real(gpu: GpuMention) -> str | None:
    """Return a GPU's real target, from its PCI id or its name. An override changes neither."""
    chip = hardware.CHIPS.get(gpu.device_id or 0)
    if chip:
        return chip.gfx
    return hardware.target_named(gpu.name)


def _is_rdna1(gpu: GpuMention) -> bool:
    return hardware.family(_real(gpu)) == hardware.RDNA1


def _is_same(known: GpuMention, other: GpuMention) -> bool:
    """Return whether two mentions are of the same GPU."""
    for place in ("slot", "node", "device_id"):
        if getattr(known, place) and getattr(other, place):
            return bool(getattr(known, place) == getattr(other, place))
    ours, theirs = _real(known), _real(other)
    if ours and theirs:
        return ours == theirs
    if known.shown and known.shown in (theirs, other.shown):
        return not (known.printer == other.printer == "rocminfo" and known.name != other.name)
    # A bare target is of the card that is named elsewhere, unless an integrated GPU has it.
    if ours:
        bare = other.shown
    elif theirs and not known.device_id:
        bare = known.shown
    else:
        return False
    return bool(bare) and hardware.is_integrated(bare) == hardware.is_integrated(ours or theirs)


def _spoken_cards(mentions: Sequence[GpuMention], override: str | None) -> list[GpuMention]:
    """Return the cards that the writer names in words, and that seem to be their own.

    People also write about others' cards, so words count only if no output names a card. Then we
    take the cards whose targets the output shows, or else the first RDNA1 card. A target that the
    override asks for points to no card.
    """
    printed = [gpu for gpu in mentions if gpu.printer not in _IN_WORDS]
    if any(not hardware.is_integrated(gfx) for gfx in filter(None, map(_real, printed))):
        return []
    spoken = [gpu for gpu in mentions if gpu.printer == "prose" and _real(gpu)]
    targets = {gpu.shown for gpu in printed}
    targets.discard(None)
    if asked := parse_override(override or ""):
        targets.discard(hardware.target_name(asked))
    models = [gpu for gpu in spoken if _real(gpu) in targets and gpu.name != _real(gpu)]
    return models or sorted(spoken, key=lambda gpu: not _is_rdna1(gpu))[:1]


def _merged(mentions: Sequence[GpuMention], override: str | None) -> list[GpuMention]:
    """Return each of the writer's cards once, with all that its mentions say."""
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
    """Return a GPU's target.

    One with no known name is taken for what ROCm shows, unless that is a usual target of the
    override.
    """
    if real := _real(gpu):
        return real
    if gpu.shown in hardware.OVERRIDE_TARGETS:
        return None
    return gpu.shown


def _is_renamed(gpu: GpuMention) -> bool:
    """Return whether ROCm shows a GPU as another target than its real one.

    Integrated GPUs do not count. Releases of ROCm disagree about them, even with no override.
    """
    real = _real(gpu)
    both_integrated = hardware.is_integrated(real) and hardware.is_integrated(gpu.shown)
    return bool(real and gpu.shown and real != gpu.shown and not both_integrated)


def _is_for_another_card(report: PastedReport, setting: Line) -> bool:
    """Return whether a setting follows words about another card, in a text that has both."""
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
        simd_per_cu=1 if gpu.units else None,
    )
    if kernel:
        known |= queues.usual_properties(kernel, _target(gpu) or "", gpu.units)
    return KfdNode(index, {name: value for name, value in known.items() if value})


def _decidable(report: PastedReport, name: str, value: str) -> bool:
    """Return whether the text says enough to judge a variable.

    One that selects GPUs by number can be judged only if the text lists them all.
    """
    if name in VISIBILITY:
        all_listed = any(gpu.printer in ("rocminfo", "lspci") for gpu in report.gpus)
        return value in ("", "-1") or (all_listed and name != ROCR_VISIBLE)
    return name == OVERRIDE or not is_override(name) or any(gpu.node for gpu in report.gpus)


def _as_told(card: Card, gpu: GpuMention, stated: Mapping[str, str]) -> Card:
    """Return the card with what the text shows, unless a stated variable decides that."""
    effective = gpu.shown
    if card.hidden_by or card.override in stated:
        effective = card.effective_gfx
    pool = gpu.fine_grained
    if stated.get(FINE_GRAIN) == "1":
        pool = True
    model = None if gpu.name == card.gfx else gpu.name
    return replace(
        card, pci_slot=gpu.slot, effective_gfx=effective, fine_grained_vram=pool, model=model
    )


def assess_report(machine: Machine) -> Situation:
    """Return the situation of a machine that is known only from a pasted text.

    1. Make a KFD node for each GPU that the text mentions.
    2. Predict what ROCm will do, as for any machine.
    3. Replace the predictions that the text does not support with what it says.
    """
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
    program = program_of(machine)
    kernel = None
    if program is None or program.repair == "pytorch":
        kernel = machine.system.kernel  # It matters only for the choice of a PyTorch.
    cpus = (KfdNode(index, {"cpu_cores_count": 1}) for index in range(first))
    nodes = (*cpus, *(_node(index, gpu, kernel) for index, gpu in gpus.items()))
    told = replace(report, quotes=quotes)
    now = assess(replace(machine, nodes=nodes, environment=Environment(variables), report=told))
    cards = [_as_told(card, gpus[card.node.index], stated) for card in now.cards if card.node]
    return replace(now, cards=tuple(sorted(cards, key=lambda card: card.pci_slot or "~")))


def quoting(machine: Machine, finding: Finding) -> Finding:
    """Return the finding with lines of the pasted text as evidence, in place of files."""
    quotes = machine.report.quotes if machine.report else {}

    def quoted(evidence: Evidence) -> Evidence:
        for key, line in quotes.items():
            is_in_folder = key.endswith("/") and evidence.source.startswith(key)
            if evidence.source == key or is_in_folder:
                return of_line(line)
        return evidence

    seen = [quoted(evidence) for evidence in finding.evidence]
    if finding.id == queues.FINDING and KERNEL_QUOTE in quotes:
        seen.append(of_line(quotes[KERNEL_QUOTE]))
    return replace(finding, evidence=tuple(dict.fromkeys(seen)))
