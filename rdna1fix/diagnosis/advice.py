"""What to tell the owner beside the findings: what we cannot repair, and what works instead."""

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
#: The answer of the table cannot help with these.
_OWN_CURE = ("out-of-memory", "vulkan-device-lost", "igpu-dropped")


@frozen
class Answer:
    """Whether and how a program works on the owner's card."""

    text: str
    support: Support | None = None
    """The table's entry, if the text is from there."""


def cause_of(diagnosis: Diagnosis) -> Finding | None:
    """The finding to act on: the first error, or else a log that was not understood."""
    if not diagnosis.ok:
        return diagnosis.findings[0]
    return next((one for one in diagnosis.findings if one.id == UNRECOGNISED), None)


def limit(situation: Situation) -> str:
    """What rdna1fix cannot repair in this case. It is empty if there is no such thing."""
    program = situation.program
    if situation.platform in LIMITS:
        return LIMITS[situation.platform]
    if program and program.repair == "none":
        return f"rdna1fix cannot repair {program.name}, only PyTorch, ollama and llama.cpp."
    return ""


def is_for_fix(diagnosis: Diagnosis) -> bool:
    """Whether one of the routes is what it takes."""
    situation, ids = diagnosis.situation, [finding.id for finding in diagnosis.findings]
    if diagnosis.fixed or not diagnosis.routes or limit(situation) or situation.uses_vulkan:
        return False
    if not diagnosis.ok:
        is_for_vulkan = ids[0] == "build-lacks-target" and situation.repair == "vulkan"
        is_beyond = ids[0] in (*BLOCKERS, *NOT_FOR_FIX) or not diagnosis.findings[0].routes_help
        return is_for_vulkan or not is_beyond
    return queues.FINDING in ids and diagnosis.routes[0].id != VULKAN and UNRECOGNISED not in ids


def has_own_cure(diagnosis: Diagnosis) -> bool:
    """Whether the first error's own advice is all that there is to say."""
    if (cause := cause_of(diagnosis)) is None:
        return False
    if cause.id in BLOCKERS:
        return diagnosis.situation.platform not in LIMITS
    return cause.id in _OWN_CURE or not cause.routes_help


def complaint_cure(diagnosis: Diagnosis) -> str:
    """What to do about a trouble that a post tells in words, where no error explains it."""
    report, program = diagnosis.situation.machine.report, diagnosis.situation.program
    if not (report and report.complaint and diagnosis.ok):
        return ""
    cure = cure_for(report.complaint, program)
    return f"{NO_AVX} {cure or FOR_OLDER_CPUS}" if report.complaint == "no-avx" else cure


def target_of(situation: Situation) -> str:
    return next((card.gfx for card in situation.rdna1 if card.gfx), "gfx1010")


def _of_one(situation: Situation, program: KnownProgram, platform: str) -> Answer:
    support = program.windows if platform == "windows" else program.linux
    gfx = target_of(situation)
    if situation.uses_vulkan and program is situation.program:
        said = "uses the card by Vulkan, so ROCm, the override and PyTorch have no part in this."
        return Answer(f"Here {program.name} {said}")
    if gfx == hardware.BC250 and "{gfx}" in support.answer:
        return Answer(_NO_WHEELS)
    where = f"On {PLATFORM_NAMES[platform]}: " if platform != situation.platform else ""
    return Answer(where + support.answer.replace("{gfx}", gfx), support)


def _platforms(diagnosis: Diagnosis) -> list[str]:
    """Those to answer for. A question that names no system gets the answer for both."""
    platform = diagnosis.situation.platform
    if platform is None:
        return ["linux"] if cause_of(diagnosis) else ["linux", "windows"]
    return {"linux": ["linux"], "windows": ["windows"], "wsl": ["windows"], "macos": []}[platform]


def _libraries(diagnosis: Diagnosis) -> list[KnownProgram]:
    """The libraries that a question names beside the program that is built on PyTorch."""
    report, main = diagnosis.situation.machine.report, diagnosis.situation.program
    if not (report and main and diagnosis.ok) or "pytorch" not in main.uses:
        return []
    named = (programs()[name] for name in report.programs if name != main.id)
    return [one for one in named if one.is_library and one.uses]


def answers(diagnosis: Diagnosis) -> list[Answer]:
    """Whether and how the owner's program works on RDNA1, where that is what they need to know."""
    situation, cause, platforms = diagnosis.situation, cause_of(diagnosis), _platforms(diagnosis)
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
    where = "On Linux: " if situation.platform is None else ""
    said = _OTHERS_ON_LINUX if cause else f"{_PYTORCH_ON_LINUX} {_OTHERS_ON_LINUX}"
    return [Answer(where + said.format(gfx=target_of(situation)))]


def pytorch_route(diagnosis: Diagnosis) -> Route | None:
    """The best route to a PyTorch for the card, if the owner needs one or asks for one."""
    situation = diagnosis.situation
    asks = diagnosis.ok and situation.repair == "pytorch" and not complaint_cure(diagnosis)
    if limit(situation) or not (asks or is_for_fix(diagnosis)):
        return None
    return next((route for route in diagnosis.routes[:1] if route.id == NATIVE), None)


def shows_pytorch(situation: Situation) -> bool:
    """Whether anything shows that the owner's program uses PyTorch."""
    return situation.repair == "pytorch" or situation.machine.stack.torch is not None
