"""Show how a program's operators compared with the CPU."""

from collections import Counter
from collections.abc import Sequence

from rdna1fix import codec, runner
from rdna1fix.check.calls import BAD as FAILURES
from rdna1fix.check.calls import Call
from rdna1fix.check.repair import DETOUR_WORDS
from rdna1fix.check.result import CheckResult, counted, is_miopens
from rdna1fix.check.workflow import CheckReport
from rdna1fix.profiles.cut_off import CUT_OFF
from rdna1fix.profiles.judge import how_it_failed
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    Verbatim,
    offer,
    styled,
    words,
)
from rdna1fix.smoke.marks import REBOOT_HINT

_MOST_SHAPES, _MOST_KERNEL_LINES = 4, 8


def verdict(checked: CheckResult) -> str:
    """Say what the run has shown. How much of it was compared is said elsewhere."""
    where = ""
    if checked.gpus:
        where = f" on {' and '.join(checked.gpus)}"
    said = []
    if miopens := ", ".join(filter(is_miopens, checked.unchecked)):
        said += ["MIOpen's operators are the likeliest to be wrong,"]
        said += [f"and not all were compared: {miopens}."]
    if checked.bad:
        faults = (f"{name} {FAILURES[calls[0].status]}" for name, calls in checked.bad.items())
        said += [f"{'; '.join(faults)}{where}."]
    if checked.run is None:
        said += ["The machine went down when this last ran, so it was not run again."]
    elif checked.program_failed and not checked.bad:
        said += [how_it_failed(checked.run).removesuffix(".") + "."]
    said += checked.doubts
    if checked.bugs:
        said += ["rdna1fix has a bug, and so could not compare every call."]
    if checked.run and not (checked.calls or checked.bugs):
        said += ["Your program never used the card, so it has not passed."]
    elif checked.bad:
        pass
    elif checked.doubts or checked.bugs:
        said += ["This run is no pass."]
    elif any(call.status == "pass" for call in checked.calls):
        said += [f"What was compared is right{where}."]
    else:
        said += ["No call could be compared, so nothing has passed."]
    if names := ", ".join(checked.overflowing("inside")):
        said += [f"But fp16 itself overflows in {names}."]
    return " ".join(said)


def _shapes(call: Call) -> str:
    shown = ["x".join(map(str, shape)) or "scalar" for shape in call.shapes]
    if len(shown) > _MOST_SHAPES:
        shown[_MOST_SHAPES:] = ["..."]
    return ", ".join(shown) or "no input"


def _bad_view(calls: Sequence[Call], outcome: CheckReport) -> Block:
    """Show one operator that failed: where, how, its detour, and its script for a bug report."""
    first, more = calls[0], len(calls) - 1
    how = FAILURES[first.status]
    if outcome.repair:
        how = how.replace("is ", "was ")
    head = words(first.name, STRONG) + words(f" {how}", BAD)
    if first.where:
        head += words(f" at {first.where}")
    detail = f"{first.dtype}, {_shapes(first)}: {first.detail}."
    if more:
        detail += f" {counted(more, 'other call')} of it too."
    block: Block = ["", Paragraph(head), Paragraph(detail, 2)]
    if outcome.repair and first.name in outcome.repair.stuck:
        block.append(Paragraph(words("No detour has made it right.", BAD), 2))
    elif outcome.repair:
        way = outcome.detours.get(first.name, "")
        block.append(Paragraph(words(f"Its detour: {DETOUR_WORDS.get(way, way)}.", GOOD), 2))
    return [
        *block,
        Paragraph("For a bug report:", 2),
        Verbatim(str(outcome.scripts[first.name]), QUIET, 4),
    ]


def _overflow_view(checked: CheckResult, outcome: CheckReport) -> Block:
    """Show where fp16 overflows. That is no fault of the card, so there is no bug report."""
    block: Block = []
    for name, calls in checked.overflowing("inside").items():
        said = "A step inside it is too large for fp16, so its result is not finite on any GPU."
        if name in outcome.detours and outcome.repair and name not in outcome.repair.stuck:
            said += f" Its detour: {DETOUR_WORDS[outcome.detours[name]]}."
        head = words(name, STRONG) + words(" overflows fp16", WARN)
        block += ["", Paragraph(head + words(f" at {calls[0].where}")), Paragraph(said, 2)]
    if too_large := outcome.checked.overflowing("result"):
        places = (f"{name} at {calls[0].where}" for name, calls in too_large.items())
        block += [
            "",
            f"fp16 itself overflows in the result of {', '.join(places)}, as on any GPU. "
            "GradScaler and masks do that on purpose. Otherwise, run that part in fp32.",
        ]
    return block


