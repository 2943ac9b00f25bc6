"""Say what each of the catalogue's messages means, and what to do about it."""

from rdna1fix.diagnosis.finding import Finding
from rdna1fix.frozen import frozen
from rdna1fix.probes.software.ollama import JOURNAL


@frozen
class Meaning:
    """What one kind of message shows, and the advice for it.

    `shows` ends the sentence "The log shows ...". `on_rdna1` replaces `advice` for an RDNA1 card.
    """

    shows: str
    advice: str
    commands: tuple[str, ...] = ()
    on_rdna1: str = ""
    routes_help: bool = True


NEEDS_NVIDIA = "needs-nvidia"
KERNEL_LOG = "sudo dmesg | rdna1fix diagnose --log -"
_AUDIT, _SMOKE = ("rdna1fix audit",), ("rdna1fix smoke",)
_CRASH = "This has many causes on any card. See whether a plain Conv2d does it too."
_CRASH_ON_RDNA1 = (
    "On RDNA1, first suspect an override to gfx1030. Launchers and services set their own, so "
    "check a running one with --pid. With no override, see whether a plain Conv2d does it too."
)
_OTHER_BUILD = "Use a build that has this GPU's target. The audit shows what each library has."
_RDNA1_BUILD = "Most builds leave out RDNA1. Use one that has it. An override to gfx1030 is unsafe."

#: By the id of the finding. Messages of any other id have a rule of their own.
MEANINGS = {
    "gpu-fault": Meaning(
        "a memory fault or an illegal instruction on the GPU", _CRASH, _SMOKE, _CRASH_ON_RDNA1
    ),
    "gpu-hang": Meaning("a GPU that timed out or was reset", _CRASH, _SMOKE, _CRASH_ON_RDNA1),
    "kernels-missing": Meaning(
        "a library that has no code for the GPU", _OTHER_BUILD, _AUDIT, _RDNA1_BUILD
    ),
    "tensile-missing": Meaning(
        "that rocBLAS has no data for the GPU", _OTHER_BUILD, _AUDIT, _RDNA1_BUILD
    ),
    "torch-not-rocm": Meaning("a PyTorch that is built without ROCm", "Install a ROCm build."),
    NEEDS_NVIDIA: Meaning(
        "a program, or a part of one, that is built for NVIDIA cards only",
        "No setting makes it run on an AMD card, and rdna1fix cannot repair that. Run that part on "
        "the CPU, or take a build of it for ROCm or Vulkan.",
        routes_help=False,
    ),
    "exec-stack": Meaning(
        "a library that glibc would not load, because it asks for an executable stack",
        "Clear the flag with patchelf. To get the commands, run `diagnose` with that program's "
        "--python.",
    ),
    "numpy-abi": Meaning(
        "a module that was built for NumPy 1 and was loaded with NumPy 2",
        "Go back to NumPy 1 in that program's environment.",
        ("python -m pip install 'numpy<2'",),
    ),
    "miopen-compile-failed": Meaning(
        "a kernel that MIOpen could not find or compile",
        "The compiler's lines above it say why. Another of MIOpen's solvers may work.",
        ("rdna1fix fallback",),
        "Some of MIOpen's kernels use instructions that RDNA1 lacks, most often for BatchNorm. "
        "Search for settings that avoid them.",
    ),
    "miopen-db-missing": Meaning(
        "that MIOpen has no prebuilt kernels for the GPU, which is harmless",
        "It compiles each kernel when first used, so only the first run is slow.",
    ),
    "miopen-env-invalid": Meaning(
        "that MIOpen rejected a variable's value",
        "Set its switches to 0 or 1, or unset them.",
        ("env | grep ^MIOPEN_",),
    ),
    "override-invalid": Meaning(
        "an override that the runtime could not parse",
        "Remove it from that program's environment. An empty value is an error too.",
        ("unset HSA_OVERRIDE_GFX_VERSION",),
    ),
    "isa-mismatch": Meaning(
        "that ollama ran under an override, with code that this RDNA1 card cannot run safely",
        "Remove HSA_OVERRIDE_GFX_VERSION from ollama's own environment.",
        ("systemctl cat ollama",),
    ),
    "pcie-atomics": Meaning(
        "a refusal for lack of PCIe atomics",
        "Update the GPU's firmware (linux-firmware), or use a slot that is wired to the CPU.",
    ),
    "kfd-rejected-gpu": Meaning(
        "that the compute driver refused a GPU",
        "The line says why. A newer kernel and newer firmware usually solve this.",
    ),
    "kfd-permission": Meaning(
        "a program that could not open the GPU's device nodes",
        "The program's user must be in the group of those nodes, and must log in again after "
        "joining it.",
        ("ls -l /dev/kfd /dev/dri", "id"),
    ),
    "kfd-missing": Meaning(
        "a program that found no /dev/kfd",
        "amdgpu must be loaded, and a container needs --device /dev/kfd --device /dev/dri.",
    ),
    "driver-not-loaded": Meaning(
        "that the amdgpu driver was not running",
        "Load it, and see what the kernel says.",
        ("sudo modprobe amdgpu", "sudo dmesg | grep -i amdgpu"),
    ),
    "driver-blacklisted": Meaning(
        "that amdgpu was kept from loading",
        "Remove the line that blocks it.",
        ("grep -r -e amdgpu -e nomodeset /etc/modprobe.d /proc/cmdline",),
    ),
    "module-key-rejected": Meaning(
        "that the kernel refused a module's signature",
        "Under Secure Boot, the key that DKMS signs with has to be enrolled.",
        ("mokutil --sb-state", "rdna1fix explain module-key-rejected"),
    ),
    "dkms-wrong-kernel": Meaning(
        "an amdgpu module that was built for another kernel",
        "Build it for the running kernel.",
        ('sudo dkms autoinstall -k "$(uname -r)"',),
    ),
    "dkms-build-failed": Meaning(
        "that DKMS could not build amdgpu",
        "Its make.log says why. Most often the kernel is newer than the driver. The kernel's own "
        "amdgpu needs no DKMS.",
        ("dkms status",),
    ),
    "dkms-headers-missing": Meaning(
        "that DKMS found no kernel headers",
        "Install the headers of the kernel that it names, then build again.",
        ("sudo dkms autoinstall",),
    ),
    "dkms-stale": Meaning(
        "that DKMS keeps leftovers of an earlier amdgpu",
        "Remove the version that is no longer installed.",
        ("dkms status", "rdna1fix explain dkms-stale"),
    ),
    "boot-full": Meaning(
        "that the initramfs could not be written for lack of space",
        "Do not reboot yet. Remove old kernels, then write the initramfs again.",
        ("df -h /boot",),
    ),
    "vulkan-device-lost": Meaning(
        "that Vulkan lost the GPU",
        "Most often one piece of work took so long that the kernel reset the card. Try a smaller "
        "batch (llama.cpp: -ub 128), and update Mesa. The kernel's log says more:",
        (KERNEL_LOG,),
    ),
    "out-of-memory": Meaning(
        "that the card's or the machine's memory ran out, which is no fault of RDNA1",
        "Close what else uses the card, or take a smaller batch, image or model.",
        ("rdna1fix gpus",),
    ),
    "nan-output": Meaning(
        "that the program computed NaNs",
        "Half precision is the usual cause. Run the program in fp32, and see whether fp16 is "
        "right:",
        ("rdna1fix smoke --need fp16",),
    ),
    "library-missing": Meaning(
        "a ROCm library that could not be loaded",
        "Install the ROCm release that the program was built for, or a build that brings its own "
        "libraries. The audit shows what is here:",
        _AUDIT,
    ),
    "build-lacks-target": Meaning(
        "a build that failed because one of its parts does not support the GPU's target",
        "Turn that part off, or build for a target that it supports.",
        (),
        "Composable Kernel, flash attention and hipBLASLt do not support RDNA1. For PyTorch, "
        "build with USE_ROCM_CK_GEMM=0 USE_FLASH_ATTENTION=0 USE_MEM_EFF_ATTENTION=0, or take a "
        "ready build.",
    ),
    "igpu-dropped": Meaning(
        "that ollama took the card for an integrated one, and dropped it",
        "Give ollama the variable OLLAMA_IGPU_ENABLE=1. For its service, add it under [Service] "
        "as Environment=OLLAMA_IGPU_ENABLE=1:",
        ("sudo systemctl edit ollama", "sudo systemctl restart ollama"),
    ),
    "gpu-not-found": Meaning(
        "a program that found no GPU",
        "Its user may lack access, a variable may hide the card, or it may have no code for it. "
        "Check it while it runs with --pid, and see whether ROCm finds the card:",
        ("rocminfo",),
    ),
    "program-crashed": Meaning(
        "a crash, but not its cause",
        "Run the program again with AMD_LOG_LEVEL=1 PYTHONFAULTHANDLER=1 before its name, and "
        "give that log. The kernel's log may have the cause too:",
        (KERNEL_LOG,),
    ),
}

