"""Run a model on the card and then on the CPU, and decide whether the card is right."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rdna1fix import debug
from rdna1fix.diagnosis.cards import Card
from rdna1fix.errors import NoVerdict
from rdna1fix.faults.scan import scan
from rdna1fix.frozen import frozen
from rdna1fix.llm import ollama
from rdna1fix.llm.compare import compare, overall, speeds
from rdna1fix.llm.engine import Engine, NoModel
from rdna1fix.llm.llama_cpp import LlamaCpp
from rdna1fix.llm.results import LlmComparison, ServerTurn
from rdna1fix.llm.server import Api, require_free_ram
from rdna1fix.probes.logs.past_tests import marks_dir
from rdna1fix.progress import User
from rdna1fix.smoke.marks import exclusive

_NO_RDNA1 = "This machine has no RDNA1 card, so the GPU that the program chose stands for it."
_BORDERLINE = (
    "The difference is too large for a pass and too small to prove a fault, or too few places "
    "could be compared. Check with another model, or with a finer quantisation such as Q8_0."
)


@frozen
class Bench:
    """What a comparison runs with. `cards` are the machine's RDNA1 cards."""

    cards: Sequence[Card]
    env: Mapping[str, str]
    timeout: float
    user: User


def _turn(engine: Engine, on_card: bool, user: User) -> ServerTurn:
    """Let the card or the CPU answer the prompts. A lack of memory ends the comparison."""
    engine.make_room()
    require_free_ram(engine.model_bytes)
    where = "card" if on_card else "CPU"
    debug.work_begins(f"running {engine.model} on the {where}")
    user.note(f"Loading {engine.model} for the {where}.")
    turn = engine.take_turn(on_card)
    signs = {event.kind for event in scan([turn.failure.encode()], engine.program)}
    if "out-of-memory" in signs or re.search(r"(unable|failed) to allocate", turn.failure):
        raise NoVerdict(
            f"The memory ran out in the turn of the {where}. {turn.failure}",
            "That is no fault of the card. Use a smaller model or context, or fewer layers.",
        )
    return turn


def judge(engine: Engine, card: ServerTurn, cpu: ServerTurn) -> LlmComparison:
    """Come to a verdict. A failure counts against the card only if the CPU does not fail too."""
    result = LlmComparison(engine.program, engine.model, "inconclusive", card.placement)
    if card.failure and cpu.failure:
        return replace(result, status="program-failed", reason=cpu.failure)
    if cpu.failure:
        return replace(result, reason=f"{engine.program} failed on the CPU. {cpu.failure}")
    if cpu.placement.gpus:
        return replace(result, reason=f"{engine.program} used a GPU when it was told not to.")
    if card.failure:
        return replace(result, status="error", reason=card.failure)
    result = replace(result, card_speeds=speeds(card.replies), cpu_speeds=speeds(cpu.replies))
    references = [one.probabilities for reply in cpu.replies for one in reply.predictions]
    if not references:
        return replace(result, reason=f"This {engine.program} gives no probabilities. Update it.")
    if not all(references):
        return replace(result, reason="The CPU's results are not numbers. Is the file damaged?")
    parts = compare(card.replies, cpu.replies)
    status = overall(parts)
    reason = ""
    if status == "inconclusive":
        reason = _BORDERLINE
    return replace(result, status=status, parts=parts, reason=reason)


def _compare(engine: Engine, bench: Bench) -> LlmComparison:
    with exclusive(marks_dir(bench.env)):
        card = _turn(engine, True, bench.user)
        if not (card.failure or card.placement.bytes_on_card):
            others = " and ".join(card.placement.gpus)
            reason = f"It took {others}." if others else "It took no GPU."
            return LlmComparison(
                engine.program, engine.model, "not-on-card", card.placement, reason
            )
        result = judge(engine, card, _turn(engine, False, bench.user))
    if bench.cards:
        return result
    return replace(result, notes=(_NO_RDNA1,))


def check_llama_cpp(argv: Sequence[str], cwd: str, bench: Bench) -> LlmComparison:
    """Compare the model that the owner's command names, with the owner's options."""
    engine = LlamaCpp(argv, cwd, bench.env, bool(bench.cards), bench.timeout, bench.user)
    return _compare(engine, bench)


def _check_ollama(api: Api, model: str, bench: Bench) -> LlmComparison:
    slots = tuple(card.pci_slot for card in bench.cards if card.pci_slot)
    return _compare(ollama.Ollama(api, model, slots, bench.user), bench)


def check_running_ollama(model: str, bench: Bench) -> LlmComparison:
    """Use the ollama that OLLAMA_HOST names, with its own variables and models."""
    api = Api(*ollama.address(bench.env), bench.timeout)
    if not api.answers(ollama.VERSION):
        raise NoModel(f"No ollama answers on port {api.port}.", "Start it, or set OLLAMA_HOST.")
    return _check_ollama(api, model, bench)


def check_own_ollama(program: str, model: str, bench: Bench) -> LlmComparison:
    """Start an ollama for the comparison alone, with the caller's variables and models."""
    with ollama.own_server(program, bench.env, bench.timeout) as api:
        return _check_ollama(api, model, bench)


def check_ollama(program: str, model: str, bench: Bench) -> LlmComparison:
    """Use the ollama that is running. If there is none, start one."""
    api = Api(*ollama.address(bench.env), bench.timeout)
    if api.answers(ollama.VERSION):
        return _check_ollama(api, model, bench)
    bench.user.note(f"No ollama answers on port {api.port}, so one is started for this check.")
    return check_own_ollama(program, model, bench)
