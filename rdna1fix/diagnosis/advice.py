"""Decide what to tell the owner beside the findings: what we cannot repair, and what works."""

from dataclasses import replace

from rdna1fix.diagnosis import hardware, queues
from rdna1fix.diagnosis.engine import BLOCKERS, Diagnosis
from rdna1fix.diagnosis.finding import Finding
from rdna1fix.diagnosis.meanings import FOR_OLDER_CPUS, NEEDS_NVIDIA, NO_AVX, NOT_FOR_FIX
from rdna1fix.diagnosis.routes import NATIVE, VULKAN, Route
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.diagnosis.tailoring import HIP_SDK, cure_for
from rdna1fix.faults.clues import UNRECOGNISED
from rdna1fix.frozen import frozen
from rdna1fix.probes.programs import KnownProgram, Support, programs

PLATFORM_NAMES = {"linux": "Linux", "windows": "Windows", "macos": "macOS", "wsl": "WSL"}
#: For each platform that we cannot repair: what to say, and where to go instead.
LIMITS = {
    "windows": "This is Windows, which rdna1fix cannot repair.",
    "wsl": "This is WSL, which rdna1fix cannot repair. It has no amdgpu driver, and one owner's "
    "RDNA1 card did not start there. Run the program on Windows itself, or boot Linux.",
    "macos": "This is macOS, which has no ROCm, and which rdna1fix cannot repair. Owners report "
    "nonsense from llama.cpp's Vulkan there since build b6264. Take an older build, use the CPU, "
    "or boot Linux or Windows.",
}
_ANY_ON_WINDOWS = (
    f"{HIP_SDK} For LLMs, ollama and llama.cpp use the card by Vulkan, with no HIP SDK. One owner "
    "runs AMD's nightly PyTorch for gfx1010."
)
_PYTORCH_ON_LINUX = "AMD publishes a PyTorch that is built for {gfx}."
_OTHERS_ON_LINUX = (
    "ollama and llama.cpp can use the card by Vulkan. A program that uses ROCm must be built for "
    "{gfx}."
)
_NO_WHEELS = "AMD has no PyTorch for the BC-250, so it must be built from source for gfx1013."
#: The table of programs has no answer that helps with these findings.
_OWN_CURE = ("out-of-memory", "vulkan-device-lost", "igpu-dropped")


@frozen
class Answer:
    """Whether and how a program works on the owner's card."""

    text: str
    support: Support | None = None
    """The table's entry, if the text is from there."""


def cause_of(diagnosis: Diagnosis) -> Finding | None:
    """Return the finding to act on: the first error, or else a log that was not understood."""
    if not diagnosis.ok:
        return diagnosis.findings[0]
    return next((one for one in diagnosis.findings if one.id == UNRECOGNISED), None)


def limit(situation: Situation) -> str:
    """Return a sentence on what rdna1fix cannot repair here, or "" if there is no such thing."""
    program = situation.program
    if situation.platform in LIMITS:
        return LIMITS[situation.platform]
    if program and program.repair == "none":
        return f"rdna1fix cannot repair {program.name}, only PyTorch, ollama and llama.cpp."
    return ""


def is_for_fix(diagnosis: Diagnosis) -> bool:
    """Return whether one of the routes of `fix` is what the owner needs."""
    situation = diagnosis.situation
    if diagnosis.fixed or not diagnosis.routes or limit(situation) or situation.uses_vulkan:
        return False
    if not diagnosis.ok:
        cause = diagnosis.findings[0]
        if cause.id == "build-lacks-target" and situation.repair == "vulkan":
            return True
        return cause.routes_help and cause.id not in (*BLOCKERS, *NOT_FOR_FIX)
    ids = [finding.id for finding in diagnosis.findings]
    return queues.FINDING in ids and diagnosis.routes[0].id != VULKAN and UNRECOGNISED not in ids


def has_own_cure(diagnosis: Diagnosis) -> bool:
    """Return whether the advice of the first error is all that the owner needs."""
    if (cause := cause_of(diagnosis)) is None:
        return False
    if cause.id in BLOCKERS:
        return diagnosis.situation.platform not in LIMITS
    return cause.id in _OWN_CURE or not cause.routes_help


