"""Write the pages that are made from the product itself. `make docs` runs this."""

import inspect
import re
from pathlib import Path

import click

from rdna1fix.cli.group import cli
from rdna1fix.diagnosis.explanations import explanation, finding_ids, title
from rdna1fix.identity import VERSION
from rdna1fix.report.programs import what_works_page

DOCS = Path(__file__).resolve().parents[1] / "docs"

_MAN_TAIL = """\
.SH EXIT STATUS
.TP
0
No error was found, the test passed, or the step is done.
.TP
1
A problem was found, or the test, patch or build failed.
.TP
2
The arguments or an input file cannot be used.
.TP
3
Refused by a guard, or cannot run here; nothing was changed.
.SH FILES
Folders named rdna1fix in the XDG configuration, state, data and cache directories.
After install: /usr/lib/rdna1fix and /var/lib/rdna1fix.
.SH RECOVERY
If the patched driver hangs the machine, switch it off and on. That boot uses the stock driver.
"""


def findings_page() -> str:
    """Every finding's own text, after a table of them."""
    head = (
        "# Findings\n\nThese are the texts that `rdna1fix explain ID` shows. `make docs` writes "
        "this page from\n`rdna1fix/diagnosis/texts/`.\n\n| Id | Meaning |\n|---|---|\n"
    )
    rows = "".join(f"| [`{name}`](#{name}) | {title(name)} |\n" for name in finding_ids())
    texts = (
        f"\n## {name}\n\n**{title(name)}.**\n"
        + explanation(name).partition("\n")[2].replace("## Sources", "Sources:")
        for name in finding_ids()
    )
    return head + rows + "".join(texts)


def _roff(text: str) -> str:
    escaped = text.replace("\\", "\\e").replace("-", "\\-")
    return re.sub(r"(?m)^(?=[.'])", r"\\&", escaped)


def _man_section(command: click.Command, context: click.Context) -> list[str]:
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    lines = [f'.SS "{_roff(usage)}"']
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        body = _roff(paragraph.removeprefix("\b\n"))
        lines += [".PP", *([".nf", body, ".fi"] if paragraph.startswith("\b") else [body])]
    for parameter in command.params:
        if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
            lines += [".TP", f"\\fB{_roff(record[0])}\\fR", _roff(record[1])]
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            assert child is not None
            lines += _man_section(child, click.Context(child, context, name))
    return lines


def man_page() -> str:
    """rdna1fix(1), from the help of every command."""
    lines = [
        f'.TH RDNA1FIX 1 "" "rdna1fix {VERSION}" "User Commands"',
        ".SH NAME",
        "rdna1fix \\- get PyTorch working on an AMD RDNA1 card",
        ".SH COMMANDS",
        *_man_section(cli, click.Context(cli, info_name="rdna1fix")),
    ]
    return "\n".join(lines) + "\n" + _MAN_TAIL


PAGES = {"findings.md": findings_page, "what-works.md": what_works_page, "rdna1fix.1": man_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (DOCS / name).write_text(make(), encoding="utf-8")
