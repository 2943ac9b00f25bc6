"""Join what PCI and KFD say of each GPU into one record."""

from rdna1fix.diagnosis import hardware
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import PciDevice
from rdna1fix.probes.hardware.kfd import KfdNode
from rdna1fix.probes.hardware.pci import slot_at
from rdna1fix.probes.machine import Machine

_NO_ATOMICS = 0b1100  # for 32 and for 64 bits
_FLAGS_VALID = 0b0001  # without it, user space ignores a link's flags
_VRAM_HEAPS = (1, 2)


@frozen
class Card:
    """An AMD GPU. The fields from `node_id` on say what ROCm will make of it."""

    pci_slot: str | None
    device_id: int | None
    gfx: str | None
    pci: PciDevice | None = None
    node: KfdNode | None = None
    links_without_atomics: tuple[tuple[int, int], ...] = ()
    """Each link's flags, after the number of the node that it starts from."""
    node_id: int | None = None
    """Its number in `HSA_OVERRIDE_GFX_VERSION_<n>`; None if the runtime passes it over."""
    override: str | None = None
    """The name of the override variable that reaches it."""
    hidden_by: str | None = None
    """The name of the visibility variable that hides it."""
    rocr_index: int | None = None
    """Its number in ROCR_VISIBLE_DEVICES."""
    hip_index: int | None = None
    """Its number in `torch.cuda`."""
    effective_gfx: str | None = None
    fine_grained_vram: bool | None = False
    model: str | None = None
    """What a pasted text calls it."""

    @property
    def name(self) -> str:
        """A name for people. Nothing is decided by it."""
        chip = hardware.CHIPS.get(self.device_id or 0)
        return chip.name if chip else self.model or "AMD GPU"

    @property
    def label(self) -> str:
        """A short description for a sentence, such as `gfx1010 GPU at 0000:03:00.0`."""
        label = f"{self.gfx or 'AMD'} GPU"
        if self.pci_slot:
            return f"{label} at {self.pci_slot}"
        return label

    @property
    def family(self) -> str | None:
        """The family, such as `RDNA1`, or None if it is unknown."""
        return hardware.family(self.gfx)

    @property
    def is_rdna1(self) -> bool:
        """Whether the card's real target is an RDNA1 one."""
        return self.family == hardware.RDNA1

    @property
    def integrated(self) -> bool:
        """Whether the GPU is part of a CPU."""
        return hardware.is_integrated(self.gfx) or bool(self.kfd("cpu_cores_count"))

    @property
    def hive_id(self) -> int:
        """The id of the XGMI hive that the card is in, or 0."""
        return self.kfd("hive_id") or 0

    @property
    def render_minor(self) -> int | None:
        """The number N of its /dev/dri/renderDN."""
        if minor := self.kfd("drm_render_minor"):
            return minor
        return self.pci.render_minor if self.pci else None

    @property
    def compute_units(self) -> int | None:
        """How many compute units KFD reports."""
        simds, per_unit = self.kfd("simd_count"), self.kfd("simd_per_cu")
        if simds and per_unit:
            return simds // per_unit
        return None

    @property
    def vram_total(self) -> int | None:
        """The bytes of VRAM, as the driver reports them, or else as KFD does."""
        if self.pci and self.pci.vram_total:
            return self.pci.vram_total
        if not self.node:
            return None
        banks = [bank for bank in self.node.banks if bank.heap_type in _VRAM_HEAPS]
        return sum(bank.size or 0 for bank in banks) or None

    @property
    def atomics(self) -> bool | None:
        """Whether its link has PCIe atomics; None where no link tells."""
        if self.links_without_atomics:
            return False
        if self.node and any((link.flags or 0) & _FLAGS_VALID for link in self.node.links):
            return True
        return None

    def kfd(self, name: str) -> int | None:
        """Return a property of the card's KFD node, or None if it has none."""
        if self.node:
            return self.node.properties.get(name)
        return None


def is_gpu(node: KfdNode) -> bool:
    """Return whether a node that could be read is a GPU, or an APU's one node."""
    return bool(node.properties.get("simd_count") or node.properties.get("device_id"))


def _slot(node: KfdNode) -> str | None:
    location = node.properties.get("location_id")
    return slot_at(location, node.properties.get("domain", 0))


def _device_of(node: KfdNode, by_slot: dict[str, PciDevice]) -> PciDevice | None:
    """Return the PCI device of a node.

    It is found by its slot, or by its render node because old kernels give no PCI domain. A
    partition of a GPU belongs to the device with function 0.
    """
    slot, minor = _slot(node) or "", node.properties.get("drm_render_minor")
    by_minor = (device for device in by_slot.values() if minor and device.render_minor == minor)
    return by_slot.get(slot) or next(by_minor, None) or by_slot.get(slot[:-1] + "0")


def _links_without_atomics(node: KfdNode, cpus: list[KfdNode]) -> tuple[tuple[int, int], ...]:
    """Return the links between this GPU and a CPU, in either direction, that lack atomics."""
    cpu_numbers = {cpu.index for cpu in cpus}
    links = [(node.index, link.flags or 0) for link in node.links if link.node_to in cpu_numbers]
    for cpu in cpus:
        links += [(cpu.index, link.flags or 0) for link in cpu.links if link.node_to == node.index]
    return tuple(
        (start, flags) for start, flags in links if flags & _FLAGS_VALID and flags & _NO_ATOMICS
    )


def _pci_order(card: Card) -> tuple[bool, int, str]:
    """Return a key that sorts cards by slot. A longer slot has a higher PCI domain."""
    slot = card.pci_slot or ""
    return not slot, len(slot), slot


def find_cards(machine: Machine) -> list[Card]:
    """Return every AMD GPU in PCI order, also those that only PCI or only KFD knows."""
    by_slot = {device.slot: device for device in machine.pci}
    cpus = [node for node in machine.nodes if not node.denied and not is_gpu(node)]
    cards = []
    for node in filter(is_gpu, machine.nodes):
        device = _device_of(node, by_slot)
        device_id, slot = node.properties.get("device_id"), _slot(node)
        if device:
            device_id, slot = device.device_id, device.slot
        gfx = hardware.identify(device_id, node.properties.get("gfx_target_version"))
        cards.append(Card(slot, device_id, gfx, device, node, _links_without_atomics(node, cpus)))
    in_kfd = {card.pci_slot for card in cards}
    for device in machine.pci:
        if device.slot not in in_kfd:
            gfx = hardware.identify(device.device_id, None)
            cards.append(Card(device.slot, device.device_id, gfx, device))
    return sorted(cards, key=_pci_order)