def complaint_cure(diagnosis: Diagnosis) -> str:
    """Return advice for a problem that a post describes in words, with no error message."""
    report, program = diagnosis.situation.machine.report, diagnosis.situation.program
    if not (report and report.complaint and diagnosis.ok):
        return ""
    cure = cure_for(report.complaint, program)
    if report.complaint == "no-avx":
        return f"{NO_AVX} {cure or FOR_OLDER_CPUS}"
    return cure


def target_of(situation: Situation) -> str:
    """Return the target of the first RDNA1 card, or gfx1010 if none is known."""
    return next((card.gfx for card in situation.rdna1 if card.gfx), "gfx1010")


def _of_one(situation: Situation, program: KnownProgram, platform: str) -> Answer:
    support = program.windows if platform == "windows" else program.linux
    gfx = target_of(situation)
    if situation.uses_vulkan and program is situation.program:
        said = "uses the card by Vulkan, so ROCm, the override and PyTorch have no part in this."
        return Answer(f"Here {program.name} {said}")
    if gfx == hardware.BC250 and "{gfx}" in support.answer:
        return Answer(_NO_WHEELS)
    text = support.answer.replace("{gfx}", gfx)
    if platform != situation.platform:
        text = f"On {PLATFORM_NAMES[platform]}: {text}"
    return Answer(text, support)


def _platforms(diagnosis: Diagnosis) -> list[str]:
    """Return the systems to answer for. A question that names none gets Linux and Windows."""
    platform = diagnosis.situation.platform
    if platform is None:
        if cause_of(diagnosis):
            return ["linux"]
        return ["linux", "windows"]
    if platform == "macos":
        return []
    if platform == "wsl":
        return ["windows"]
    return [platform]


def _libraries(diagnosis: Diagnosis) -> list[KnownProgram]:
    """Return the libraries that a question names beside a program that is built on PyTorch."""
    report, main = diagnosis.situation.machine.report, diagnosis.situation.program
    if not (report and main and diagnosis.ok) or "pytorch" not in main.uses:
        return []
    named = (programs()[name] for name in report.programs if name != main.id)
    return [one for one in named if one.is_library and one.uses]


def answers(diagnosis: Diagnosis) -> list[Answer]:
    """Return whether and how the owner's program works on RDNA1, if they need to know that."""
    situation = diagnosis.situation
    cause = cause_of(diagnosis)
    platforms = _platforms(diagnosis)
    is_another_card = situation.cards and not situation.rdna1
    is_cured = has_own_cure(diagnosis) and cause is not None and cause.id != NEEDS_NVIDIA
    if is_another_card or is_cured or not platforms:
        return []
    if program := situation.program:
        found = [_of_one(situation, program, platform) for platform in platforms]
        if len(found) == 2 and program.linux.answer == program.windows.answer:
            found = [replace(found[0], text=found[0].text.removeprefix("On Linux: "))]
        found += [_of_one(situation, one, platforms[0]) for one in _libraries(diagnosis)]
        return list({answer.text: answer for answer in found}.values())
    if situation.platform == "windows":
        return [Answer(_ANY_ON_WINDOWS)]
    if limit(situation) or not situation.rdna1 or target_of(situation) == hardware.BC250:
        return []
    if cause and (shows_pytorch(situation) or not is_for_fix(diagnosis)):
        return []
    text = _OTHERS_ON_LINUX
    if not cause:
        text = f"{_PYTORCH_ON_LINUX} {text}"
    if situation.platform is None:
        text = f"On Linux: {text}"
    return [Answer(text.format(gfx=target_of(situation)))]


def pytorch_route(diagnosis: Diagnosis) -> Route | None:
    """Return the route to a PyTorch for the card, if it is the best route and is wanted."""
    situation = diagnosis.situation
    asks = diagnosis.ok and situation.repair == "pytorch" and not complaint_cure(diagnosis)
    if limit(situation) or not (asks or is_for_fix(diagnosis)):
        return None
    if diagnosis.routes and diagnosis.routes[0].id == NATIVE:
        return diagnosis.routes[0]
    return None


def shows_pytorch(situation: Situation) -> bool:
    """Return whether anything shows that the owner's program uses PyTorch."""
    return situation.repair == "pytorch" or situation.machine.stack.torch is not None
