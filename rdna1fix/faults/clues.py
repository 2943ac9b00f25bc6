"""List what else a log can show: its program's settings and GPUs, and unknown errors."""

from rdna1fix.faults.message import GFX, Message

UNRECOGNISED = "log-unrecognised"
SETTING, TARGET, VULKAN_IN_USE, MACHINE_OUTPUT = "setting", "target", "vulkan-in-use", "output"
FAILED_DEVICE = "failed-device"
#: The text of such an event is the id of a program, or the name of a platform.
PROGRAM, PLATFORM = "program", "platform"

_VARIABLES = (
    "HSA_OVERRIDE_GFX_VERSION",
    *(f"{n}_VISIBLE_DEVICES" for n in ("HIP", "ROCR", "CUDA")),
)

#: Lines of healthy runs that contain words of errors. A kernel line counts only if it is about
#: the GPU.
_HEALTHY = (
    r"(?i:\bwarn(?:ing)?\b)|\wWarning: |level=(?:INFO|DEBUG)|\b(?:0|[Nn]o) (?:fail|error)"
    r"|amdgpu\.ids|Cannot find (?:CO in|the function)|hipErrorNotReady|tainting kernel"
    r"|(?:\[ *\d+\.\d{6}\]|(?:^|\d \S+ )kernel:) (?!.*(?:amdgpu|kfd|\[drm))|ucode is not available"
    r"|CRAT table not found|runtime pm|Optional firmware|[Dd]irect firmware load"
)
#: Words that may begin with a capital stand without their first letter, which the pattern checks.
_ERROR_WORDS = {
    "rror": r"(?<=[Ee]rror)(?:[!\]]|: (?![-+]?\d*\.\d)|=\"|\s*$"
    r"| (?:while|in|at|code|loading|-?\d+\b(?!\.)))",
    "ERROR": "",
    "Exception": r"\b",
    "Traceback (most recent": "",
    "ailed": r"(?<=[Ff]ailed)(?![=:] ?0\b)",
    "FAILED": "",
    "atal": r"(?<=\b[Ff]atal)\b",
    "FATAL": "",
    "panic": "(?::| -)",
    "terminate called": "",
    "has terminated": "",
    # "I cannot" and "you cannot" are a person's words.
    "annot ": r"(?<=\b[Cc]annot )(?<!\b[Ii] cannot )(?<!\byou cannot )",
    "ould not ": r"(?<=\b[Cc]ould not )(?<!\b[Ii] could not )",
    "nable to ": r"(?<=\b[Uu]nable to )(?<!\bam unable to )(?<!'m unable to )",
    "not found": "",
    "ermission denied": "",
    "No such file": "",
}

CLUES = {
    # ollama prints its environment as a map, in which a variable that is unset has no value.
    SETTING: [
        Message("ollama", name, r":(?P<setting>[^\s\]\"]{1,200})", on_line=r"\[\w+:|:\S* [A-Z_]+:")
        for name in _VARIABLES
    ],
    TARGET: [
        Message("HIP", "for ISA: amdgcn-amd-amdhsa--", GFX),
        Message("MIOpen", "system database file:", rf" ?\S*?{GFX}"),
        Message("ComfyUI", "AMD arch: ", GFX),
        Message("ggml", "Device ", rf"\d+: [^,\r\n]{{0,80}}, {GFX}", on_line="Wave Size"),
        Message("ollama", " compute=", GFX, on_line="inference compute"),
    ],
    FAILED_DEVICE: [Message("ggml", "current device: ", r"\d+, in function")],
    VULKAN_IN_USE: [
        Message("ollama", "inference compute", r"[^\r\n]{0,200}library=[Vv]ulkan[^\r\n]{0,200}AMD"),
        Message("ggml", "ggml_vulkan: ", r"\d+ = AMD"),
    ],
    MACHINE_OUTPUT: [
        Message("rocminfo", "Marketing Name:"),
        Message("collect_env", "ROCM used to build PyTorch:"),
        Message("collect_env", "PyTorch version: "),
        Message("lspci", "VGA compatible controller"),
    ],
    UNRECOGNISED: [
        Message("", words, rest, on_line=f"^(?!.*(?:{_HEALTHY}))")
        for words, rest in _ERROR_WORDS.items()
    ],
}
