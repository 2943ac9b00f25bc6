"""Check what HSA_OVERRIDE_GFX_VERSION and its per-node forms do on this machine."""

from collections.abc import Iterator

from rdna1fix.diagnosis import evidence, hardware
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.finding import Finding, Severity
from rdna1fix.diagnosis.runtime import older_than, parse_override
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.diagnosis.stale import harms
from rdna1fix.probes.settings.variables import OVERRIDE, is_override
from rdna1fix.probes.software.ollama import UNIT


def _presented(situation: Situation) -> list[tuple[Card, str, str]]:
    """Return each card that an override gives another target, with that target and variable."""
    return [
        (card, card.effective_gfx, card.override)
        for card in situation.cards
        if card.override and card.effective_gfx and card.effective_gfx != card.gfx
    ]


def _in_force(situation: Situation) -> list[str]:
    """Return the overrides that the runtime reads, or will read once it can reach a GPU."""
    names = [card.override for card in situation.cards if card.override]
    unreachable = situation.cards and all(card.node_id is None for card in situation.cards)
    if unreachable and OVERRIDE in situation.variables:
        names.append(OVERRIDE)
    return list(dict.fromkeys(names))


def _caveat(situation: Situation, *names: str) -> str:
    if set(names) - {OVERRIDE}:
        return evidence.runtime_caveat(situation)
    return ""


def isa_mismatch(situation: Situation) -> Iterator[Finding]:
    """Report an override that makes an RDNA1 card run code that is not safe for it."""
    unsafe = [
        (card, target, name)
        for card, target, name in _presented(situation)
        if card.gfx and card.is_rdna1 and not hardware.runs_safely(card.gfx, target)
    ]
    if not unsafe:
        return
    names = [name for _, _, name in unsafe]
    card, target, _ = unsafe[0]
    severity: Severity
    if older_than(situation.machine.stack.built_with, "5.3"):
        severity = "warning"
        effect = "Owners report that fp32 still works on ROCm 5.2, and that fp16 does not."
        advice = "This PyTorch needs the override. Check its numbers on your card."
        commands: tuple[str, ...] = ("rdna1fix smoke",)
    else:
        severity = "error"
        effect = "Expect memory faults, wrong numbers or freezes."
        advice = "Remove the override and use a build that has code for the card."
        commands = evidence.removal(situation, *names)
    yield Finding(
        "isa-mismatch",
        f"The override makes the {card.gfx} card run {target} code. {effect}",
        evidence.of_variables(situation, *names),
        advice + _caveat(situation, *names),
        commands,
        severity=severity,
        basis="source",
    )


def override_wrong_gpu(situation: Situation) -> Iterator[Finding]:
    """Report an override that turns a GPU other than RDNA1 into another family."""
    for card, target, name in _presented(situation):
        if card.gfx and not card.is_rdna1 and hardware.family(target) != card.family:
            yield Finding(
                "override-wrong-gpu",
                f"The override turns the {card.label} into {target}, which is another family.",
                (*evidence.of_variables(situation, name), evidence.of_identity(card)),
                "The global override reaches every GPU. If another GPU needs it, use "
                f"{OVERRIDE}_<n>, which needs ROCm 6.3 or later. `rdna1fix gpus` shows n.",
                evidence.removal(situation, name),
                basis="source",
            )


def _why_invalid(value: str) -> str:
    if not value:
        return "is set but empty"
    if parse_override(value) is not None:
        return "has a major version of 0"
    if parse_override(value.rstrip()) is not None:
        return "ends in a space or a Windows line end"
    if parse_override(value.strip("\"'")) is not None:
        return "has quotes in its value"
    return "is not three numbers with dots between (at most 63.255.255)"


def override_invalid(situation: Situation) -> Iterator[Finding]:
    """Report an override that the runtime cannot parse."""
    values = situation.variables
    if names := [n for n in _in_force(situation) if situation.runtime.read(values[n]) is None]:
        yield Finding(
            "override-invalid",
            f"{names[0]} {_why_invalid(values[names[0]])}, so ROCm will not start.",
            evidence.of_variables(situation, *names),
            "ROCm reports this as HSA_STATUS_ERROR_OUT_OF_RESOURCES. Unset the variable. An "
            "empty value is an error too." + _caveat(situation, *names),
            evidence.removal(situation, *names),
            basis="source",
        )


def override_unknown_target(situation: Situation) -> Iterator[Finding]:
    """Report an override that names a target which the runtime does not know."""
    runtime = situation.runtime
    rocm = f"ROCm {runtime.version}" if runtime.version else "ROCm"
    for name in _in_force(situation):
        version = runtime.read(situation.variables[name])
        if version is not None and any(version) and not runtime.knows(version):
            yield Finding(
                "override-unknown-target",
                f"{name} asks for {'.'.join(map(str, version))}, which {rocm} does not know, "
                "so the GPU vanishes.",
                evidence.of_variables(situation, name),
                "Programs then fall back to the CPU, or find no device."
                + evidence.runtime_caveat(situation),
                evidence.removal(situation, name),
                basis="source",
            )


def override_ineffective(situation: Situation) -> Iterator[Finding]:
    """Warn of a per-node override that reaches no GPU."""
    numbered = [card for card in situation.cards if card.node_id is not None]
    used = {OVERRIDE, *_in_force(situation)}
    idle = [name for name in situation.variables if is_override(name) and name not in used]
    if not idle or not numbered:
        return
    if situation.runtime.reads_per_node:
        why = "reaches no GPU, because its number counts all nodes, including the CPUs"
        advice = "; ".join(f"_{card.node_id} is the {card.label}" for card in numbered[:4])
        advice = f"Here {advice}." + evidence.runtime_caveat(situation)
    else:
        why = f"does nothing, because ROCm {situation.runtime.version} is too old to read it"
        advice = "Per-node overrides need ROCm 6.3 or later."
    yield Finding(
        "override-ineffective",
        f"{idle[0]} {why}.",
        evidence.of_variables(situation, *idle),
        advice,
        evidence.removal(situation, *idle),
        severity="warning",
        basis="source",
    )


def override_elsewhere(situation: Situation) -> Iterator[Finding]:
    """Warn of a harmful override that a file sets for other shells or services."""
    service = situation.machine.ollama
    its_files = {one.line.path for one in service.settings} if service else set()
    lines = [
        origin.line
        for origin in situation.machine.environment.origins
        if origin.variable not in situation.variables and harms(situation, origin)
        if not (service and (UNIT in origin.line.path or origin.line.path in its_files))
    ]
    if lines:
        yield Finding(
            "override-elsewhere",
            "The override is not set here, but a file sets it for other shells or services.",
            tuple(map(evidence.of_line, lines)),
            "Remove it there, unless that program runs on ROCm 5.2.",
            tuple(dict.fromkeys(map(evidence.edit_command, lines))),
            severity="warning",
        )
