"""Decide whether a library's GPU code will load on a target."""

import re
from collections.abc import Sequence
from os.path import basename
from typing import Literal

from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode.facts import Bundles, Hazards, Library
from rdna1fix.probes.gpucode.targets import (
    GENERIC,
    MACHINES,
    SPIRV,
    TARGET,
    in_file_name,
    processor,
)
from rdna1fix.probes.software.stack import Stack

State = Literal["present", "partial", "missing", "unreadable"]

NEEDED_ROLES = ("torch", "torchvision", "ggml", "rocblas", "tensile", "rocrand")

_INSTINCT = re.compile(r"gfx9(?:0[8a]|[45]\d|-4-generic)")
#: KFD refuses xnack on gfx10 and later (`kfd_process_xnack_mode`), whatever HSA_XNACK says.
_MAY_HAVE_XNACK = re.compile(r"gfx[89]..")


@frozen
class Coverage:
    """How much of one library's code loads on one target."""

    target: str
    state: State
    bundles_with: int
    bundles: int
    fails: bool
    """Whether the library is needed, and lacks code that the target needs."""
    reason: str | None = None


def parse_target(text: str) -> str:
    """Return a target that the user typed in its normal form, or raise `BadInput`."""
    target = text.strip().lower()
    if not TARGET.fullmatch(target) or processor(target) not in MACHINES.values():
        raise BadInput(
            f"{text!r} is not a GPU target that LLVM knows.",
            "Use a name such as gfx1010 or gfx90a:xnack-. `rdna1fix gpus` shows your card's.",
        )
    return target


def running_as(gfx: str, hsa_xnack: str | None) -> str:
    """Return a card's target, with `:xnack+` added if the card will run in that mode."""
    if hsa_xnack == "1" and _MAY_HAVE_XNACK.fullmatch(gfx):
        return f"{gfx}:xnack+"
    return gfx


def _features(target: str) -> dict[str, str]:
    return {feature[:-1]: feature[-1:] for feature in target.split(":")[1:]}


def loads_on(code: str, target: str, portable: bool = True) -> bool:
    """Return whether HIP loads code that was built for `code` on this target.

    The processor must be the same, and no feature may be in the other state. xnack is off by
    default. `portable` says that the runtime is new enough for generic targets and SPIR-V.
    """
    built_for, wanted = processor(code), processor(target)
    covers = portable and (built_for == SPIRV or wanted in GENERIC.get(built_for, ()))
    states = {"xnack": "-"} | _features(target)
    agree = all(states.get(name, state) == state for name, state in _features(code).items())
    return (built_for == wanted or covers) and agree


def is_needed(library: Library, target: str) -> bool:
    """Return whether work on this target depends on the library."""
    if library.role == "tensile" and not (library.is_folder or library.named):
        return loads_on(in_file_name(basename(library.path)) or target, target)
    return library.named or library.role in NEEDED_ROLES


def judge(library: Library, target: str, portable: bool = True) -> Coverage:
    """Work out how much of a library's code loads on a target."""
    lacking = [
        group
        for group in library.bundles
        if not any(loads_on(code, target, portable) for code in group.targets)
    ]
    total = sum(group.count for group in library.bundles)
    having = total - sum(group.count for group in lacking)
    needed = is_needed(library, target)
    if library.problem:
        return Coverage(target, "unreadable", having, total, fails=needed)
    reason = _reason(library, target, portable)
    if not having:
        return Coverage(target, "missing", having, total, fails=needed, reason=reason)
    if not lacking:
        return Coverage(target, "present", having, total, fails=False, reason=reason)
    if _only_for_instinct(lacking) and not _INSTINCT.match(target):
        reason = "the rest are for Instinct GPUs alone"
        return Coverage(target, "partial", having, total, fails=False, reason=reason)
    return Coverage(target, "partial", having, total, fails=needed, reason=reason)


def _only_for_instinct(groups: Sequence[Bundles]) -> bool:
    """Return whether these bundles are only for Instinct GPUs, as some are in working builds."""
    return all(_INSTINCT.match(code) for group in groups for code in group.targets)


def _reason(library: Library, target: str, portable: bool) -> str | None:
    """Return a note for the cases in which the list of targets alone would mislead."""
    codes = sorted({code for group in library.bundles for code in group.targets})
    loading = [processor(code) for code in codes if loads_on(code, target, portable)]
    if loading:
        if processor(target) in loading:
            return None
        return f"through {loading[0]}"
    if too_new := [code for code in codes if loads_on(code, target)]:
        return f"this ROCm is too old to load its {too_new[0]} code"
    near = [code for code in codes if loads_on(processor(code), target)]
    return f"its code is for {near[0]} only" if near else None


def loads_portable_code(stack: Stack) -> bool:
    """Return whether the runtime loads generic targets and SPIR-V.

    ROCr 6.2.4 knows no generic target. An unknown version is taken for the newest.
    """
    return not older_than(stack.runtime_version, "6.3")


def has_code(stack: Stack, gfx: str) -> bool | None:
    """Return whether PyTorch itself has any code for a target, or None if that is unknown."""
    for library in stack.libraries:
        if library.role == "torch" and not library.problem:
            return judge(library, gfx, loads_portable_code(stack)).state != "missing"
    return None


@frozen
class Row:
    """One library in an audit, with its coverage of each target."""

    library: Library
    verdicts: tuple[Coverage, ...]
    hazards: Hazards | None = None

    @property
    def needed(self) -> bool:
        """Whether work on any of the targets depends on the library."""
        targets = [verdict.target for verdict in self.verdicts]
        if not targets:
            return self.library.named or self.library.role in NEEDED_ROLES
        return any(is_needed(self.library, target) for target in targets)

    @property
    def lacks(self) -> bool:
        """Whether it was read, is needed, and lacks a target."""
        return not self.library.problem and any(verdict.fails for verdict in self.verdicts)

    @property
    def unreadable(self) -> bool:
        """Whether it is needed and could not be read."""
        problem = self.library.problem or (self.hazards and self.hazards.problem)
        return self.needed and bool(problem)


@frozen
class Audit:
    """The result of an audit. `presented_as` has the targets that an override gives the cards."""

    targets: tuple[str, ...]
    rows: tuple[Row, ...]
    presented_as: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """0 if all is well, 2 if only files that the user named are unreadable, and else 1."""
        faults = [row for row in self.rows if row.lacks or row.unreadable]
        if not faults:
            return 0
        if all(row.unreadable and row.library.named for row in faults):
            return 2
        return 1


def judge_all(
    libraries: Sequence[Library],
    targets: Sequence[str],
    presented_as: Sequence[str] = (),
    hazards: Sequence[Hazards] | None = None,
) -> Audit:
    """Judge each library for each target. `hazards` are the libraries' own, in the same order."""
    distinct = tuple(dict.fromkeys(targets))
    rows = []
    for number, library in enumerate(libraries):
        coverages = tuple(judge(library, target) for target in distinct)
        rows.append(Row(library, coverages, hazards[number] if hazards else None))
    return Audit(distinct, tuple(rows), tuple(dict.fromkeys(presented_as)))
