"""Views of the Vulkan route."""

from rdna1fix import runner
from rdna1fix.fix.attempts import Walk
from rdna1fix.fix.service import commands_to_add, drop_in_path
from rdna1fix.fix.vulkan import VulkanPlan
from rdna1fix.report.diagnosis import record_view
from rdna1fix.report.layout import BAD, GOOD, STRONG, Block, Verbatim, commands, error_view, styled
from rdna1fix.report.project import start_view


def _actions(plan: VulkanPlan) -> list[str]:
    if plan.service:
        return list(map(runner.pasteable, commands_to_add(plan.service, "/dev/stdin")[1:]))
    return [runner.pasteable(plan.under(*plan.probe))] if plan.probe else []


def _added(plan: VulkanPlan) -> list[str]:
    return [f"+{line}" for line in plan.drop_in.splitlines()]


def plan_view(plan: VulkanPlan) -> Block:
    block: Block = [styled(f"{plan.route.title} ({plan.route.id})"), *record_view(plan.route)]
    if plan.service:
        block += [f"ollama's service gets the file {drop_in_path(plan.service)}:"]
        block += [Verbatim(line, GOOD, 2) for line in _added(plan)]
    return block + commands(_actions(plan), 5)


def plan_json(plan: VulkanPlan) -> dict[str, object]:
    route, service = plan.route, plan.service
    step = {"id": route.id, "route": route.id, "title": route.title, "commands": _actions(plan)}
    return {
        "steps": [step | {"only_if_queue_refused": False}],
        "edits": [{"path": str(drop_in_path(service)), "diff": _added(plan)}] if service else [],
        "carry": [],
        "left_behind": [],
    }


def ending_view(walk: Walk, plan: VulkanPlan) -> Block:
    detail = walk.attempts[-1].detail
    if walk.stop:
        return [detail, *error_view(walk.stop)]
    if walk.ending == "fixed":
        return [styled(detail, f"{STRONG} {GOOD}"), *start_view(walk.start)]
    if walk.ending == "declined":
        return ["Nothing was changed."]
    stays = ["The drop-in stays; `rdna1fix rollback` removes it."] * bool(plan.service)
    return [styled(detail, BAD), *stays]