#: What `miopen-compile-failed` means when the message is from clang.
NO_HEADERS = Meaning(
    "that MIOpen could not compile a kernel, because the C++ headers are missing",
    "That happens on any card. Install the headers of the newest GCC that is here: on Ubuntu 22.04 "
    "the package is libstdc++-12-dev. This shows which:",
    ("ls /usr/lib/gcc/*/",),
    routes_help=False,
)
NO_AVX = "Many ready builds need AVX or AVX2, which older CPUs lack. rdna1fix cannot repair that."
FOR_OLDER_CPUS = "Take a build for older CPUs, or build the program on this machine."
#: What `program-crashed` means when the signal is SIGILL.
ILLEGAL_ON_THE_CPU = Meaning(
    "an instruction that the CPU does not have, which is no fault of the card",
    NO_AVX,
    ("grep -o 'avx[^ ]*' /proc/cpuinfo | sort -u  # shows what this CPU has",),
    routes_help=False,
)
#: What `kernels-missing` means when HIP compares two targets on a machine with two cards.
CODE_OF_THE_OTHER_CARD = Meaning(
    "that code for one of the cards was loaded on the other",
    "Give each process one card, with ROCR_VISIBLE_DEVICES. To use both in one process, an owner "
    "built rocBLAS with Tensile_SEPARATE_ARCHITECTURES=OFF. This shows each card's number:",
    ("rdna1fix gpus",),
    routes_help=False,
)
#: The advice for `gpu-fault` and `gpu-hang` on a BC-250.
ON_A_BC250 = (
    "The BC-250 has a fault of its own: its GPU goes on using old address translations. Owners "
    "cure that with a patch to the driver."
)

#: These are reported only if the log shows no cause.
SYMPTOMS = ("gpu-not-found", "program-crashed")
FIX_OLLAMA = "rdna1fix fix --route vulkan"


def is_of_ollama(finding: Finding) -> bool:
    """Return whether a finding is about ollama's service, and not the caller's own programs."""
    return FIX_OLLAMA in finding.commands or any(JOURNAL in one.source for one in finding.evidence)


LINK_LOST, APP_INCOMPLETE = "link-lost", "app-incomplete"
#: No other PyTorch would change these.
NOT_FOR_FIX = (
    "out-of-memory",
    "vulkan-device-lost",
    "igpu-dropped",
    "build-lacks-target",
    LINK_LOST,
    APP_INCOMPLETE,
)
