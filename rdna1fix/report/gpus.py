"""The terminal view of the GPUs."""

from rdna1fix import text
from rdna1fix.diagnosis import hardware
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.report.cards import UNKNOWN, bar_size, device_id_text, seen_as, vram
from rdna1fix.report.layout import QUIET, STRONG, Block, Paragraph, commands, words


def _memory(card: Card) -> str:
    total, used, free, pressure = vram(card)
    if total is None or used is None or free is None:
        return text.size(total) if total else UNKNOWN
    return (
        f"{text.size(total)}: {text.size(used)} used, {text.size(free)} free, {pressure} pressure"
    )


def _details(card: Card) -> dict[str, object]:
    bar = bar_size(card)
    numbers = {
        "torch.cuda device": card.hip_index,
        "ROCR_VISIBLE_DEVICES": card.rocr_index,
        "override node": card.node_id,
    }
    firmware = {"MEC": card.kfd("fw_version"), "SDMA": card.kfd("sdma_fw_version")}
    firmware_text = [f"{name} {value}" for name, value in firmware.items() if value is not None]
    firmware_text += [f"VBIOS {card.pci.vbios}"] if card.pci and card.pci.vbios else []
    return {
        "Family": (card.family or UNKNOWN) + (", integrated" if card.integrated else ""),
        "Target": f"{card.gfx or UNKNOWN}, {seen_as(card)}",
        "Known as": ", ".join(f"{k} {n}" for k, n in numbers.items() if n is not None) or None,
        "Compute units": card.compute_units or UNKNOWN,
        "Wavefront": card.kfd("wave_front_size") or UNKNOWN,
        "VRAM": _memory(card),
        "Fine-grained": "has a pool" if card.fine_grained_vram else "no pool (usual on PCIe)",
        "BAR": text.size(bar) if bar else UNKNOWN,
        "Firmware": ", ".join(firmware_text) or UNKNOWN,
        "PCIe atomics": {True: "yes", False: "no", None: UNKNOWN}[card.atomics],
        "Lacks": ", ".join(hardware.lacks(card.gfx)) or None,
    }


def gpus_view(situation: Situation) -> Block:
    """Each GPU with all that we know of it."""
    if not situation.cards:
        example = commands(["rdna1fix gpus --example rx5600xt"])
        return [Paragraph("This machine has no AMD GPU. To see a made-up one:"), *example]
    block: Block = []
    for card in situation.cards:
        heading = f"{card.pci_slot or 'no slot'}  {card.name}  {device_id_text(card) or ''}"
        block += ["", Paragraph(words(heading, STRONG))]
        for name, value in _details(card).items():
            if value is not None:
                block.append(Paragraph(str(value), 2, words(name.ljust(15), QUIET)))
    return block[1:]
