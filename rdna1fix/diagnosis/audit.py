"""Whether a library's GPU code will load on a target."""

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
from rdna1fix.probes.stack import Stack
from rdna1fix.text import regex

State = Literal["present", "partial", "missing", "unreadable"]

NEEDED_ROLES = ("torch", "torchvision", "ggml", "rocblas", "tensile", "rocrand")

_INSTINCT = regex(r"gfx9(?:0[8a]|[45]\d|-4-generic)")
#: KFD refuses xnack on gfx10 and later (`kfd_process_xnack_mode`), whatever HSA_XNACK says.
_MAY_HAVE_XNACK = regex(r"gfx[89]..")


@frozen
class Coverage:
    target: str
    state: State
    bundles_with: int
    bundles: int
    fails: bool
    """The library is needed, and has less than it takes."""
    reason: str | None = None


def parse_target(text: str) -> str:
    target = text.strip().lower()
    if not TARGET.fullmatch(target) or processor(target) not in MACHINES.values():
        raise BadInput(
            f"{text!r} is not a GPU target that LLVM knows.",
            "Use a name such as gfx1010 or gfx90a:xnack-. `rdna1fix gpus` shows your card's.",
        )
    return target


def running_as(gfx: str, hsa_xnack: str | None) -> str:
    """A card's target with the xnack mode that it will run in, if that is not the usual one."""
    return f"{gfx}:xnack+" if hsa_xnack == "1" and _MAY_HAVE_XNACK.fullmatch(gfx) else gfx


def _features(target: str) -> dict[str, str]:
    return {feature[:-1]: feature[-1:] for feature in target.split(":")[1:]}


def loads_on(code: str, target: str, portable: bool = True) -> bool:
    """HIP's rule: the same processor, and no feature in the other state. xnack is off by default.

    `portable` says that the runtime is new enough for generic targets and SPIR-V.
    """
    built_for, wanted = processor(code), processor(target)
    covers = portable and (built_for == SPIRV or wanted in GENERIC.get(built_for, ()))
    states = {"xnack": "-"} | _features(target)
    agree = all(states.get(name, state) == state for name, state in _features(code).items())
    return (built_for == wanted or covers) and agree


def is_needed(library: Library, target: str) -> bool:
    """Whether work on this target depends on the library."""
    if library.role == "tensile" and not (library.is_folder or library.named):
        return loads_on(in_file_name(basename(library.path)) or target, target)
    return library.named or library.role in NEEDED_ROLES


def judge(library: Library, target: str, portable: bool = True) -> Coverage:
    lacking = [
        g for g in library.bundles if not any(loads_on(c, target, portable) for c in g.targets)
    ]
    total = sum(group.count for group in library.bundles)
    having = total - sum(group.count for group in lacking)
    state: State = "missing" if not having else "partial" if lacking else "present"
    if library.problem:
        return Coverage(target, "unreadable", having, total, is_needed(library, target))
    special = state == "partial" and _only_for_instinct(lacking) and not _INSTINCT.match(target)
    fails = is_needed(library, target) and state != "present" and not special
    reason = (
        "the rest are for Instinct GPUs alone" if special else _reason(library, target, portable)
    )
    return Coverage(target, state, having, total, fails, reason)


def _only_for_instinct(groups: Sequence[Bundles]) -> bool:
    """Such source files are built for those GPUs on purpose, in builds that work elsewhere."""
    return all(_INSTINCT.match(code) for group in groups for code in group.targets)


def _reason(library: Library, target: str, portable: bool) -> str | None:
    """What a glance at the list of targets would get wrong."""
    codes = sorted({code for group in library.bundles for code in group.targets})
    loading = [processor(code) for code in codes if loads_on(code, target, portable)]
    if loading:
        return None if processor(target) in loading else f"through {loading[0]}"
    if too_new := [code for code in codes if loads_on(code, target)]:
        return f"this ROCm is too old to load its {too_new[0]} code"
    near = [code for code in codes if loads_on(processor(code), target)]
    return f"its code is for {near[0]} only" if near else None


def loads_portable_code(stack: "Stack") -> bool:
    """ROCr 6.2.4 knows no generic target. An unknown version is taken for the newest."""
    return not older_than(stack.runtime_version, "6.3")


def has_code(stack: "Stack", gfx: str) -> bool | None:
    """Whether PyTorch itself has any code for a target. None if that could not be read."""
    for library in stack.libraries:
        if library.role == "torch" and not library.problem:
            return judge(library, gfx, loads_portable_code(stack)).state != "missing"
    return None


@frozen
class Row:
    library: Library
    verdicts: tuple[Coverage, ...]
    hazards: Hazards | None = None

    @property
    def needed(self) -> bool:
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
    """Libraries against targets. `presented_as` is what an override makes of the cards."""

    targets: tuple[str, ...]
    rows: tuple[Row, ...]
    presented_as: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """2 if all that is wrong is a file that the user named and we cannot use."""
        faults = [row for row in self.rows if row.lacks or row.unreadable]
        if not faults:
            return 0
        return 2 if all(row.unreadable and row.library.named for row in faults) else 1


def judge_all(
    libraries: Sequence[Library],
    targets: Sequence[str],
    presented_as: Sequence[str] = (),
    hazards: Sequence[Hazards] | None = None,
) -> Audit:
    """Judge each library for each target. `hazards` are the libraries' own, in the same order."""
    distinct = tuple(dict.fromkeys(targets))
    rows = (
        Row(library, tuple(judge(library, t) for t in distinct), hazards[n] if hazards else None)
        for n, library in enumerate(libraries)
    )
    return Audit(distinct, tuple(rows), tuple(dict.fromkeys(presented_as)))
