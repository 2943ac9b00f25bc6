"""Find the GPUs that a pasted text speaks of. One card may be spoken of many times."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from rdna1fix.probes.facts import GpuMention, Line
from rdna1fix.probes.hardware.pci import slot_at

_MOST_OF_A_KIND = 64
_GFX = r"gfx[0-9a-f]{3,4}\b"
_SLOT = r"(?:[0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
#: rocminfo's fields, which are not always on lines of their own once they are pasted.
_FIELD = re.compile(
    rf"(?P<end>\bAgent \d|\bUuid:\s+CPU|\*\*\* Done)|(?<![a-z] )\bName:\s+(?P<shown>{_GFX})"
    r"|(?:Marketing Name|Board name):[ \t]+(?P<name>[^\r\n]{1,80}?)(?=\s*(?:$|Vendor Name))"
    r"|Chip ID:\s+(?P<device_id>\d{1,5})|BDFID:\s+(?P<slot>\d{1,5})"
    r"|(?<!Internal )\bNode:\s+(?P<node>\d{1,3})\b|Compute Unit:\s+(?P<units>\d{1,3})"
    r"|Segment:\s+GLOBAL; FLAGS: ?(?P<fine_grained>FINE GRAINED)?",
    re.MULTILINE,
)
#: A model's name. Ryzens have the same numbers, so a number alone does not count.
_MODEL = (
    r"(?:\b(?:RX|Radeon(?: Pro)?) ?W?\d{3,4}(?: ?(?:XTX|XT|M))?|(?<!Ryzen \d )\b5[5-7]00 ?XT"
    r"|\bBC-?(?:160|250)|\bV520|\bW5[57]00|\bNavi ?1[024](?! (?:XL|HDMI)))\b"
)
_OTHERS = {
    "lspci": (
        rf"(?P<slot>{_SLOT}) (?:VGA compatible|Display) controller.{{0,80}}?\[AMD/ATI\] "
        r"(?P<name>[^\r\n]{1,120}?)(?: \[1002:(?P<device_id>[0-9a-f]{4})\]|\s*\(rev|\s*$)",
    ),
    "kernel": (
        r"(?:kernel modesetting \(\w+ (?:\w+ )?0x1002:0x|(?:added|skipped) device 1002:)"
        r"(?P<device_id>[0-9A-Fa-f]{4})",
    ),
    "banner": (
        rf"compute=(?P<shown>{_GFX}) driver=\S+ name=1002:(?P<device_id>[0-9a-f]{{4}})",
        rf"(?P<name>{_MODEL}(?: Graphics| GRE)?|Radeon(?:\(TM\))?(?: \w{{3,5}})? Graphics)"
        rf"(?:, | \()(?P<shown>{_GFX})",
        rf"(?:cuda:\d |CUDA:\d \(|description=\"|gpu=\"|\d = |GPU:? |configuration: )"
        rf"(?:AMD |ATI |Radeon ){{1,3}}(?P<name>{_MODEL})",
    ),
    "target": (
        rf"(?:AMD arch: |agents=\['|gpu_type=|gfx_target=|arch ?: |AMDGPU version ?: )"
        rf"(?P<shown>{_GFX})",
    ),
    "prose": (rf"(?i)(?P<name>{_MODEL})", r"\b(?P<name>gfx101[0-3])\b"),
}
_ANY_MODEL = re.compile(rf"(?i){_MODEL}|\bgfx101[0-3]\b|\b(?:6[5-9]|7[6-9]|90)[0-7]0 ?XTX?\b")
_RDNA1_MODEL = re.compile(r"(?i)5[3-7]00|BC-?\d|V520|Navi|gfx101")
#: What stands before a card that is not in the writer's machine.
_ASIDE = re.compile(
    r"(?i)\b(?:previous|former|(?:friend|brother|colleague)'s|(?:friend|brother|colleague) has"
    r"|(?:upgraded|switched|moved|came|coming) from|replaced|replacing|sold|used to have|unlike)"
    r"(?: (?:my|an?|the|old|AMD|Radeon)){0,4} $"
)


def is_about_rdna1(post: str) -> bool | None:
    """Return whether the first card that a post names is RDNA1, or None if it names no card."""
    first = _ANY_MODEL.search(post)
    if not first:
        return None
    return _RDNA1_MODEL.search(first[0]) is not None


def _value(field: str, text: str | None) -> Any:
    if field == "fine_grained":
        return text is not None
    if field == "slot":
        return slot_at(int(text or 0))
    if field in ("device_id", "node", "units"):
        return int(text or 0) or None
    return text


def _in_rocminfo(text: str, line_at: Callable[[int], Line]) -> Iterator[GpuMention]:
    gpu: GpuMention | None = None
    for match in _FIELD.finditer(text):
        field = match.lastgroup or "fine_grained"
        if gpu and (field in ("end", "shown") or (field == "name" and gpu.name)):
            yield gpu
            gpu = None
        if field == "shown":
            gpu = GpuMention("rocminfo", line_at(match.start()))
        if gpu and not getattr(gpu, field):
            gpu = replace(gpu, **{field: _value(field, match[field])})
    if gpu:
        yield gpu


def find_gpus(text: str, line_at: Callable[[int], Line]) -> tuple[GpuMention, ...]:
    """Return the mentions of GPUs in a text, with the surest kinds first."""
    found = list(islice(_in_rocminfo(text, line_at), _MOST_OF_A_KIND))
    for printer, patterns in _OTHERS.items():
        for pattern in patterns:
            for match in islice(re.finditer(pattern, text, re.MULTILINE), _MOST_OF_A_KIND):
                found.append(_mention(printer, match, line_at(match.start())))
    return tuple(found)


def _mention(printer: str, match: re.Match[str], line: Line) -> GpuMention:
    said = match.groupdict()
    before = match.string[max(match.start() - 60, 0) : match.start()]
    if printer == "prose" and _ASIDE.search(before):
        printer = "aside"
    slot = said.get("slot")
    if slot and slot.count(":") == 1:  # As a rule, lspci leaves the domain out.
        slot = f"0000:{slot}"
    device_id = int(said["device_id"], 16) if said.get("device_id") else None
    return GpuMention(printer, line, said.get("name"), said.get("shown"), device_id, slot)
