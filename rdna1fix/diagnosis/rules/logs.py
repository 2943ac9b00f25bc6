"""Turn the messages in logs into findings.

A message counts on any card. RDNA1 is named as the cause only if the card is an RDNA1 one.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rdna1fix.diagnosis import evidence, hardware, listed_devices, meanings, queues
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.finding import Evidence, Finding, Severity
from rdna1fix.diagnosis.meanings import MEANINGS, SYMPTOMS, Meaning
from rdna1fix.diagnosis.routes import PACKAGED_ROCBLAS
from rdna1fix.diagnosis.rules import cards as card_rules
from rdna1fix.diagnosis.rules import override as override_rules
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.diagnosis.tailoring import cure_for
from rdna1fix.faults import LogEvent
from rdna1fix.faults.clues import MACHINE_OUTPUT, SETTING, TARGET, UNRECOGNISED, VULKAN_IN_USE
from rdna1fix.probes.facts import Environment
from rdna1fix.probes.logs.reading import STDIN

_CRASHES = ("gpu-fault", "gpu-hang")
_OF_ONE_GPU = (*_CRASHES, "kernels-missing")
#: A program that went on to take the card by Vulkan did not need ROCm.
_OF_ROCM_ALONE = (SETTING, TARGET, "gpu-not-found", "isa-mismatch", "tensile-missing")
_MAX_EVIDENCE = 4
#: How a shell, Python, Go, systemd, the kernel, Docker, Windows and TensorFlow report SIGILL.
_ILLEGAL_INSTRUCTION = re.compile(
    r"(?i)illegal instruction|SIGILL|4/ILL|invalid opcode|code 132|0xc000001d|-1073741795"
    r"|3221225501|instructions, but these"
)
_LOADED_FOR = re.compile(r"program ISA amdgcn-amd-amdhsa--(gfx[0-9a-f]{3,4})")


def _suspects(situation: Situation, event: LogEvent) -> list[Card]:
    """Return the cards that a message can be about: those that it names, or else those in use."""
    cards = situation.cards
    if event.device_id and any(card.device_id for card in cards):
        return [card for card in cards if card.device_id == event.device_id]
    if at_slot := [card for card in cards if event.pci_slot and card.pci_slot == event.pci_slot]:
        return at_slot
    if event.gfx and event.kind != "isa-mismatch":
        return [card for card in cards if event.gfx in (card.gfx, card.effective_gfx)]
    return [card for card in cards if not card.integrated] or list(cards)


def _on_rdna1(situation: Situation, event: LogEvent) -> bool:
    suspects = _suspects(situation, event)
    return bool(suspects) and all(card.is_rdna1 for card in suspects)


def _matters(situation: Situation, event: LogEvent) -> bool:
    """Return whether a message shows a real problem on this machine."""
    if event.kind not in MEANINGS:
        return False  # it is from a newer release, or has a rule of its own
    if event.boot and event.kind not in _CRASHES:
        of_driver = event.kind not in (*SYMPTOMS, "out-of-memory")
        return of_driver and event.boot == "this" and not situation.works
    if event.kind == "isa-mismatch":
        if not _on_rdna1(situation, event):
            return False
        cards = _suspects(situation, event)
        return any(not hardware.runs_safely(card.gfx or "", event.gfx or "") for card in cards)
    if event.program in ("ollama", "TensorFlow") and hardware.is_integrated(event.gfx):
        # If there is a card too, the program is right to skip the integrated GPU.
        return all(card.integrated for card in situation.cards)
    if event.kind == "module-key-rejected" and event.program == "kernel":  # it names no module
        return not situation.works
    return True


def _severity(situation: Situation, kind: str) -> Severity:
    if kind == "miopen-db-missing":
        return "info"
    if kind.startswith("dkms-") and situation.works:
        return "warning"
    return "error"


def _seen(events: Sequence[LogEvent]) -> tuple[Evidence, ...]:
    return tuple(Evidence(f"{e.source}:{e.line}", e.text) for e in events[:_MAX_EVIDENCE])


def _meaning(situation: Situation, events: Sequence[LogEvent]) -> Meaning:
    """Return what these messages of one kind mean on this machine."""
    kind = events[0].kind
    said = "\n".join(event.text for event in events)
    usual = MEANINGS[kind]
    suspects = [card for event in events for card in _suspects(situation, event)]
    if kind == "miopen-compile-failed" and any(event.program == "clang" for event in events):
        return meanings.NO_HEADERS
    if kind == "program-crashed" and _ILLEGAL_INSTRUCTION.search(said):
        cure = cure_for("no-avx", situation.program) or meanings.FOR_OLDER_CPUS
        return replace(meanings.ILLEGAL_ON_THE_CPU, advice=f"{meanings.NO_AVX} {cure}")
    loaded = _LOADED_FOR.search(said)
    if loaded and loaded[1] in (card.gfx for card in situation.cards):
        return meanings.CODE_OF_THE_OTHER_CARD
    if kind == "tensile-missing" and PACKAGED_ROCBLAS.search(said):
        usual = replace(usual, shows="that the distribution's rocBLAS has no data for the GPU")
    if kind in _CRASHES and suspects and all(card.gfx == hardware.BC250 for card in suspects):
        commands = ("rdna1fix explain bc250",)
        return Meaning(usual.shows, meanings.ON_A_BC250, commands, routes_help=False)
    if situation.rdna1 and suspects and not any(card.is_rdna1 for card in suspects):
        said = f"This is about the other GPU, the {suspects[0].label}. {usual.advice}"
        return replace(usual, advice=said, routes_help=False)
    if usual.on_rdna1 and any(_on_rdna1(situation, event) for event in events):
        return replace(usual, advice=usual.on_rdna1)
    return usual


def _finding(situation: Situation, events: Sequence[LogEvent]) -> Finding:
    first, meaning = events[0], _meaning(situation, events)
    where = "The log"
    if first.boot == "this":
        where = "The kernel's log of this boot"
    elif first.boot == "last":
        where = "The kernel's log of the last boot"
    return Finding(
        first.kind,
        f"{where} shows {meaning.shows}.",
        _seen(events),
        meaning.advice,
        meaning.commands,
        severity=_severity(situation, first.kind),
        routes_help=meaning.routes_help,
    )


def _known(situation: Situation, events: Iterable[LogEvent]) -> list[Finding]:
    by_kind: dict[str, list[LogEvent]] = {}
    for event in events:
        if _matters(situation, event):
            by_kind.setdefault(event.kind, []).append(event)
    return [_finding(situation, same) for same in by_kind.values()]


def _under_its_settings(situation: Situation, events: Sequence[LogEvent]) -> Iterator[Finding]:
    """Judge the variables that the log's program ran under, which need not be the caller's."""
    settings = {e.text.partition(":")[0]: e for e in events if e.kind == SETTING}
    if not settings or situation.machine.report:
        return
    variables = {name: event.text.partition(":")[2] for name, event in settings.items()}
    then = assess(replace(situation.machine, environment=Environment(variables)))
    for rule in (
        card_rules.gpu_hidden,
        override_rules.override_invalid,
        override_rules.override_unknown_target,
    ):
        for finding in rule(then):
            seen = _seen([settings[one.source] for one in finding.evidence])
            advice = "Remove it from ollama's own environment."
            yield replace(finding, evidence=seen, advice=advice, commands=("systemctl cat ollama",))


def _hidden_override(situation: Situation, events: Sequence[LogEvent]) -> Iterator[Finding]:
    """Report an override that only the log shows: it names the target of an absent card."""
    cards = [card for card in situation.cards if not card.integrated]
    own = {gfx for card in situation.cards for gfx in (card.gfx, card.effective_gfx)}
    foreign = [
        event
        for event in events
        if event.kind in (TARGET, "kernels-missing", "tensile-missing") and event.gfx not in own
        if event.gfx in hardware.OVERRIDE_TARGETS
    ]
    if foreign and cards and all(card.is_rdna1 for card in cards):
        tolerated = older_than(situation.machine.stack.built_with, "5.3")
        yield Finding(
            "isa-mismatch",
            f"The log shows that the {cards[0].gfx} card was taken for {foreign[0].gfx}, so its "
            "program ran under an override.",
            _seen(foreign),
            "Launchers and services set their own. Remove it there. `rdna1fix diagnose --pid N` "
            "checks a running program.",
            severity="warning" if tolerated else "error",
        )


def _unrecognised(summary: str, seen: tuple[Evidence, ...], advice: str, command: str) -> Finding:
    return Finding(UNRECOGNISED, summary, seen, advice, (command,), severity="warning")


def _not_understood(
    situation: Situation, events: Sequence[LogEvent], explained: bool
) -> Iterator[Finding]:
    source = events[0].source
    outputs = [e for e in events if e.kind == MACHINE_OUTPUT and not situation.machine.report]
    errors = [e for e in events if e.kind == UNRECOGNISED and not explained]
    collect = (
        "Give the program's whole output, from a run with AMD_LOG_LEVEL=1 before its name and "
        "`2>&1 | tee crash.txt` after it. If the machine froze, give the kernel's log too:",
        "sudo journalctl -k -b -1 | rdna1fix diagnose --log -",
    )
    if outputs and not (explained and situation.cards):
        file = "-" if source == STDIN else evidence.shell_path(source)
        yield _unrecognised(
            "The log describes a machine, which may not be this one.",
            _seen(outputs[:1]),
            "To diagnose the machine that it describes:",
            f"rdna1fix diagnose --report {file}",
        )
    elif errors and not errors[0].text:
        yield _unrecognised("The log is empty.", (Evidence(source, "empty"),), *collect)
    elif errors:
        summary = "The log has errors that rdna1fix does not know."
        yield _unrecognised(summary, _seen(errors[-_MAX_EVIDENCE:]), *collect)


def _of_one_log(situation: Situation, events: Sequence[LogEvent]) -> Iterator[Finding]:
    if (failed := listed_devices.failed(events)) is not None:
        gfx = listed_devices.listed(events)[failed].gfx
        events = [replace(e, gfx=e.gfx or gfx) if e.kind in _OF_ONE_GPU else e for e in events]
    took_vulkan = any(event.kind == VULKAN_IN_USE for event in events)
    if took_vulkan:
        needless = {event.line for event in events if event.kind in _OF_ROCM_ALONE}
        events = [e for e in events if e.line not in needless or e.kind == VULKAN_IN_USE]
    found = [
        *_under_its_settings(situation, events),
        *_known(situation, (event for event in events if event.kind not in SYMPTOMS)),
    ]

    def explained() -> bool:
        return any(one.severity != "info" for one in found) or bool(queues.shown(situation, events))

    if not explained():
        found += _known(situation, (event for event in events if event.kind in SYMPTOMS))
    yield from (*found, *_hidden_override(situation, events))
    yield from _not_understood(situation, events, explained())


def shown_in_logs(situation: Situation) -> Iterator[Finding]:
    """Report what each log shows, and the logs that we do not understand."""
    for events in listed_devices.by_log(situation.machine.log_events):
        yield from _of_one_log(situation, events)
