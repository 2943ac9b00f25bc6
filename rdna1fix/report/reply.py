"""Write a reply to a post, in Markdown. Its reader has no rdna1fix, so no step needs it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from rdna1fix.diagnosis import advice
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.finding import Finding
from rdna1fix.diagnosis.redaction import scrubber
from rdna1fix.diagnosis.routes import Route
from rdna1fix.identity import VERSION
from rdna1fix.probes.system.personal_names import Personal
from rdna1fix.report.gpus import card_line
from rdna1fix.report.markdown import fenced, finding_parts, prose
from rdna1fix.report.summary import open_question, verdict

_TEST = (
    'python -c "import torch; f = torch.nn.Conv2d(64, 64, 3); x = torch.randn(8, 64, 64, 64); '
    'y = f(x); print((f.cuda()(x.cuda()).cpu() - y).abs().max().item())"  # right if below 0.001'
)
_ABOUT_THE_TOOL = re.compile(
    r"rdna1fix (?!cannot)|--pid|--python|\baudit\b|^This tries|^Search for"
)
#: What takes the place of a finding's own command.
_BY_HAND = {
    "miopen-compile-failed": "To do without MIOpen, set `torch.backends.cudnn.enabled = False`.",
    "bc250": "One owner's driver patch and builds are at github.com/akandr/bc250-rocm.",
}


def _without_the_tool(lines: Iterable[str]) -> tuple[str, ...]:
    """Return each command in a form that needs no rdna1fix, or else leave it out."""
    plain = (
        line.replace("rdna1fix diagnose --log -", "grep -iE 'amdgpu|kfd' | tail -n 50")
        for line in lines
    )
    tests = (_TEST if line == "rdna1fix smoke" else line for line in plain)
    return tuple(line for line in tests if "rdna1fix" not in line)


def _for_the_writer(finding: Finding) -> Finding:
    """Return the finding with the post's line numbers, and no advice that needs rdna1fix."""
    seen = (replace(e, source=re.sub(r".*:(?=\d+$)", "line ", e.source)) for e in finding.evidence)
    commands = _without_the_tool(finding.commands)
    sentences = re.split(r"(?<=[.;]) (?=[A-Z`])", finding.advice)
    kept = " ".join(one for one in sentences if not _ABOUT_THE_TOOL.search(one))
    kept = re.sub(";$" if commands else "[;:]$", ".", kept)
    said = f"{kept} {_BY_HAND.get(finding.id, '')}".strip()
    return replace(finding, evidence=tuple(seen), advice=said, commands=commands)


def _sources(addresses: Iterable[str], date: str = "") -> str:
    links = ", ".join(f"<{address}>" for address in addresses)
    if not links:
        return ""
    if date:
        return f"Sources ({date}): {links}"
    return f"Sources: {links}"


def _answer(answer: advice.Answer, gfx: str) -> list[str]:
    """Return the paragraphs of one answer. Its words are our own, so they need no escaping."""
    support = answer.support
    if support is None:
        return [answer.text]
    text = f"{answer.text} {support.details.replace('{gfx}', gfx)}".strip()
    steps = ""
    if support.commands:
        steps = fenced(support.commands, "sh")
    return [text, steps, _sources(support.sources, support.date)]


def _route(route: Route, is_certain: bool) -> list[str]:
    return [
        f"### `{route.id}`: {prose(route.title)}",
        "" if is_certain else "Take these steps only if your program uses PyTorch.",
        f"{prose(route.cost)} {prose(route.evidence)}",
        fenced(_without_the_tool(route.commands), "sh"),
        "Then install your program's other packages in that venv, and start it from there. If you "
        "have rdna1fix, its `smoke` command is a fuller test of the card.",
        _sources(route.sources[:2]),
    ]


def _question(diagnosis: Diagnosis) -> list[str]:
    question = open_question(diagnosis)
    if question is None or "rdna1fix" in question[1]:
        return []
    shell = "powershell" if diagnosis.situation.platform in ("windows", "wsl") else "sh"
    return [prose(question[0]), fenced([question[1]], shell)]


def reply_markdown(diagnosis: Diagnosis) -> str:
    """Return the reply to the writer of the post. It gives only the best route."""
    situation, route = diagnosis.situation, advice.pytorch_route(diagnosis)
    read = [card_line(card, pasted=True) for card in situation.cards]
    if situation.program:
        read.append(situation.program.name)
    if situation.platform:
        read.append(advice.PLATFORM_NAMES[situation.platform])
    findings = (one for one in diagnosis.findings if one.id != "no-rdna1-gpu")
    gfx = advice.target_of(situation)
    what_works = [
        advice.limit(situation),
        *(part for answer in advice.answers(diagnosis) for part in _answer(answer, gfx)),
        advice.complaint_cure(diagnosis),
    ]
    parts = [
        f"**{prose(verdict(diagnosis))}**",
        f"A tool, rdna1fix {VERSION}, wrote this from your text alone. No step below needs it.",
    ]
    if read:
        parts.append(f"From your post: {prose('; '.join(read))}.")
    for finding in findings:
        parts += finding_parts(_for_the_writer(finding))
    if any(what_works):
        parts += ["### What works", *what_works]
    if route:
        parts += _route(route, advice.shows_pytorch(situation))
    parts += _question(diagnosis)
    return scrubber(Personal())("\n\n".join(filter(None, parts))) + "\n"
