"""Views of an LLM's comparison with the CPU."""

from collections.abc import Sequence

from rdna1fix import codec, runner
from rdna1fix.credentials import without_secrets
from rdna1fix.llm.cures import CURES, OTHER_VERSION
from rdna1fix.llm.results import LlmComparison, ModelPlacement
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    STRONG,
    WARN,
    Block,
    Table,
    Words,
    offer,
    styled,
    words,
)
from rdna1fix.text import size

_STYLES = {"pass": GOOD, "inconclusive": WARN, "not-on-card": WARN}
_WHY_NOT_ON_CARD = {
    "llama.cpp": "This build may lack Vulkan, or -ngl or --device may keep it from the card.",
    "ollama": "This build may lack Vulkan, or OLLAMA_VULKAN or OLLAMA_LLM_LIBRARY may turn it off.",
}
#: A smaller gain than this is within what two runs of the same thing differ by.
_CLEAR_GAIN = 1.2


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _parts_table(result: LlmComparison) -> Table:
    rows: list[list[str | Words]] = [
        [
            part.name.capitalize(),
            str(part.places),
            _figure(part.mean_difference, ".3f"),
            _figure(part.largest_difference, ".3f"),
            words(part.status, _STYLES.get(part.status, BAD)),
        ]
        for part in result.parts
    ]
    return Table(["Work", "Places", "Mean difference", "Largest", "Result"], rows)


def _speeds_table(result: LlmComparison) -> Table:
    card, cpu = result.card_speeds, result.cpu_speeds
    rows = [
        ["Reading a long prompt", _figure(card.prompt, ",.1f"), _figure(cpu.prompt, ",.1f")],
        ["Writing", _figure(card.writing, ",.1f"), _figure(cpu.writing, ",.1f")],
    ]
    return Table(["Tokens a second", "Card", "CPU"], rows)


def _share(placement: ModelPlacement) -> str:
    on_card, in_all = size(placement.bytes_on_card), size(placement.bytes_in_all)
    said = f"{placement.share:.0%} of the model is on the card ({on_card} of {in_all})."
    if placement.layers:
        on_gpu, layers = placement.layers
        said += f" {on_gpu} of its {layers} layers are on a GPU."
    return said


def _worth(result: LlmComparison) -> Block:
    card, cpu = result.card_speeds.writing, result.cpu_speeds.writing
    if result.status != "pass" or not card or not cpu:
        return []
    if card >= cpu * _CLEAR_GAIN:
        return [f"The card is worth it: it writes {card / cpu:.1f} times as fast as the CPU."]
    if cpu >= card * _CLEAR_GAIN:
        said = f"the CPU writes {cpu / card:.1f} times as fast"
        return [f"With this model and these settings, the card is not worth it: {said}."]
    return ["The card and the CPU write at about the same speed."]


def _cures(program: str) -> Block:
    rows = [[cure.setting_for(program), cure.effect] for cure in CURES]
    where = "Set one in your shell with `export`, and check again."
    if program == "ollama":
        where = (
            "Set one for ollama's server (`sudo systemctl edit ollama` for the service), restart "
            "it, and check again."
        )
    return [
        "",
        f"Owners of other cards report that these settings cure wrong output on Vulkan. {where}",
        Table(["Setting", "What it does"], rows),
        "",
        OTHER_VERSION,
    ]


def details_view(result: LlmComparison) -> Block:
    """Show all but the verdict."""
    block: Block = [result.reason] if result.reason else []
    block += result.notes
    if result.parts:
        block += ["", _parts_table(result)]
        block += ["A difference is the share of the probability that went to other tokens."]
    if result.card_speeds.prompt or result.card_speeds.writing:
        block += ["", _speeds_table(result)]
    if result.placement.bytes_on_card:
        block += ["", _share(result.placement), *_worth(result)]
    if result.status == "wrong":
        block += _cures(result.program)
    if result.status == "program-failed":
        block += ["", "Start your program by hand, and repair what it reports. Then check again."]
    if result.status == "error":
        block += ["", *offer("To see whether the driver has logged a fault:", "rdna1fix diagnose")]
    return block


def comparison_view(result: LlmComparison, command: Sequence[str]) -> Block:
    """Show the verdict and the details. `command` is the owner's, with which `fix` can go on."""
    style = f"{STRONG} {_STYLES.get(result.status, BAD)}"
    block: Block = [styled(result.verdict, style), *details_view(result)]
    if result.status == "not-on-card":
        line = without_secrets(runner.pasteable(["rdna1fix", "fix", "--", *command]))
        said = f"{_WHY_NOT_ON_CARD[result.program]} To try the card by Vulkan:"
        block += ["", *offer(said, line)]
    return block


def comparison_json(result: LlmComparison) -> dict[str, object]:
    """Give the comparison as `check` and `fix` report it."""
    placement = result.placement
    layers_on_gpu, layers = placement.layers or (None, None)
    cures = [
        {"setting": cure.setting_for(result.program), "effect": cure.effect, "source": cure.source}
        for cure in CURES
        if result.status == "wrong"
    ]
    return {
        "program": result.program,
        "model": result.model,
        "status": result.status,
        "reason": result.reason or None,
        "parts": codec.to_json(result.parts),
        "tokens_per_second": {
            "card": codec.to_json(result.card_speeds),
            "cpu": codec.to_json(result.cpu_speeds),
        },
        "on_card": {
            "share": placement.share,
            "bytes": placement.bytes_on_card,
            "bytes_in_all": placement.bytes_in_all,
            "layers": layers_on_gpu,
            "layers_in_all": layers,
        },
        "cures": cures,
    }


def llm_check_json(result: LlmComparison) -> dict[str, object]:
    """Give the keys that every `check` has, and the comparison as `llm`."""
    return {
        "passed": result.status == "pass",
        "verdict": result.verdict,
        "operators": [],
        "gpus": list(result.placement.gpus),
        "notes": list(result.notes),
        "llm": comparison_json(result),
    }
