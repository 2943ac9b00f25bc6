"""Decide by the lines around a message whether it is about the GPU."""

import re

from rdna1fix.identity import DKMS_PACKAGE
from rdna1fix.probes.logs.signatures import Condition

_OURS = (b"amdgpu", DKMS_PACKAGE.encode())
_NAME = rb"([A-Za-z0-9][\w.+-]{0,60}?)"
#: How DKMS and the package managers around it name a module.
_MODULE = re.compile(
    b"|".join(
        (
            rb"/var/lib/dkms/%b/" % _NAME,
            rb"/usr/src/(?!linux|kernels)%b-\d" % _NAME,
            rb"(?:Loading new|already contains:?) %b[-/]\d" % _NAME,
            rb"(?:dkms (?:install|build)(?: --[\w-]{1,20}){0,4}|[Mm]odule) %b/\d" % _NAME,
            rb"(?:Setting up|Error! Build of) %b(?:-dkms\b|\.ko)" % _NAME,
            rb"(?<!\S)(?=[A-Za-z])%b(?:/|, )\d[\w.+~-]{0,40}(?:, \d|: | is broken)" % _NAME,
        )
    )
)
_REFUSED = re.compile(rb"(?:insert(?: module)?|inserting) ['\"]?([^\s'\":]{1,200})")


def holds(condition: Condition, before: bytes, line: bytes, after: bytes) -> bool:
    """Whether a message's condition is met. `before` and `after` are the text around its line."""
    if condition == "gpu-driver":
        return b"amdgpu" in line or b"gfx_v" in line or b"sdma_v" in line
    if condition == "miopen":
        return b"miopen" in (before[-1000:] + line + after[:300]).lower()
    following = b"\n".join(after.split(b"\n", 3)[:3])
    if condition == "our-insert":
        return any(map(_is_ours, _REFUSED.findall(line)))
    if condition == "no-other-insert":
        names = _REFUSED.findall(following) or _REFUSED.findall(before[-300:])[-1:]
        return not names or _is_ours(names[0])
    return _is_ours(_module(before, line, following) or _OURS[0])


def _module(before: bytes, line: bytes, following: bytes) -> bytes | None:
    """DKMS names the module in the error, in the advice right after it, or when it began."""
    advice = following if re.search(rb"Consult |File: |Directory: ", following) else b""
    for match in (_MODULE.search(line), _MODULE.search(advice)):
        if match:
            return match[match.lastindex or 0]
    earlier = list(_MODULE.finditer(before))
    return earlier[-1][earlier[-1].lastindex or 0] if earlier else None


def _is_ours(name: bytes) -> bool:
    return any(ours in name for ours in (*_OURS, b"amdkcl", b"amdttm"))
