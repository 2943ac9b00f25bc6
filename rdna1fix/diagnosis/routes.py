"""Rank the routes that apply to this card, stack and distribution, with the best first.

A route is one way to get the card working. The texts of the routes are in routes.toml.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from rdna1fix.diagnosis import hardware, queues
from rdna1fix.diagnosis.audit import has_code
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.diagnosis.wheels import install_commands, route_table, wheels_for
from rdna1fix.distros import Variant
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import System
from rdna1fix.probes.settings.variables import is_override
from rdna1fix.probes.software.stack import Stack

NATIVE = "native-build"
MIOPEN = "miopen-only"
ROCM_52 = "rocm-5.2"
KERNEL_PATCH = "kernel-patch"
VULKAN = "vulkan"
QUEUE_PATCH = "queue-patch"
DETOUR = "detour"
ROUTE_IDS = (NATIVE, MIOPEN, ROCM_52, KERNEL_PATCH, VULKAN, QUEUE_PATCH, DETOUR)
#: The entry in the data file that stands for `NATIVE` under the queue-size bug.
OLDER_NATIVE = "older-native-build"
#: Where a distribution keeps its rocBLAS. One that has failed is not offered again.
PACKAGED_ROCBLAS = re.compile(r"(?<!\w)/(?:usr/)?lib(?:64|/x86_64-linux-gnu)?/(?:lib)?rocblas")


@frozen
class Route:
    """One way to get the card working: its commands, its cost, and the evidence for it."""

    id: str
    title: str
    commands: tuple[str, ...]
    cost: str
    evidence: str
    sources: tuple[str, ...]
    variants: tuple[Variant, ...] = ()


def general_route(route_id: str, gfx: str, *commands: str) -> Route:
    """Return a route as routes.toml has it, with these commands in front of its own."""
    entry = route_table()["routes"][route_id]
    return Route(
        NATIVE if route_id == OLDER_NATIVE else route_id,
        entry["title"].format(gfx=gfx),
        (*commands, *entry.get("commands", ())),
        entry["cost"],
        entry["evidence"],
        tuple(entry["sources"]),
    )


def _variants(situation: Situation, gfx: str) -> tuple[Variant, ...]:
    """Return the distribution's own builds for the card, and then a build from source."""
    system, events = situation.machine.system, situation.machine.log_events
    own = []
    if gfx != hardware.BC250:
        for since, variant in system.family.native_builds:
            if not since or not (system.is_derivative or older_than(system.distro_version, since)):
                own.append(variant)
    if any(e.kind == "tensile-missing" and PACKAGED_ROCBLAS.search(e.text) for e in events):
        own = [variant for variant in own if "rocblas" not in " ".join(variant.commands)]
    entry = route_table()["source_build"]
    commands = tuple(command.format(gfx=gfx) for command in entry["commands"])
    title = entry["title"].format(gfx=gfx)
    return (*own, Variant(title, commands, entry["evidence"], entry["source"]))


def _native(situation: Situation, gfx: str, unset: tuple[str, ...]) -> Route:
    stack, variants = situation.machine.stack, _variants(situation, gfx)
    refused = queues.expected(situation)
    entry = OLDER_NATIVE if refused else NATIVE
    route = general_route(entry, gfx)
    if has_code(stack, gfx) and not (refused and queues.is_affected(stack.runtime_version)):
        return replace(
            general_route(NATIVE, gfx),
            title=f"Your own PyTorch, which has {gfx} code, with no override",
            commands=(*unset, "rdna1fix smoke"),
            cost="Nothing to install.",
        )
    if wheels := wheels_for(entry, gfx):
        commands = (*unset, *install_commands(wheels, stack), "rdna1fix smoke")
        return replace(route, commands=commands, variants=variants)
    source_build = variants[-1]
    return replace(
        route,
        title=source_build.title,
        commands=(*unset, *source_build.commands),
        cost=f"AMD has no wheels for {gfx}, so this is a long build.",
        evidence=source_build.evidence,
        sources=(source_build.source,),
    )


def can_patch(system: System) -> bool:
    """Return whether a kernel module can be installed on this system."""
    return not (system.container or system.wsl or system.immutable)


def _may_have_code(stack: Stack, gfx: str) -> bool:
    return stack.torch is None or bool(stack.built_with and has_code(stack, gfx) is not False)


#: The routes with the best evidence come first. Each has a test of whether it applies here.
_OPEN: dict[str, Callable[[Situation, str], bool]] = {
    NATIVE: lambda now, gfx: True,
    QUEUE_PATCH: lambda now, gfx: queues.expected(now) and can_patch(now.machine.system),
    MIOPEN: lambda now, gfx: _may_have_code(now.machine.stack, gfx),
    ROCM_52: lambda now, gfx: wheels_for(ROCM_52, gfx) is not None,
    KERNEL_PATCH: lambda now, gfx: can_patch(now.machine.system),
    VULKAN: lambda now, gfx: True,
}


def _route(route_id: str, situation: Situation, gfx: str) -> Route:
    stack, family = situation.machine.stack, situation.machine.system.family
    overrides = [name for name in situation.variables if is_override(name)]
    unset = ("unset " + " ".join(overrides),) if overrides else ()
    if route_id == NATIVE:
        return _native(situation, gfx, unset)
    if wheels := wheels_for(route_id, gfx):
        commands = install_commands(wheels, stack)
        if older_than(stack.built_with, "5.3"):  # It is installed, and needs only the override.
            commands = commands[-1:]
        return general_route(route_id, gfx, *commands, "rdna1fix smoke")
    if route_id == VULKAN:
        return general_route(route_id, gfx, *family.install(family.vulkan_driver), *unset)
    return general_route(route_id, gfx)


def _route_ids(situation: Situation, gfx: str) -> list[str]:
    machine, stack = situation.machine, situation.machine.stack
    ids = [route_id for route_id, is_open in _OPEN.items() if is_open(situation, gfx)]
    vulkan_first = sorted(ids, key=lambda route_id: route_id != VULKAN)
    if machine.project:  # a folder may hold several programs
        if situation.repair == "vulkan":
            return vulkan_first
        return ids
    if situation.repair == "none" or (machine.report and situation.platform not in ("linux", None)):
        return []
    if situation.repair:
        return [VULKAN] if situation.repair == "vulkan" else ids
    has_llm = machine.ollama or stack.has("ollama") or stack.has("llama.cpp")
    if has_llm and stack.built_with is None:
        return vulkan_first
    return ids


def rank_routes(situation: Situation) -> tuple[Route, ...]:
    """Return the routes for the first RDNA1 card and the owner's program.

    There are none without such a card.
    """
    gfx = next((card.gfx for card in situation.rdna1), None)
    if gfx is None:
        return ()
    return tuple(_route(route_id, situation, gfx) for route_id in _route_ids(situation, gfx))
