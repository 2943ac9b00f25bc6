"""Check that the user can open the device nodes that ROCm needs."""

import shlex
from collections.abc import Iterator

from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.facts import DeviceNode
from rdna1fix.probes.hardware.device_nodes import KFD, render_node
from rdna1fix.probes.hardware.kfd import NODES

_PASS_DEVICES = "Start the container with the GPU's device nodes."
_DOCKER = "docker run --device /dev/kfd --device /dev/dri --group-add video IMAGE"
_UDEV = ("sudo udevadm trigger", "ls -l /dev/kfd /dev/dri")


def kfd_missing(situation: Situation) -> Iterator[Finding]:
    """Report that /dev/kfd does not exist."""
    machine = situation.machine
    if not situation.compute_cards or DeviceNode(KFD, "absent") not in machine.devices:
        return
    commands: tuple[str, ...]
    if not machine.driver.loaded:
        advice, commands = "It appears when amdgpu loads.", ("sudo modprobe amdgpu",)
    elif machine.system.container:
        advice, commands = _PASS_DEVICES, (_DOCKER,)
    else:
        advice = "The kernel needs CONFIG_HSA_AMD=y. If it has that, let udev make the node."
        commands = ('grep CONFIG_HSA_AMD= "/boot/config-$(uname -r)"', *_UDEV)
    summary = f"{KFD}, through which ROCm reaches every GPU, does not exist."
    yield Finding("kfd-missing", summary, (Evidence(KFD, "absent"),), advice, commands)


def _closed(situation: Situation) -> list[DeviceNode]:
    """Return the needed nodes that cannot be opened. A container may leave out other GPUs."""
    in_kfd = {render_node(c.render_minor) for c in situation.cards if c.node and c.render_minor}
    wanted = situation.rdna1 or situation.compute_cards
    served = any(card.node_id is not None for card in wanted)
    lost = {render_node(card.render_minor) for card in wanted if card.render_minor and not served}
    unread = any(node.denied for node in situation.machine.nodes)

    def matters(device: DeviceNode) -> bool:
        if device.path == KFD:
            return device.access != "absent"
        if device.access == "denied" and device.path in in_kfd:
            return True
        return device.path in lost and (device.path in in_kfd or unread)

    return [d for d in situation.machine.devices if d.access != "ok" and matters(d)]


def _describe(device: DeviceNode) -> str:
    if device.access == "denied" and device.mode is not None:
        mode = f"mode {device.mode:04o}"
        if device.group:
            return f"{mode}, group {device.group}"
        return mode
    if device.access == "blocked":
        return "blocked by the container's device rules"
    return device.access


def _remedy(situation: Situation, closed: list[DeviceNode]) -> tuple[str, tuple[str, ...]]:
    denied = [device for device in closed if device.access == "denied"]
    if situation.machine.system.container:
        command = _DOCKER
        if denied:
            group = f'--group-add "$(stat -c %g {denied[0].path})"'
            command = command.replace("IMAGE", f"{group} IMAGE")
        return _PASS_DEVICES, (command,)
    if not denied:
        return "A sandbox hides it, or udev did not make it.", _UDEV
    if any(d.group == "root" or (d.mode is not None and d.mode & 0o60 != 0o60) for d in denied):
        return "Its group or its mode is wrong. Let udev apply its rules again.", _UDEV
    if all(device.joined_group for device in denied):
        return "You joined its group after you logged in. Log out and in again.", ("id",)
    names = ",".join(dict.fromkeys(device.group or "render" for device in denied))
    command = f'sudo usermod -aG {shlex.quote(names)} "$USER"'
    return "Join its group, then log out and in.", (command,)


def kfd_permission(situation: Situation) -> Iterator[Finding]:
    """Report that the user cannot open /dev/kfd, a render node or the card's KFD node."""
    wanted = situation.rdna1 or situation.compute_cards
    if not wanted:
        return
    closed = _closed(situation)
    seen = [Evidence(device.path, _describe(device)) for device in closed]
    if not any(card.node for card in wanted):
        denied = (node for node in situation.machine.nodes if node.denied)
        seen += (Evidence(f"{NODES}/{node.index}/properties", "not permitted") for node in denied)
    if seen:
        what = closed[0].path if closed else "the GPU's KFD node"
        summary = f"You cannot open {what}, so ROCm cannot use the GPU."
        advice, commands = _remedy(situation, closed)
        yield Finding("kfd-permission", summary, tuple(seen), advice, commands)
