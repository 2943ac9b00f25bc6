"""Check that the PyTorch in use can load, and that it has code for the card."""

import shlex
from collections.abc import Iterator
from os.path import basename

from rdna1fix.diagnosis.audit import Coverage, judge, loads_portable_code, running_as
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.gpucode.facts import Library
from rdna1fix.probes.software.stack import Stack

_STRICT_GLIBC = "2.41"
_FIRST_FOR_NUMPY_2 = "2.3"


def _pip(stack: Stack, *arguments: str) -> str:
    return f"{shell_path(stack.python or 'python3')} -m pip {shlex.join(arguments)}"


def torch_not_rocm(situation: Situation) -> Iterator[Finding]:
    """Report a PyTorch that is built for the CPU or for CUDA."""
    torch = situation.machine.stack.torch
    if not situation.compute_cards or torch is None or torch.is_rocm:
        return
    build = f"for NVIDIA's CUDA {torch.cuda}" if torch.cuda else "for the CPU alone"
    yield Finding(
        "torch-not-rocm",
        f"PyTorch {torch.version} is built {build}, so it cannot use an AMD GPU.",
        (Evidence(f"{torch.folder}/version.py", f"__version__ = {torch.version!r}, hip = None"),),
        "Install a ROCm build. If you have one in another environment, name it with --python.",
    )


def _cards_at_work(situation: Situation) -> list[Card]:
    """Return the GPUs that ROCm will see. An integrated one counts only if there is no card."""
    discrete = [card for card in situation.compute_cards if not card.integrated]
    return [card for card in discrete or situation.compute_cards if card.effective_gfx]


def _shortfall(library: Library, coverage: Coverage) -> Evidence:
    if coverage.state == "partial":
        value = f"{coverage.target} in only {coverage.bundles_with} of {coverage.bundles} bundles"
    else:
        value = "has " + (" ".join(library.targets) or "no GPU code")
    return Evidence(library.path, "; ".join(filter(None, (value, coverage.reason, library.note))))


def _lacking(
    situation: Situation, data: bool
) -> Iterator[tuple[Card, list[tuple[Library, Coverage]]]]:
    """Yield each card with the libraries that lack its target.

    With `data`, look at rocBLAS's data in place of the libraries.
    """
    stack = situation.machine.stack
    libraries = [lib for lib in stack.libraries if (lib.role == "tensile") == data]
    for card in sorted(_cards_at_work(situation), key=lambda card: not card.is_rdna1):
        target = running_as(card.effective_gfx or "", situation.variables.get("HSA_XNACK"))
        short = []
        for library in libraries:
            coverage = judge(library, target, loads_portable_code(stack))
            if coverage.fails and not library.problem:
                short.append((library, coverage))
        if short:
            yield card, short


def _advice(situation: Situation, card: Card) -> str:
    if card.effective_gfx != card.gfx:
        return f"The override asks for {card.effective_gfx}. Use a build for {card.gfx} without it."
    advice = f"Use a build that has {card.gfx}."
    if not card.is_rdna1:
        return advice
    if older_than(situation.machine.stack.built_with, "5.3"):
        return f"{advice} Owners also run this old one under an override to gfx1030, in fp32."
    return f"{advice} Under an override to gfx1030, owners report faults and hangs instead."


def kernels_missing(situation: Situation) -> Iterator[Finding]:
    """Report needed libraries that have no code, or only part of it, for a card's target."""
    for card, short in _lacking(situation, data=False):
        absent = [library for library, coverage in short if coverage.state == "missing"]
        first, *others = absent or [library for library, _ in short]
        where = basename(first.path)
        if others:
            where += f" and {len(others)} more"
        if not absent:
            where = f"part of {where}"
        yield Finding(
            "kernels-missing",
            f"There is no code for {card.effective_gfx} in {where}, so those kernels cannot start.",
            tuple(_shortfall(*pair) for pair in short),
            _advice(situation, card),
            severity="error" if absent else "warning",
        )


def tensile_missing(situation: Situation) -> Iterator[Finding]:
    """Report that rocBLAS has no data for a card's target."""
    for card, short in _lacking(situation, data=True):
        yield Finding(
            "tensile-missing",
            f"rocBLAS has no data for {card.effective_gfx}, and will abort at the first matrix "
            "product.",
            tuple(_shortfall(*pair) for pair in short),
            _advice(situation, card),
        )


def _lenient(situation: Situation) -> bool:
    """Return whether the loader is known to allow an executable stack."""
    system, glibc = situation.machine.system, situation.machine.stack.glibc_version
    if "glibc.rtld.execstack=2" in situation.variables.get("GLIBC_TUNABLES", "").split(":"):
        return True
    if glibc:
        return older_than(glibc, _STRICT_GLIBC)
    version = None if system.is_derivative else system.distro_version
    return older_than(version, system.family.strict_glibc_from)


def exec_stack(situation: Situation) -> Iterator[Finding]:
    """Report PyTorch libraries that ask for an executable stack, which new glibc refuses."""
    stack = situation.machine.stack
    glibc, paths = stack.glibc_version, stack.executable_stacks
    if not situation.cards or not paths or _lenient(situation):
        return
    summary = f"`import torch` will fail: {basename(paths[0])} asks for an executable stack, which "
    if glibc:
        summary += f"glibc {glibc} refuses."
    else:
        summary += f"glibc refuses from {_STRICT_GLIBC} on. "
        summary += "Its version is unknown here, so the newest is assumed."
    yield Finding(
        "exec-stack",
        summary,
        tuple(Evidence(path, "its GNU_STACK header is executable") for path in paths),
        "Clear the flag with patchelf 0.18 or later. That changes these files in place.",
        tuple(f"patchelf --clear-execstack {shell_path(path)}" for path in paths),
    )


def numpy_abi(situation: Situation) -> Iterator[Finding]:
    """Report an old PyTorch that is installed beside NumPy 2."""
    stack = situation.machine.stack
    torch, numpy = stack.torch, stack.numpy_version
    if not situation.cards or not torch or not numpy or older_than(numpy, "2"):
        return
    if older_than(torch.release, _FIRST_FOR_NUMPY_2):
        yield Finding(
            "numpy-abi",
            f"PyTorch {torch.version} was built for NumPy 1, and cannot use NumPy {numpy}.",
            (Evidence(f"{torch.folder}/version.py", torch.version), Evidence("numpy", numpy)),
            "Go back to NumPy 1 in this environment.",
            (_pip(stack, "install", "numpy<2"),),
        )
