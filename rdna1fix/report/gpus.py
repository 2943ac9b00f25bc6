"""Describe a GPU in one line, in full, or in JSON."""

from rdna1fix import text
from rdna1fix.diagnosis import hardware
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.report.layout import QUIET, Block, Paragraph, commands, styled, words

UNKNOWN = "unknown"
_PRESSURES = ((0.5, "low"), (0.85, "moderate"))


def _memory(card: Card) -> str:
    total, used, free, pressure = vram(card)
    if total is None or used is None or free is None:
        if total:
            return text.size(total)
        return UNKNOWN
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
    if card.pci and card.pci.vbios:
        firmware_text.append(f"VBIOS {card.pci.vbios}")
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
    """Show each GPU in full."""
    if not situation.cards:
        example = commands(["rdna1fix gpus --example rx5600xt"])
        return ["This machine has no AMD GPU. To see a made-up one:", *example]
    block: Block = []
    for card in situation.cards:
        heading = f"{card.pci_slot or 'no slot'}  {card.name}  {device_id_text(card) or ''}"
        block += ["", styled(heading)]
        for name, value in _details(card).items():
            if value is not None:
                block.append(Paragraph(str(value), 2, words(name.ljust(15), QUIET)))
    return block[1:]


def vram(card: Card) -> tuple[int | None, int | None, int | None, str | None]:
    """Return the card's total, used and free bytes, and a word for how full it is."""
    total = card.vram_total
    used = None
    if card.pci:
        used = card.pci.vram_used
    if not total or used is None:
        return total, used, None, None
    pressure = next((name for below, name in _PRESSURES if used / total < below), "high")
    return total, used, max(total - used, 0), pressure


def bar_size(card: Card) -> int | None:
    """Return how many bytes of the card's memory the CPU can address, if that is known."""
    if not card.pci:
        return None
    return card.pci.bar_size or card.pci.vram_visible


def device_id_text(card: Card) -> str | None:
    """Return the card's PCI id, such as `0x731f`."""
    if card.device_id is None:
        return None
    return f"{card.device_id:#06x}"


def card_json(card: Card) -> dict[str, object]:
    """Return one entry of `gpus` in the JSON."""
    return {
        "pci_slot": card.pci_slot,
        "device_id": device_id_text(card),
        "name": card.name,
        "family": card.family,
        "integrated": card.integrated,
        "gfx": card.gfx,
        "effective_gfx": card.effective_gfx,
        "fine_grained_vram": card.fine_grained_vram,
        "node_id": card.node_id,
        "hip_index": card.hip_index,
        "compute_units": card.compute_units,
        "wavefront_size": card.kfd("wave_front_size"),
        "vram": dict(zip(("total", "used", "free", "pressure"), vram(card), strict=True)),
        "bar_size": bar_size(card),
        "firmware": {
            "mec": card.kfd("fw_version"),
            "sdma": card.kfd("sdma_fw_version"),
            "vbios": card.pci.vbios if card.pci else None,
        },
        "atomics": card.atomics,
        "lacks": list(hardware.lacks(card.gfx)),
    }


def seen_as(card: Card) -> str:
    """Say which target ROCm takes the card for."""
    if card.effective_gfx is None:
        return "not seen by ROCm"
    if card.effective_gfx == card.gfx:
        return "seen as itself"
    return f"taken for {card.effective_gfx}"


def card_line(card: Card, pasted: bool = False) -> str:
    """Describe the card in one line. A `pasted` text may not tell what ROCm sees."""
    seen = None if pasted and not card.effective_gfx else seen_as(card)
    return ", ".join(filter(None, (card.name, device_id_text(card), card.gfx or UNKNOWN, seen)))
