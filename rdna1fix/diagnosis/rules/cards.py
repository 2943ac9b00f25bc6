"""Check which GPUs there are, and which of them a program will get."""

from collections.abc import Iterator

from rdna1fix.diagnosis import evidence, hardware
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.hardware.pci import DEVICES
from rdna1fix.probes.settings.variables import CUDA_VISIBLE, HIP_VISIBLE, ROCR_VISIBLE

_VULKAN_ONLY = {"OLLAMA_VULKAN": "1", ROCR_VISIBLE: "-1"}


def no_rdna1_gpu(situation: Situation) -> Iterator[Finding]:
    """Report that the machine has no RDNA1 card."""
    all_known = situation.cards and all(card.gfx for card in situation.cards)
    if situation.rdna1 or (situation.machine.report and not all_known):
        return
    if situation.cards:
        summary = "This machine has no RDNA1 card. The general checks cover its other AMD GPUs."
        seen = tuple(map(evidence.of_identity, situation.cards))
    else:
        summary = "This machine has no AMD GPU, so there is no RDNA1 card to fix."
        seen = (Evidence(DEVICES, "no AMD display device"),)
    if situation.machine.system.wsl:
        summary = "No RDNA1 card shows under WSL, which has no amdgpu driver. Boot Linux itself."
    yield Finding(
        "no-rdna1-gpu",
        summary,
        seen,
        "To see what rdna1fix does, diagnose a made-up machine.",
        ("rdna1fix diagnose --example rx5600xt",),
        severity="info",
    )


def bc250(situation: Situation) -> Iterator[Finding]:
    """Warn that the card is a BC-250, which needs advice of its own."""
    if cards := [card for card in situation.cards if card.gfx == hardware.BC250]:
        yield Finding(
            "bc250",
            "This is a gfx1013, such as the BC-250. AMD has no wheels for it, and owners report "
            "freezes on the stock driver.",
            tuple(map(evidence.of_identity, cards)),
            "One owner succeeded with a native gfx1013 build, no SDMA, and a driver patch of their "
            "own. `rdna1fix install --patch FILE` can try such a patch for one boot.",
            ("export HSA_ENABLE_SDMA=0", "rdna1fix explain bc250"),
            severity="warning",
            basis="reported",
        )


def gpu_hidden(situation: Situation) -> Iterator[Finding]:
    """Report a visibility variable that hides every RDNA1 card."""
    reachable = [card for card in situation.rdna1 if card.node_id is not None]
    names = [card.hidden_by for card in reachable if card.hidden_by]
    on_purpose = all(situation.variables.get(name) == value for name, value in _VULKAN_ONLY.items())
    if on_purpose and not situation.machine.stack.built_with:
        return
    if names and len(names) == len(reachable):
        # HIP falls back on CUDA's variable, which might then hide the card in its turn.
        to_unset = list(names)
        if HIP_VISIBLE in names and CUDA_VISIBLE in situation.variables:
            to_unset.append(CUDA_VISIBLE)
        yield Finding(
            "gpu-hidden",
            f"{names[0]} hides every RDNA1 card from ROCm programs.",
            evidence.of_variables(situation, *names),
            "Unset it. An empty value hides every GPU.",
            evidence.removal(situation, *to_unset),
            severity="warning" if on_purpose else "error",
            basis="source",
        )


def igpu_visible(situation: Situation) -> Iterator[Finding]:
    """Warn that ROCm sees an integrated GPU beside a card."""
    visible = [card for card in situation.cards if card.effective_gfx]
    integrated = [card for card in visible if card.integrated]
    discrete = sorted((c for c in visible if not c.integrated), key=lambda c: not c.is_rdna1)
    if integrated and discrete:
        stale = [name for name in (HIP_VISIBLE, CUDA_VISIBLE) if name in situation.variables]
        indices = ",".join(str(card.rocr_index) for card in discrete)
        if (report := situation.machine.report) and not report.has_rocminfo:
            indices = "0  # or 1, if rocminfo lists the integrated GPU first"
        commands = [f"export {ROCR_VISIBLE}={indices}"]
        if stale:
            commands = [*evidence.removal(situation, *stale), *commands]
        yield Finding(
            "igpu-visible",
            f"The integrated {integrated[0].label} is visible beside the card. A program may pick "
            "it, or fail for lack of code for it.",
            tuple(map(evidence.of_identity, integrated)),
            "Let ROCm see only the card.",
            tuple(commands),
            severity="warning",
        )
