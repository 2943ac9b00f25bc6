"""Views of the Vulkan route."""

from rdna1fix import runner
from rdna1fix.fix.service import commands_to_add, drop_in_path
from rdna1fix.fix.vulkan import VulkanPlan, VulkanResult
from rdna1fix.report.diagnosis import record_view
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    STRONG,
    Block,
    Verbatim,
    commands,
    error_view,
    offer,
    styled,
)
from rdna1fix.report.llm import comparison_json, details_view
from rdna1fix.report.project import start_view


def _actions(plan: VulkanPlan) -> list[str]:
    if plan.service:
        return list(map(runner.pasteable, commands_to_add(plan.service, "/dev/stdin")[1:]))
    return [runner.pasteable(plan.under(*plan.probe))] if plan.probe else []


def _added(plan: VulkanPlan) -> list[str]:
    return [f"+{line}" for line in plan.drop_in.splitlines()]


def plan_view(plan: VulkanPlan, has_command: bool) -> Block:
    """Show what the route would change and run."""
    block: Block = [styled(f"{plan.route.title} ({plan.route.id})"), *record_view(plan.route)]
    if plan.service:
        block += [f"ollama's service gets the file {drop_in_path(plan.service)}:"]
        block += [Verbatim(line, GOOD, 2) for line in _added(plan)]
    block += commands(_actions(plan), 5)
    if has_command:
        block.append("If your command names a model, that then runs on the card and on the CPU.")
    return block


def plan_json(plan: VulkanPlan) -> dict[str, object]:
    route, service = plan.route, plan.service
    step = {"id": route.id, "route": route.id, "title": route.title, "commands": _actions(plan)}
    return {
        "steps": [step | {"only_if_queue_refused": False}],
        "edits": [{"path": str(drop_in_path(service)), "diff": _added(plan)}] if service else [],
        "carry": [],
        "left_behind": [],
    }


def _not_compared(plan: VulkanPlan) -> Block:
    command = "--ollama MODEL" if plan.is_ollama else "-- llama-server -m MODEL.gguf"
    said = "Its results were not compared with the CPU. To do that:"
    return offer(said, f"rdna1fix check {command}")


def ending_view(result: VulkanResult, plan: VulkanPlan) -> Block:
    """Show how the route ended, with the figures of the comparison if there was one."""
    walk, comparison = result.walk, result.comparison
    detail = walk.attempts[-1].detail
    if walk.ending == "declined":
        return ["Nothing was changed."]
    if walk.stop:
        start = offer("It has not passed. To start it on the card all the same:", walk.start)
        return [detail, *error_view(walk.stop), "", *start]
    if walk.ending == "fixed":
        figures = details_view(comparison) if comparison else _not_compared(plan)
        return [styled(detail, f"{STRONG} {GOOD}"), *figures, *start_view(walk.start)]
    block: Block = [styled(detail, BAD), *(details_view(comparison) if comparison else ())]
    if plan.service:
        block.append("The drop-in stays; `rdna1fix rollback` removes it.")
    return block


def ending_json(result: VulkanResult) -> dict[str, object]:
    """Give the keys that this route adds to those of every `fix`."""
    return {"llm": comparison_json(result.comparison) if result.comparison else None}
