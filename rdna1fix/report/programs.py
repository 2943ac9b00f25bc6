"""Write the table of programs in Markdown: one program's text, or the page of them all."""

import textwrap

from rdna1fix import codec
from rdna1fix.diagnosis.advice import LIMITS
from rdna1fix.diagnosis.tailoring import HIP_SDK, cure_for
from rdna1fix.probes.programs import KnownProgram, Support, programs

_TARGET = "your card"
_BY_RDNA1FIX = {
    "pytorch": "On Linux, `rdna1fix fix` installs a PyTorch for the card and tests it.",
    "vulkan": "On Linux, `rdna1fix fix --route vulkan` sets Vulkan up.",
    "none": "`rdna1fix fix` cannot repair it.",
}
_HEAD = """\
# What works on RDNA1

RDNA1 is the RX 5300, 5500, 5600 and 5700 and their Pro versions: the targets gfx1010, gfx1011 and
gfx1012. The answers for Linux and Windows are from owners' reports or from the program's makers.
The tips on memory and wrong output are each program's usual settings, on any card. This project
tried none of them on a card. "Not known" means that we found no report from an RDNA1 owner.
A date is the month of the newest report, or else the month in which we read the sources.

`rdna1fix explain PROGRAM` shows the same texts. `make docs` writes this page from
`probes/programs.toml`.

| Program | Linux | Windows |
|---|---|---|
"""
_PLATFORMS = f"""
## What rdna1fix cannot repair

| Case | Where to go instead |
|---|---|
| Windows | Take the program's answer for Windows, below. {HIP_SDK} |
| WSL | {LIMITS["wsl"].partition(". ")[2]} |
| macOS | It has no ROCm. {LIMITS["macos"].partition(". ")[2]} |
| A CPU without AVX | Take a build of the program for older CPUs, or build it on that machine. |
| A program that needs NVIDIA | Run it on the CPU, or take a build for ROCm or Vulkan. |

Sources: <https://github.com/likelovewant/ollama-for-amd/issues/124>,
<https://github.com/PinW/ctranslate2-rocm-rdna1>, <https://github.com/unslothai/unsloth/issues/11614>,
<https://github.com/ggml-org/llama.cpp/issues/15846>
"""


def _filled(text: str) -> str:
    return text.replace("={gfx}", "=gfx1010").replace("{gfx}", _TARGET)


def _support(platform: str, support: Support) -> list[str]:
    return [
        f"**{platform}: {support.status} ({support.date}).** "
        + _filled(f"{support.answer} {support.details}".strip()),
        "\n".join(f"    {command}" for command in support.commands),
    ]


def _by_rdna1fix(program: KnownProgram) -> str:
    said = _BY_RDNA1FIX[program.repair]
    if program.app:
        said = said.replace("rdna1fix fix", "rdna1fix fix --app FOLDER")
    if program.check:
        said += f" `{program.check}` compares it with the CPU."
    return said


def _sources(program: KnownProgram) -> list[str]:
    return list(dict.fromkeys((*program.linux.sources, *program.windows.sources)))


def _paragraphs(program: KnownProgram) -> list[str]:
    cures = {
        "If memory runs out": cure_for("out-of-memory", program),
        "If the output is NaN or wrong": cure_for("wrong-output", program),
        "If the CPU has no AVX": cure_for("no-avx", program),
    }
    parts = [
        *_support("Linux", program.linux),
        *_support("Windows", program.windows),
        *(f"**{trouble}:** {cure}" for trouble, cure in cures.items() if cure),
        _by_rdna1fix(program),
    ]
    return list(filter(None, parts))


def _source_list(program: KnownProgram) -> str:
    return "\n".join(f"- {source}" for source in _sources(program))


def program_markdown(program: KnownProgram) -> str:
    """Return a program's text in the form of a finding's: title, text and sources."""
    parts = [f"# {program.name} on RDNA1", *_paragraphs(program), "## Sources"]
    return "\n\n".join([*parts, _source_list(program)]) + "\n"


def program_json(program: KnownProgram) -> dict[str, object]:
    """Return the keys of a finding's text, and the answer for each operating system."""
    return {
        "id": program.id,
        "title": f"{program.name} on RDNA1",
        "text": "\n\n".join(_paragraphs(program)),
        "sources": _sources(program),
        "linux": codec.each_text(codec.to_json(program.linux), _filled),
        "windows": codec.each_text(codec.to_json(program.windows), _filled),
    }


def _wrapped(paragraph: str) -> str:
    if paragraph.startswith("    "):
        return paragraph
    return textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False)


def what_works_page() -> str:
    """Return the text of docs/what-works.md."""
    rows, sections = [], []
    for one in programs().values():
        anchor = one.name.lower().replace(".", "").replace(" ", "-")
        rows.append(f"| [{one.name}](#{anchor}) | {one.linux.status} | {one.windows.status} |\n")
        parts = [f"## {one.name}", *map(_wrapped, _paragraphs(one)), "Sources:", _source_list(one)]
        sections.append("\n" + "\n\n".join(parts) + "\n")
    return _HEAD + "".join(rows) + _PLATFORMS + "".join(sections)
