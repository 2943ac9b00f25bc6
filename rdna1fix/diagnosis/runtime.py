"""Predict how each release of the ROCm runtime treats an override."""

import re

from rdna1fix.diagnosis.hardware import Version3, target_version
from rdna1fix.diagnosis.visibility import C_SPACE
from rdna1fix.frozen import frozen

# The runtime reads the value with sscanf("%u.%u.%u%c"), and wants exactly three conversions.
_UNSIGNED = rf"[{C_SPACE}]*([+-]?)([0-9]+)"
_OVERRIDE = re.compile(rf"{_UNSIGNED}\.{_UNSIGNED}\.{_UNSIGNED}")
_RELEASE = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20}){0,3}")
_LIMITS = (63, 255, 255)

# The targets that each release added to ROCr's `isa.cpp`.
_TARGETS_SINCE = {
    "0": "700 701 702 801 802 803 805 810 900 902 904 906 908 909 90a 90c "
    "1010 1011 1012 1030 1031 1032 1033 1034 1035",
    "5.0": "1013",
    "5.3": "1036 1100 1102 1103",
    "5.5": "1101",
    "5.7": "940 941 942",
    "6.1": "1150 1151",
    "6.2": "1200 1201",
    "6.3": "1152",
    "6.4": "950 1153",
}
_SINCE = {
    target_version(f"gfx{name}"): release
    for release, names in _TARGETS_SINCE.items()
    for name in names.split()
}
_DROPPED = {(9, 4, 0): "6.4", (9, 4, 1): "6.4"}


def _c_unsigned(sign: str, digits: str) -> int:
    """Return what C's `%u` stores. strtoul stops at 64 bits and negates; 32 bits are kept."""
    digits = digits.lstrip("0") or "0"
    if len(digits) > 20 or int(digits) >= 1 << 64:
        return (1 << 32) - 1
    return int(sign + digits) % (1 << 32)


def parse_override(value: str) -> Version3 | None:
    """Return the version that an override names, or None if the runtime refuses that value."""
    match = _OVERRIDE.fullmatch(value)
    if match is None:
        return None
    major, minor, step = (_c_unsigned(match[n], match[n + 1]) for n in (1, 3, 5))
    fits = all(part <= limit for part, limit in zip((major, minor, step), _LIMITS, strict=True))
    return (major, minor, step) if fits else None


def _numbers(version: str | None) -> list[int] | None:
    found = _RELEASE.match(version or "")
    if not found:
        return None
    numbers = [int(part) for part in found[0].split(".")]
    return numbers + [0] * (4 - len(numbers))


def older_than(version: str | None, release: str) -> bool:
    """Return whether a version is known to come before a release.

    A preview of the release counts as that release.
    """
    own, other = _numbers(version), _numbers(release)
    return bool(own and other and own < other)


@frozen
class Runtime:
    """A ROCm runtime. Where its version is unknown, it behaves as the newest."""

    version: str | None = None

    @property
    def reads_per_node(self) -> bool:
        """Whether it reads the per-node variables, `HSA_OVERRIDE_GFX_VERSION_<n>`."""
        return not older_than(self.version, "6.3")

    def read(self, value: str) -> Version3 | None:
        """Parse an override as this runtime does. Up to 6.2, a major version of 0 aborts."""
        version = parse_override(value)
        aborts = version is not None and version[0] == 0 and older_than(self.version, "6.3")
        return None if aborts else version

    def knows(self, target: Version3) -> bool:
        """Return whether this runtime supports a target."""
        dropped = target in _DROPPED and not older_than(self.version, _DROPPED[target])
        return target in _SINCE and not dropped and not self.predates(target)

    def predates(self, target: Version3) -> bool:
        """Return whether only a later runtime supports a target."""
        return target in _SINCE and older_than(self.version, _SINCE[target])
