"""Say what to do after a diagnosis: one command for a machine, or an answer to a post."""

import re

from rdna1fix.diagnosis import advice
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.evidence import fix_command
from rdna1fix.diagnosis.finding import Finding
from rdna1fix.diagnosis.meanings import FIX_OLLAMA, is_of_ollama
from rdna1fix.diagnosis.routes import VULKAN
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.report.layout import STRONG, Block, Paragraph, commands, words
from rdna1fix.report.summary import EXAMPLE, open_question


def _sentences(*parts: str) -> str:
    """Join the parts into one text. A colon that led to a command becomes a full stop."""
    return " ".join(re.sub(r":\Z", ".", part) for part in parts if part)


def _by_fix(diagnosis: Diagnosis) -> tuple[str, str]:
    situation, program = diagnosis.situation, diagnosis.situation.program
    project = situation.machine.project
    if diagnosis.routes[0].id == VULKAN or is_of_ollama(diagnosis.findings[0]):
        name = program.name if program and program.repair == "vulkan" else "ollama or llama.cpp"
        command = fix_command(situation) if project else FIX_OLLAMA
        return f"Have {name} take the card by Vulkan.", command
    if situation.machine.made_up:
        return "See what would be tried.", f"rdna1fix fix --dry-run --example {EXAMPLE}"
    said = "Try the known fixes, best first. You are asked before each step."
    if not project and program and program.app:
        said += f" Add `--app` and the folder of {program.name}, to repair that too."
    elif not project:
        said += " To test your own program too, add its command, such as `-- python train.py`."
    return said, fix_command(situation)


def _explain(situation: Situation, cause: Finding | None) -> str:
    """Return the command that says more about the program, or else about the finding."""
    if situation.program:
        return f"rdna1fix explain {situation.program.id}"
    if cause:
        return f"rdna1fix explain {cause.id}"
    return "rdna1fix explain"


def _by_its_advice(diagnosis: Diagnosis, cause: Finding) -> tuple[str, str]:
    if not cause.commands:
        answers = (answer.text for answer in advice.answers(diagnosis)[:1])
        return _sentences(cause.advice, *answers), _explain(diagnosis.situation, cause)
    said = cause.advice
    if len(cause.commands) > 1:
        said += f" (1 of {len(cause.commands)} commands)"
    return said, cause.commands[0]


def next_step(diagnosis: Diagnosis) -> tuple[str, str]:
    """Return what to do next on the machine that was read, and the command that begins it."""
    situation, program = diagnosis.situation, diagnosis.situation.program
    cause, limit = advice.cause_of(diagnosis), advice.limit(situation)
    if diagnosis.fixed:
        return diagnosis.fixed.advice, diagnosis.fixed.commands[0]
    if advice.is_for_fix(diagnosis):
        return _by_fix(diagnosis)
    if limit and not advice.has_own_cure(diagnosis):
        answers = (answer.text for answer in advice.answers(diagnosis)[:1])
        said = _sentences(cause.advice if cause else "", limit, *answers)
        return said, _explain(situation, cause)
    if cause:
        return _by_its_advice(diagnosis, cause)
    if situation.rdna1 and program and program.check:
        return "Compare your model on the card with the CPU.", program.check
    if situation.rdna1:
        return "Test the card against the CPU.", "rdna1fix smoke"
    return "See a made-up RX 5600 XT.", f"rdna1fix diagnose --example {EXAMPLE}"


def _own_command(diagnosis: Diagnosis) -> str:
    """Say what the writer of a post can run if they have rdna1fix. This may be ""."""
    situation, program = diagnosis.situation, diagnosis.situation.program
    if route := advice.pytorch_route(diagnosis):
        start = "The" if advice.shows_pytorch(situation) else "If the program uses PyTorch, the"
        return (
            f"{start} route is {route.id}: {route.title}. `rdna1fix fix` takes it, and "
            "`rdna1fix smoke` tests it."
        )
    if advice.is_for_fix(diagnosis):
        return f"`{FIX_OLLAMA}` sets that up."
    if (
        program
        and program.check
        and advice.complaint_cure(diagnosis)
        and not advice.limit(situation)
    ):
        return f"`{program.check}` compares the card with the CPU."
    return ""


def _for_a_post(diagnosis: Diagnosis) -> Block:
    cause = advice.cause_of(diagnosis)
    is_final = cause is not None and advice.has_own_cure(diagnosis)
    first = _sentences(cause.advice if cause and not diagnosis.ok else "")
    limit = "" if is_final else advice.limit(diagnosis.situation)
    answers = [answer.text for answer in advice.answers(diagnosis)]
    said = [_sentences(first, limit), *answers, advice.complaint_cure(diagnosis)]
    block: Block = [text for text in (*said, _own_command(diagnosis)) if text]
    if cause and is_final:
        block += commands(cause.commands, 6)
    if question := open_question(diagnosis):
        if block:
            block.append("")
        text, command = question
        block += [text, *commands([command], 6)]
    return block


def next_view(diagnosis: Diagnosis) -> Block:
    """Show the last lines of a diagnosis, which say what to do."""
    if diagnosis.situation.machine.report:
        return _for_a_post(diagnosis)
    purpose, command = next_step(diagnosis)
    return [Paragraph(purpose, 0, words("Next: ", STRONG), 7), *commands([command], 6)]
