"""A GPU in figures, in a line and in JSON."""

from rdna1fix.diagnosis import hardware
from rdna1fix.diagnosis.cards import Card

UNKNOWN = "unknown"
_PRESSURES = ((0.5, "low"), (0.85, "moderate"))


def vram(card: Card) -> tuple[int | None, int | None, int | None, str | None]:
    """Total, used, free and pressure."""
    total, used = card.vram_total, card.pci.vram_used if card.pci else None
    if not total or used is None:
        return total, used, None, None
    pressure = next((name for below, name in _PRESSURES if used / total < below), "high")
    return total, used, max(total - used, 0), pressure


def bar_size(card: Card) -> int | None:
    """The BAR's own size, else that of the VRAM that the CPU can see through it."""
    return (card.pci.bar_size or card.pci.vram_visible) if card.pci else None


def device_id_text(card: Card) -> str | None:
    """Such as `0x731f`."""
    return None if card.device_id is None else f"{card.device_id:#06x}"


def card_json(card: Card) -> dict[str, object]:
    """A GPU in the JSON of `gpus` and `diagnose`."""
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
    """What ROCm makes of it."""
    if card.effective_gfx is None:
        return "not seen by ROCm"
    return "seen as itself" if card.effective_gfx == card.gfx else f"taken for {card.effective_gfx}"


def card_line(card: Card) -> str:
    """A GPU in one line."""
    return f"{card.name}, {device_id_text(card) or 'no id'}, {card.gfx or UNKNOWN}, {seen_as(card)}"
