"""Show the result of a smoke test."""

from rdna1fix import codec, text
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    Table,
    Words,
    check,
    commands,
    offer,
    styled,
    words,
)
from rdna1fix.smoke import rocm_advice
from rdna1fix.smoke.marks import REBOOT_HINT
from rdna1fix.smoke.results import CaseResult, Report, Timing

_MOST_FAILURES_SHOWN = 4
_MOST_KERNEL_LINES = 12


def milliseconds(value: float) -> str:
    """Write a time with about three digits."""
    if value >= 100:
        return f"{value:.0f}"
    if value >= 10:
        return f"{value:.1f}"
    return f"{value:.2f}"


def _mean(timing: Timing | None) -> str:
    if not timing:
        return ""
    return f"{milliseconds(timing.mean_ms)} +/- {milliseconds(timing.spread_ms)}"


def _row(case: CaseResult) -> dict[str, str | Words]:
    if case.failed:
        style = BAD
    elif case.status == "pass":
        style = GOOD
    else:
        style = QUIET
    return {
        "Layer": case.layer,
        "Case": case.name,
        "Result": words(case.status, style),
        "First ms": milliseconds(case.timing.first_ms) if case.timing else "",
        "Then ms": _mean(case.timing),
        "CPU ms": milliseconds(case.cpu_timing.mean_ms) if case.cpu_timing else "",
    }


def _table(report: Report) -> Table:
    headers = ["Case", "Result", "First ms", "Then ms"]
    if report.rocm:
        headers = ["Layer", *headers]
    elif not report.self_test:
        headers = [*headers, "CPU ms"]
    return Table(headers, [[row[name] for name in headers] for row in map(_row, report.cases)])


def _subject(report: Report) -> str:
    device = report.device
    if report.self_test:
        return "the CPU. This is a self-test: no GPU was tested"
    if device is None:
        return f"a GPU that {'ROCm' if report.rocm else 'PyTorch'} never opened"
    details = ", ".join(filter(None, (f"GPU {device.index}", device.gfx, device.pci_slot)))
    return f"{device.name} ({details})"


def _rocm_scope(report: Report) -> str:
    version = ""
    if report.device:
        version = f" (HIP {report.device.hip})"
    return (
        f"This tested only the ROCm libraries in {report.rocm}{version}. It says nothing of "
        "PyTorch, or of a program that brings its own libraries."
    )


def _heading(report: Report) -> Block:
    verdict = words("Passed ", GOOD) if report.passed else words("Failed ", BAD)
    if report.passed and any(case.failed for case in report.cases):
        verdict = words("Passed in part ", WARN)
    if report.passed and report.card_lost:
        verdict = words("The card is lost. ", BAD) + words("The needed cases passed ", STRONG)
    if report.lacks_a_library:
        verdict = words("Tested only in part ", WARN)
    block: Block = [Paragraph(verdict + words(f"on {_subject(report)}.", STRONG))]
    if report.failed_layer:
        block.append(styled(f"The first layer that fails: {report.failed_layer}.", STRONG))
    for one in report.capabilities:
        if not (one.works or one.needed):
            block.append(check(None, f"{one.text} (not needed for {report.need})"))
        elif one.partly:
            block.append(check(None, one.text))
        else:
            block.append(check(one.works, one.text))
    if report.rocm:
        block.append(_rocm_scope(report))
    elif device := report.device:
        details = [f"PyTorch {device.torch}"]
        if not device.miopen:
            details.append("MIOpen off")
        if device.free_memory:
            details.append(f"{text.size(device.free_memory)} free")
        block.append(styled(", ".join([*details, report.python]), QUIET))
    return block


def failure_view(case: CaseResult) -> Block:
    """Show how one case failed, with the last output of the worker and of the kernel."""
    block: Block = [Paragraph(case.detail, label=words(f"{case.name}: ", BAD))]
    quoted = (
        ("The worker's last words:", case.last_words),
        ("The kernel said:", case.kernel_messages[:_MOST_KERNEL_LINES]),
    )
    for title, lines in quoted:
        if lines:
            block.append(Paragraph(title, 2))
            block += [Paragraph(words(line, QUIET), 4) for line in dict.fromkeys(lines)]
    return block


def _notes(report: Report) -> Block:
    failures = [case for case in report.cases if case.failed]
    gravest = sorted(failures, key=lambda case: case.status not in ("hang", "crash"))
    shown = gravest[:_MOST_FAILURES_SHOWN]
    block = [part for case in failures if case in shown for part in failure_view(case)]
    if more := len(failures) - len(shown):
        block.append(f"--json has the details of {more} more.")
    reasons = dict.fromkeys(case.detail for case in report.cases if case.status == "skipped")
    return block + [styled(f"Skipped: {reason}.", QUIET) for reason in reasons]


def _next_step(report: Report) -> Block:
    if report.self_test:
        return offer("To test the card:", "rdna1fix smoke")
    if report.card_lost:
        return [f"The test stopped, as {report.card_lost}. {REBOOT_HINT}"]
    if report.lacks_a_library:
        return ["A pass needs the skipped cases too. Install that library, or name another ROCm."]
    if report.failure is None:
        return []
    if report.findings:
        finding = report.findings[0]
        cause = check(False, f"{finding.summary} [{finding.id}]", 0)
        return [cause, finding.advice, *commands(finding.commands)]
    if report.rocm:
        remedy = rocm_advice.next_step(report)
        return offer(remedy.text, *remedy.commands)
    if report.failure.uses_miopen:
        return offer("Look for settings that pass:", "rdna1fix fallback")
    return offer("Look for the cause:", "rdna1fix diagnose")


def smoke_view(report: Report) -> Block:
    """Show the verdict, the table of cases, the failures and the next step."""
    block = [*_heading(report), "", _table(report)]
    for part in filter(None, (_notes(report), _next_step(report))):
        block += ["", *part]
    return block


def smoke_json(report: Report) -> dict[str, object]:
    """Return the JSON of `smoke`."""
    capabilities = codec.to_json(report.capabilities)
    head = {"passed": report.passed, "summary": report.summary, "capabilities": capabilities}
    return head | {"failed_layer": report.failed_layer} | dict(codec.to_json(report))
