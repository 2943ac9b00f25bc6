"""List the messages about faults, hangs and crashes. The checks at boot need only these."""

from collections.abc import Iterable

from rdna1fix.faults.matching import lines_with
from rdna1fix.faults.message import Message

_GPU_DRIVER, _DRIVER = "amdgpu|gfx_v|sdma_v", r"amdgpu|kfd|\[drm"

#: By the id of the finding that they are evidence for.
CRASHES = {
    "gpu-fault": [
        Message("ROCr", "Memory access fault by GPU"),
        Message("ROCr", "Memory critical error by agent"),
        Message(
            "ROCr",
            "HSA_STATUS_ERROR_",
            r"(?:MEMORY_(?:APERTURE_VIOLATION|FAULT)|ILLEGAL_INSTRUCTION|EXCEPTION|INVALID_ISA)\b",
        ),
        Message("HIP", " illegal memory access was encountered"),
        Message("HIP", " illegal instruction was encountered"),
        Message("HIP", "unspecified launch failure"),
        Message("HIP", "hipError", r"(?:IllegalAddress|LaunchFailure)\b"),
        Message("kernel", "page fault (src_id:"),
        Message("kernel", "GPU fault detected: ", r"\d"),
        Message("kernel", "_PROTECTION_FAULT_STATUS", r":? *0x(?!0{8})"),
        Message("kernel", "VM fault (0x"),
        Message("kernel", "sq_intr: error"),
        Message("kernel", " in command stream", on_line=_GPU_DRIVER),
        Message("kernel", "Illegal instruction in SDMA command", on_line=_GPU_DRIVER),
        Message("HIP", "borting with error : HSA_STATUS_ERROR_", r"IN(?:VALID_[PCAD]|COMP)"),
    ],
    "gpu-hang": [
        Message("ROCr", "HW Exception by GPU node"),
        Message("HIP", "launch timed out and was terminated"),
        Message("HIP", "hipError", r"LaunchTimeOut\b"),
        Message("kernel", " timeout, ", r"(?:(?:last )?signaled seq|but soft recovered)"),
        Message(
            "kernel", "GPU reset", r"(?: begin| succeeded, trying|\(\d+\) (?:succeeded|failed))"
        ),
        Message("kernel", "VRAM is lost due to GPU reset"),
        Message("kernel", "qcm fence wait loop timeout"),
        Message("kernel", "might be in an unrecoverable state due"),
        Message("kernel", "timeout waiting for kiq fence"),
        Message("kernel", "MES failed to respon"),
        Message("kernel", "Failed to evict ", r"(?:process queues|queue \d)"),
        Message("kernel", "Failed to restore process queues"),
        Message("kernel", "Failed to quiesce KFD"),
        Message("kernel", "Resetting wave fronts ("),
        Message("kernel", "ueue preemption ", r"(?:time out|failed)"),
        Message("kernel", "ring ", r"\w[\w.]{0,30} timeout\b", on_line=_GPU_DRIVER),
        Message("kernel", "device wedged, ", on_line=_GPU_DRIVER),
        Message("kernel", "Waiting for fences timed out", on_line=_GPU_DRIVER),
        Message("kernel", " test failed (-110)", on_line=_GPU_DRIVER),
    ],
}

#: The kernel's other messages, which only `verify` and the smoke test look for.
OTHERS = {
    "kernel-crash": [
        Message("kernel", "BUG: ", r"(?<!\wBUG: )"),
        Message("kernel", "kernel BUG at"),
        Message("kernel", "Oops", r"\b(?<!\wOops)"),
        Message("kernel", "general protection fault", "[,:]"),
        Message("kernel", "page fault", on_line=_DRIVER),
        Message("kernel", "Fatal error", on_line=_DRIVER),
        Message("kernel", "probe ", ".*failed with error", on_line=_DRIVER),
        Message("kernel", "Unknown symbol", on_line=_DRIVER),
        Message("kernel", "disagrees about", on_line=_DRIVER),
        Message("kernel", "preemption ", "(?:failed|time out)", on_line=_DRIVER),
        # A slow disk blocks tasks too, so the trace that follows must be the driver's.
        Message(
            "kernel",
            "blocked for more than ",
            r"(?:(?!</TASK>|blocked for more)[\s\S]){0,8000}?"
            r"\+0x\w+/0x\w+ \[(?:amd\w+|drm\w*|gpu_sched|ttm)\b",
        ),
    ],
    # Many healthy machines log some of these at every boot.
    "driver-warning": [
        Message("kernel", "WARNING: ", r".*(?:amdgpu|kfd|\[drm)"),
        Message("kernel", "*ERROR*", on_line=_DRIVER),
        Message("kernel", "failed with error", on_line=_DRIVER),
    ],
    "gpu-reset": [
        Message("kernel", "GPU reset", r"(?:\(\d+\))? (?:begin|succeeded|failed)"),
        Message("kernel", "ASIC reset failed"),
    ],
}

#: These fail a trial boot, even if the stock driver's log had them too.
GRAVE = ("gpu-fault", "gpu-hang", "kernel-crash")


def crash_lines(lines: Iterable[str], *kinds: str) -> list[str]:
    """Return every line of a short log that has one of this file's kinds of message."""
    return lines_with(lines, [message for kind in kinds for message in (CRASHES | OTHERS)[kind]])
