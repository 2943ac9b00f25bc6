"""List the signs by which a log shows which program printed it, and on which system."""

from rdna1fix.faults.clues import PLATFORM, PROGRAM
from rdna1fix.faults.message import Message
from rdna1fix.probes.programs import programs

#: The first part of each message is the platform that it is a sign of.
_PLATFORMS = [
    Message("wsl", "-microsoft-standard"),
    Message("wsl", "/usr/lib/wsl/"),
    Message("wsl", "WSL environment detected"),
    Message("windows", ":\\", r"(?<=\b[A-Y]:\\)"),  # Z: is how Wine shows a Linux disk
    Message("windows", ".exe", r"\b"),
    Message("windows", ".dll", r"\b"),
    Message("windows", "[MSC v."),
    Message("windows", "with MSVC "),
    Message("windows", "[WinError "),
    Message("windows", "$Env:"),
    Message("windows", "$env:"),
    Message("windows", "exit status 0xc0000"),
    Message("macos", "-apple-darwin"),
    Message("macos", ".dylib", r"\b"),
    Message("macos", "ggml_metal_"),
    Message("linux", "/home/"),
    Message("linux", "/opt/rocm"),
    Message("linux", "/usr/lib"),
    Message("linux", "/dev/kfd"),
    Message("linux", "-linux-gnu"),
    Message("linux", "(RADV "),
    Message("linux", "amdgpu 0000:"),
    Message("linux", "ROCk module"),
    Message("linux", "(core dumped)"),
]


def signs() -> dict[str, list[Message]]:
    """Return the signs to search a user's log for, beside its errors."""
    of_programs = [Message(one.id, words) for one in programs().values() for words in one.signs]
    return {PROGRAM: of_programs, PLATFORM: _PLATFORMS}