def _bug_view(outcome: CheckReport) -> Block:
    if not outcome.bug_file:
        return []
    lines = (Paragraph(words(summary, QUIET), 2) for summary in outcome.checked.bugs)
    lead = "This is a bug in rdna1fix, and no fault of your card:"
    return [
        "",
        lead,
        *lines,
        "Please send us this file:",
        Verbatim(str(outcome.bug_file), QUIET, 4),
    ]


def _unchecked_view(checked: CheckResult) -> Block:
    """Count every distinct call that was not compared, under its reason."""
    by_reason: dict[str, Counter[str]] = {}
    for name, calls in sorted(checked.unchecked.items()):
        for call in calls:
            by_reason.setdefault(call.detail, Counter())[name.removeprefix("aten.")] += 1
    lines = []
    for reason, counts in by_reason.items():
        names = (name if n == 1 else f"{name} ({n:,} calls)" for name, n in counts.items())
        lines.append(f"Not compared, as {reason}: {', '.join(names)}.")
    lines += checked.notes
    if checked.calls:
        lines.append("Compiled graphs, Triton and C++ extensions are not seen inside.")
    return [styled(line, QUIET) for line in lines]


def _next_step(outcome: CheckReport, options: Sequence[str], command: Sequence[str]) -> Block:
    checked, line = outcome.checked, ["rdna1fix", "check", *options]
    if checked.card_lost:
        return [f"It stopped, as {checked.card_lost}. {REBOOT_HINT}"]
    if outcome.saved and outcome.repair and outcome.repair.profile.link:
        return ["The detours are saved, and the link applies them. Start your program as always."]
    if outcome.saved:
        return offer(
            "The detours are saved for this project. Start it with:",
            runner.pasteable(["rdna1fix", "run", "--", *command]),
        )
    if checked.bad and not outcome.repair:
        return offer(
            "To find a detour for each bad operator:",
            runner.pasteable([*line, "--repair", "--", *command]),
        )
    if checked.overflowing("inside") and not outcome.repair:
        again = runner.pasteable([*line, "--repair", "--", *command])
        return offer("To give what overflows the fp32 detour:", again)
    if checked.run is None:
        return offer(
            "To run it anyway, save your work and then run:",
            runner.pasteable([*line, "--retry", "--", *command]),
        )
    if checked.run.is_cut_off:
        return offer(
            f"{CUT_OFF} A link avoids this:",
            runner.pasteable(["rdna1fix", "fix", "--link", "--", *command]),
        )
    if not (checked.calls or checked.bugs):
        return offer(
            "`check` cannot see a Python that runs with -I, -E or -S. To look for another cause:",
            "rdna1fix diagnose",
        )
    return []


def check_view(
    outcome: CheckReport, is_self_test: bool, options: Sequence[str], command: Sequence[str]
) -> Block:
    """Show the verdict, each bad operator, what was not compared, and the next step.

    `options` and `command` are what the user typed, for the commands that are suggested.
    """
    checked = outcome.checked
    doubt = any(map(is_miopens, checked.unchecked)) or checked.overflowing("inside")
    if not checked.passed:
        style = BAD
    elif doubt:
        style = WARN
    else:
        style = GOOD
    block: Block = ["", styled(verdict(checked), f"{STRONG} {style}")]
    if checked.calls:
        block.append(checked.coverage)
    if is_self_test:
        block += ["This was a self-test on the CPU: no GPU was tested."]
    before_detours = outcome.repair.first if outcome.repair else checked
    for calls in before_detours.bad.values():
        block += _bad_view(calls, outcome)
    block += _overflow_view(before_detours, outcome) + _bug_view(outcome)
    if said := checked.kernel_messages[:_MOST_KERNEL_LINES]:
        block += ["", "The kernel said:", *(Paragraph(words(line, QUIET), 2) for line in said)]
    for part in filter(None, (_unchecked_view(checked), _next_step(outcome, options, command))):
        block += ["", *part]
    return block


def check_json(outcome: CheckReport) -> dict[str, object]:
    """Return the JSON of `check`."""
    checked, run = outcome.checked, outcome.checked.run
    detours = [{"operator": name, "by": by} for name, by in outcome.detours.items()]
    program = None
    if run:
        program = {"exit": run.code, "stopped": run.stopped, "killed": run.killed}
    return {
        "passed": checked.passed,
        "verdict": f"{verdict(checked)} {checked.coverage}".strip(),
        "operators": codec.to_json(checked.calls),
        "detours": detours,
        "repaired": codec.to_json(outcome.repair.first.calls) if outcome.repair else [],
        "scripts": {name: str(path) for name, path in outcome.scripts.items()},
        "program": program,
        "torch": outcome.torch or None,
        "gpus": list(checked.gpus),
        "notes": list(checked.notes),
        "doubts": list(checked.doubts),
        "bugs": list(checked.bugs),
        "card_lost": checked.card_lost,
    }
