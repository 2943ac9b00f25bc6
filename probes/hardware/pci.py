"""Find AMD's GPUs on the PCI bus, and their render nodes."""

import re

from rdna1fix import debug
from rdna1fix.probes.facts import PciDevice
from rdna1fix.probes.tree import Tree, unsigned

DEVICES = "/sys/bus/pci/devices"
AMD = 0x1002
_GPU_CLASSES = (0x03, 0x12)  # display controllers and accelerators; not a card's bridges or audio
_RENDER_NODE = re.compile(r"renderD([0-9]{1,7})")


def _from_udev() -> dict[str, list[str]] | None:
    """Ask libudev for each AMD device's slot and DRM nodes. Return None if it cannot be used."""
    try:
        import pyudev  # It takes 9 ms to import, and only a live machine needs it.

        context = pyudev.Context()
        devices = context.list_devices(subsystem="pci").match_attribute("vendor", f"{AMD:#06x}")
        found: dict[str, list[str]] = {device.sys_name: [] for device in devices}
        for node in context.list_devices(subsystem="drm"):
            if (parent := node.find_parent("pci")) is not None and parent.sys_name in found:
                found[parent.sys_name].append(node.sys_name)
    except (ImportError, OSError):
        debug.swallowed()
        return None
    return found


def _from_sysfs(tree: Tree) -> dict[str, list[str]]:
    return {
        slot: tree.names(f"{DEVICES}/{slot}/drm")
        for slot in tree.names(DEVICES)
        if tree.number(f"{DEVICES}/{slot}/vendor", 16, required=True) == AMD
    }


def _bar_size(tree: Tree, folder: str) -> int | None:
    """Return the size of BAR 0, the part of VRAM that the CPU can reach."""
    words = (tree.text(f"{folder}/resource") or "").split()
    if not words:
        return None
    start = unsigned(words[0], 16)
    end = unsigned(words[1], 16) if len(words) > 1 else None
    if start is None or end is None:
        tree.note(f"{folder}/resource", "unparsable", "no address range")
        return None
    return end - start + 1 if end > start else None


def slot_at(location: int | None, domain: int = 0) -> str | None:
    """Return the PCI slot for KFD's `location_id`, which rocminfo prints as BDFID."""
    if not location:
        return None
    bus, device, function = (location >> 8) & 0xFF, (location >> 3) & 0x1F, location & 7
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


def _device(tree: Tree, slot: str, drm_nodes: list[str]) -> PciDevice | None:
    folder = f"{DEVICES}/{slot}"
    kind = tree.number(f"{folder}/class", 16, required=True)
    device_id = tree.number(f"{folder}/device", 16, required=True)
    if kind is None or kind >> 16 not in _GPU_CLASSES or device_id is None:
        return None
    minors = [int(match[1]) for match in map(_RENDER_NODE.fullmatch, drm_nodes) if match]
    return PciDevice(
        slot=slot,
        device_id=device_id,
        revision=tree.number(f"{folder}/revision", 16),
        driver=tree.link_name(f"{folder}/driver"),
        render_minor=min(minors, default=None),
        vram_total=tree.number(f"{folder}/mem_info_vram_total"),
        vram_used=tree.number(f"{folder}/mem_info_vram_used"),
        vram_visible=tree.number(f"{folder}/mem_info_vis_vram_total"),
        bar_size=_bar_size(tree, folder),
        vbios=tree.word(f"{folder}/vbios_version"),
    )


def probe_pci(tree: Tree, by_udev: bool = True) -> tuple[PciDevice, ...]:
    """Return AMD's GPUs in slot order. libudev is asked only on a live machine that has one."""
    found = _from_sysfs(tree)
    if found and tree.live and by_udev:
        found = _from_udev() or found
    devices = (_device(tree, slot, found[slot]) for slot in sorted(found))
    return tuple(device for device in devices if device)
