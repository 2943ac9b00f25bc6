"""Fit a finding's advice to the owner's program and operating system.

The rules write their advice for PyTorch on Linux.
"""

from dataclasses import replace

from rdna1fix.diagnosis.finding import Finding
from rdna1fix.diagnosis.meanings import KERNEL_LOG, MEANINGS, is_of_ollama
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.faults.clues import UNRECOGNISED
from rdna1fix.probes.facts import Complaint
from rdna1fix.probes.programs import KnownProgram, programs

HIP_SDK = "Owners report that HIP SDK 7.1 finds no RDNA1 card, and that 6.2 and 6.4 do."
_NO_CODE = "This build of the program has no code for the GPU. An override is not a safe fix."
_NO_CAUSE = "This has many causes on any card."
#: How the ids of the findings about the driver begin.
_OF_THE_DRIVER = ("driver-", "kfd-", "dkms-", "module-", "pcie-", "queue-")
_COMPLAINT_OF: dict[str, Complaint] = {
    "out-of-memory": "out-of-memory",
    "nan-output": "wrong-output",
}

#: The advice for a program that is not built on PyTorch, and its commands.
_WITHOUT_PYTORCH = {
    "gpu-fault": (f"{_NO_CAUSE} If HSA_OVERRIDE_GFX_VERSION is set, remove it.",),
    "gpu-hang": (f"{_NO_CAUSE} If HSA_OVERRIDE_GFX_VERSION is set, remove it.",),
    "build-lacks-target": ("Turn that part off, or take a build that needs no ROCm.",),
    "program-crashed": (
        "Run the program again with AMD_LOG_LEVEL=1 before its name, and keep its output. The "
        "kernel's log may have the cause too:",
        KERNEL_LOG,
    ),
}
#: The advice on Windows, WSL and macOS, where the rules' commands do not apply.
_WITHOUT_LINUX = {
    "gpu-fault": _NO_CAUSE,
    "gpu-hang": _NO_CAUSE,
    "program-crashed": "The program's own log may have the cause, in the lines before the crash.",
    "kernels-missing": _NO_CODE,
    "tensile-missing": _NO_CODE,
    "library-missing": "The program needs the ROCm release that it was built for.",
    "torch-not-rocm": "This PyTorch cannot use an AMD card by itself.",
    "miopen-compile-failed": "Turn MIOpen off with `torch.backends.cudnn.enabled = False`.",
    "igpu-dropped": "Give ollama the variable OLLAMA_IGPU_ENABLE=1.",
    "igpu-visible": "Set HIP_VISIBLE_DEVICES to the number of the card.",
    "isa-mismatch": "Delete the variable HSA_OVERRIDE_GFX_VERSION.",
    "gpu-not-found": "The program cannot reach the card on this system.",
    "vulkan-device-lost": "Most often one piece of work took so long that the driver reset the "
    "card. Try a smaller batch (llama.cpp: -ub 128), and update the graphics driver.",
    UNRECOGNISED: "Give the program's whole output.",
}


def cure_for(complaint: Complaint, program: KnownProgram | None) -> str:
    """Return the advice for a problem, from the program or from one that it is built on.

    Return "" if there is none.
    """
    if program is None:
        return ""
    built_on = [programs()[name] for name in program.uses]
    for one in (program, *built_on):
        cures = {
            "out-of-memory": one.out_of_memory,
            "wrong-output": one.wrong_output,
            "no-avx": one.without_avx,
        }
        if cures[complaint] or not one.is_library:
            return cures[complaint]
    return ""


def _for_the_program(finding: Finding, program: KnownProgram) -> Finding:
    complaint = _COMPLAINT_OF.get(finding.id)
    if complaint and (cure := cure_for(complaint, program)):
        is_testable = complaint == "wrong-output" and program.repair == "pytorch"
        commands = finding.commands if is_testable else ()
        return replace(finding, advice=cure, commands=commands, routes_help=False)
    if finding.routes_help and program.repair != "pytorch" and finding.id in _WITHOUT_PYTORCH:
        advice, *own_commands = _WITHOUT_PYTORCH[finding.id]
        return replace(finding, advice=advice, commands=tuple(own_commands))
    return finding


def _away_from_linux(finding: Finding, situation: Situation) -> Finding:
    advice = finding.advice
    if finding.routes_help:
        advice = _WITHOUT_LINUX.get(finding.id, advice)
    if finding.id.startswith(_OF_THE_DRIVER):
        advice = "No change to the driver can help here."
    if situation.platform == "windows" and finding.id == "gpu-not-found":
        advice = HIP_SDK
    if situation.platform == "windows" and finding.id == "isa-mismatch":
        said = "The override asks for another GPU's code, which an RDNA1 card cannot run safely."
        finding = replace(finding, summary=said)
    if finding.id == "nan-output" and advice == MEANINGS[finding.id].advice:
        advice = "Half precision is the usual cause. Run the program in fp32."
    return replace(finding, advice=advice, commands=())


def _is_about_the_program(finding: Finding, situation: Situation) -> bool:
    """Return whether a finding is from a post or a log, and not from the live machine."""
    logs = tuple(f"{event.source}:" for event in situation.machine.log_events)
    is_logged = any(one.source.startswith(logs) for one in finding.evidence)
    return bool(situation.machine.report) or (is_logged and not is_of_ollama(finding))


def tailored(finding: Finding, situation: Situation) -> Finding:
    """Return the finding with advice and commands that this owner can follow."""
    if not _is_about_the_program(finding, situation):
        return finding
    if situation.program:
        finding = _for_the_program(finding, situation.program)
    if situation.platform not in ("linux", None):
        finding = _away_from_linux(finding, situation)
    return finding
