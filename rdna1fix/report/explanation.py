"""Show the long text of a finding or a program."""

import itertools
import re

from rdna1fix.diagnosis.explanations import explanation, finding_ids, title
from rdna1fix.probes.programs import KnownProgram, programs
from rdna1fix.report.layout import COMMAND, Block, Paragraph, Table, Verbatim, Words, styled, words
from rdna1fix.report.programs import program_markdown

_ITEM = re.compile(r"^(?:-|\d+\.) ", re.MULTILINE)


def _inline(markdown: str) -> Words:
    parts = " ".join(markdown.replace("**", "").split()).split("`")
    # Every second part stood between backticks.
    return tuple(zip(parts, itertools.cycle(["", COMMAND])))


def _item(mark: str, markdown: str) -> Paragraph | Verbatim:
    if "://" in markdown and len(markdown.split()) == 1:  # a folded address could not be followed
        return Verbatim(mark + markdown.strip())
    return Paragraph(_inline(markdown), label=words(mark))


def _part(markdown: str) -> Block:
    if markdown.startswith("#"):
        return [styled(markdown.lstrip("# "))]
    if markdown.startswith(("    ", "```")):
        lines = (line.strip() for line in markdown.splitlines() if not line.startswith("```"))
        return [Verbatim(line, COMMAND, 4) for line in lines]
    if _ITEM.match(markdown):
        return list(map(_item, _ITEM.findall(markdown), _ITEM.split(markdown)[1:]))
    return [Paragraph(_inline(markdown))]


def _text_view(markdown: str) -> Block:
    """Show a Markdown text. Our texts use only headings, paragraphs, lists and commands."""
    parts = markdown.strip().split("\n\n")
    return [line for part in parts for line in ("", *_part(part))][1:]


def explanation_view(finding_id: str) -> Block:
    """Show the text of a finding."""
    return _text_view(explanation(finding_id))


def program_view(program: KnownProgram) -> Block:
    """Show how a program runs on RDNA1."""
    return _text_view(program_markdown(program))


def explanation_json(finding_id: str) -> dict[str, object]:
    """Return the title, the text and the sources of a finding."""
    body, _, sources = explanation(finding_id).partition("\n## Sources\n")
    return {
        "id": finding_id,
        "title": title(finding_id),
        "text": body.partition("\n")[2].strip(),
        "sources": [" ".join(source.split()) for source in _ITEM.split(sources)[1:]],
    }


def index_view() -> Block:
    """List the findings and the programs that have a text."""
    support = [(one.id, one.linux.status, one.windows.status) for one in programs().values()]
    return [
        Table(("Finding", "Meaning"), [(name, title(name)) for name in finding_ids()]),
        "",
        Table(("Program", "On Linux", "On Windows"), support),
    ]


def index_json() -> dict[str, object]:
    """Return the JSON of `explain` without a name."""
    return {
        "findings": [{"id": name, "title": title(name)} for name in finding_ids()],
        "programs": [
            {"id": p.id, "name": p.name, "linux": p.linux.status, "windows": p.windows.status}
            for p in programs().values()
        ],
    }
