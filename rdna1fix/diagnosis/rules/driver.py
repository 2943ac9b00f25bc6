"""Check that amdgpu runs, and that KFD has accepted the card."""

from collections.abc import Iterator

from rdna1fix.diagnosis import evidence
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.hardware.kfd import NODES
from rdna1fix.probes.hardware.pci import DEVICES
from rdna1fix.probes.system.driver import CMDLINE
from rdna1fix.probes.system.install_records import MODULE

_KERNEL_LOG = "sudo dmesg | grep -iE 'amdgpu|kfd'"
_FIRMWARE_WITHOUT_ATOMICS = 145  # `no_atomic_fw_version` for Navi 1x, in kfd_device.c


def _other_driver(card: Card) -> str | None:
    if card.pci and card.pci.driver != "amdgpu":
        return card.pci.driver
    return None


def driver_not_loaded(situation: Situation) -> Iterator[Finding]:
    """Report that the amdgpu driver is not loaded."""
    if situation.compute_cards and not situation.machine.driver.loaded:
        where = " on the host" if situation.machine.system.container else ""
        yield Finding(
            "driver-not-loaded",
            "The amdgpu driver is not loaded, so ROCm has no GPU.",
            (Evidence(f"{MODULE}/initstate", "absent"),),
            f"Load it{where}. If that fails, the kernel's log says why.",
            ("sudo modprobe amdgpu", _KERNEL_LOG),
        )


def driver_blacklisted(situation: Situation) -> Iterator[Finding]:
    """Report a modprobe rule or a kernel argument that keeps amdgpu from loading."""
    driver, system = situation.machine.driver, situation.machine.system
    if not situation.compute_cards or not driver.blocks:
        return
    files = [line for line in driver.blocks if line.path != CMDLINE]
    commands = []
    advice = ""
    cause = "The kernel command line"
    if files:
        commands += [evidence.edit_command(line) for line in files]
        commands += system.family.rebuild_initramfs
        advice = "Remove that line, rebuild the initramfs and reboot. "
        cause = "A modprobe file"
    summary = f"{cause} keeps amdgpu from loading at boot"
    if driver.loaded:
        summary += ", though it is loaded now"
    if len(files) < len(driver.blocks):
        advice += "Take that word out of the boot loader's settings (for GRUB, as below)."
        commands += ["sudoedit /etc/default/grub", *system.family.update_grub]
    yield Finding(
        "driver-blacklisted",
        f"{summary}.",
        tuple(map(evidence.of_line, driver.blocks)),
        advice.strip(),
        tuple(dict.fromkeys(commands)),
    )


def kfd_rejected_gpu(situation: Situation) -> Iterator[Finding]:
    """Report an RDNA1 card that is on the PCI bus, but not in KFD's topology."""
    machine = situation.machine
    unread = any(not node.properties for node in machine.nodes) or any(
        gap.path.endswith("/topology/nodes") for gap in machine.gaps
    )
    if not machine.driver.loaded:
        return
    for card in situation.rdna1:
        other = _other_driver(card)
        if card.node or (unread and not other):  # a node that we cannot read may be this card's
            continue
        seen = [evidence.of_identity(card), Evidence(NODES, f"no node for {card.pci_slot}")]
        if other:
            seen.append(Evidence(f"{DEVICES}/{card.pci_slot}/driver", other))
            advice = f"It is bound to {other}, not amdgpu. Undo that, and reboot."
        else:
            advice = (
                "The kernel's log says why. The usual causes are old firmware without PCIe "
                "atomics, missing firmware, and a kernel that is older than the card."
            )
        yield Finding(
            "kfd-rejected-gpu",
            f"The {card.label} is on the bus, but the compute driver (KFD) did not take it.",
            tuple(seen),
            advice,
            ("sudo dmesg | rdna1fix diagnose --log -",),
        )


def pcie_atomics(situation: Situation) -> Iterator[Finding]:
    """Warn of a card whose PCIe link has no atomics."""
    for card in situation.cards:
        if card.integrated or not card.links_without_atomics:
            continue
        advice = "Move the card to a slot that is wired to the CPU, with no riser."
        if card.is_rdna1:
            advice += (
                f" Without atomics, RDNA1 needs firmware {_FIRMWARE_WITHOUT_ATOMICS} or later."
            )
        yield Finding(
            "pcie-atomics",
            f"The link to the {card.label} has no PCIe atomics. HIP refuses kernels that use "
            "printf or assert, as some of PyTorch's do.",
            tuple(
                Evidence(f"{NODES}/{node}/io_links/*/properties", f"flags {flags}")
                for node, flags in card.links_without_atomics
            ),
            advice,
            ("sudo lspci -vvv | grep -E '^[0-9a-f]|AtomicOps'",),
            severity="warning",
            basis="source",
        )
