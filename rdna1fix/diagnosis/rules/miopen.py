"""Find the values that MIOpen rejects, by the rules of its `env.hpp` and `find_controls.cpp`."""

import re
import shlex
from collections.abc import Iterator

from rdna1fix.diagnosis.finding import Evidence, Finding, Severity
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.diagnosis.visibility import C_SPACE

#: From this release a switch with an unknown value throws. Before it, the value is ignored.
_STRICT_SINCE = "6.1"
#: The first release whose rules we have not read.
_UNREAD_SINCE = "6.5"

_SWITCH = re.compile(
    r"MIOPEN_(DISABLE_CACHE|ENABLE_LOGGING(_CMD|_MPMT|_ELAPSED_TIME)?|DEBUG_("
    r"CONV_(GEMM|DIRECT|WINOGRAD|IMPLICIT_GEMM|FFT|IMMED_FALLBACK|DIRECT_NAIVE_CONV_(FWD|BWD|WRW))"
    r"|GCN_ASM_KERNELS|HIP_KERNELS|OPENCL_CONVOLUTIONS|AMD_WINOGRAD_RXS_(F2X3|F2X3_G1|F3X2)"
    r"|ENABLE_DEPRECATED_SOLVERS|DISABLE_FIND_DB))"
)
_SWITCH_VALUE = re.compile(r"0|1|no|yes|off|on|false|true|disabled?|enabled?", re.I | re.A)
_MODES = {
    "MIOPEN_FIND_MODE": ("NORMAL", "FAST", "HYBRID", "DYNAMIC_HYBRID"),
    "MIOPEN_FIND_ENFORCE": ("NONE", "DB_UPDATE", "SEARCH", "SEARCH_DB_UPDATE", "DB_CLEAN"),
}
#: Modes of releases that we have not read, which owners use there.
_NEWER_MODES = {"MIOPEN_FIND_MODE": ("TRUST_VERIFY", "TRUST_VERIFY_FULL")}
_NUMBER = re.compile(rf"[{C_SPACE}]*[+-]?0*([0-9]+)")
_SOLVERS = "MIOPEN_DEBUG_FIND_ONLY_SOLVER"
#: A solver's id, or the shape of its name. Which names exist differs from release to release.
_SOLVER = re.compile(
    r"\s*\+?0*[1-9][0-9]{0,2}(?![0-9]).*|(Conv|Gemm|Bn|Pooling|Activ)[A-Za-z0-9_<>-]+|fft|gemm"
)


def _stoul_reads(value: str) -> bool:
    """Return whether C++'s `stoul` accepts a value.

    It ignores whatever follows the digits. For a number that is no mode, MIOpen only logs an error.
    """
    match = _NUMBER.match(value)
    return match is not None and len(match[1]) <= 20 and int(match[1]) < 1 << 64


def _wanted(name: str, value: str, version: str | None) -> str | None:
    """Return what the variable takes if MIOpen rejects this value, and else None."""
    if _SWITCH.fullmatch(name):
        strict = not older_than(version, _STRICT_SINCE)
        if strict and not _SWITCH_VALUE.fullmatch(value):
            return "0 or 1"
        return None
    if not value and not older_than(version, _STRICT_SINCE):
        return None  # an empty string counts as unset
    if name in _MODES:
        newer = () if older_than(version, _UNREAD_SINCE) else _NEWER_MODES.get(name, ())
        known = value.upper() in _MODES[name] + newer or _stoul_reads(value)
        if known:
            return None
        return "one of " + ", ".join(_MODES[name])
    if name == _SOLVERS and value:
        known = all(map(_SOLVER.fullmatch, value.removesuffix(";").split(";")))
        if known:
            return None
        return "solver names or ids, separated by ;"
    return None


def _judgement(version: str | None) -> tuple[Severity, str]:
    if version is None:
        return "error", " MIOpen's version is unknown here, so the rules of ROCm 6.4 are assumed."
    if older_than(version, _UNREAD_SINCE):
        return "error", ""
    return "warning", f" That is so up to ROCm 6.4. We have not read the rules of {version}."


def miopen_env_invalid(situation: Situation) -> Iterator[Finding]:
    """Report the variables whose values MIOpen rejects."""
    if not situation.cards and not situation.machine.log_events:
        return
    stack = situation.machine.stack
    version = stack.miopen_version or stack.built_with
    variables = situation.variables
    judged = {name: _wanted(name, value, version) for name, value in variables.items()}
    if rejected := {name: wanted for name, wanted in judged.items() if wanted}:
        severity, caveat = _judgement(version)
        takes = " ".join(f"{name} takes {wanted}." for name, wanted in rejected.items())
        yield Finding(
            "miopen-env-invalid",
            f"MIOpen rejects the value of {' and '.join(rejected)}, so convolutions fail.",
            tuple(Evidence(name, variables[name]) for name in rejected),
            f"Correct it or unset it. {takes}{caveat}",
            (shlex.join(["unset", *rejected]),),
            severity=severity,
            basis="source",
        )
