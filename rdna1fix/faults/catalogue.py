"""List the error messages that we know, as their sources print them."""

from collections.abc import Iterable

from rdna1fix.faults.crashes import CRASHES, OTHERS
from rdna1fix.faults.driver_messages import OF_THE_DRIVER
from rdna1fix.faults.matching import lines_with
from rdna1fix.faults.message import GFX, Message

_LINE = r"[^\r\n]{0,400}?"
_OVERRIDE = r"(?P<override>\d{1,2}\.\d{1,2}\.\d{1,2})\b"
#: A program, or a library that one cannot do without. HIP looks into all that are loaded.
_NEEDED = r"(?!(?:\S*/)?lib(?!torch_hip|torchvision|ggml|rocblas|rocrand)[^/\s]*\.so)"
_ROCM_LIBRARY = r"^(?!.*CK grouped).*\blib(?:roc|hip|amd|hsa|rccl|MIOpen|aotriton|\w+_hip)\S*: cann"
RDNA1_NAME = r"(?i)gfx101|navi ?1[024]|BC-(?:160|250)|RX 5[3-7]00|W5[57]00|V520"
#: ollama and others look for CUDA on any machine, and only note that it is not there.
_NOT_A_NOTE = r"^(?!.*(?:level=|INFO|DEBUG|[Ww]arn|WARN|: [IW] ))"
_CUDA_LIBRARY = r"\b(?:lib|nv)?(?:cuda|cudart|cublas|cublasLt|cudnn|cufft|nvrtc|nvidia-ml)[\w.]*"
#: Windows' codes for a crash as decimal numbers: signed, unsigned, and widened to 64 bits.
_WINDOWS_STATUS = r"(?: code)?:? (?:-107374[01]\d{3}|322122[56]\d{3}|184467440726358\d{5})\b"
_ALONE = r"(?:^|\d |: ){}(?:\s*$|  )"

#: By the id of the finding that they are evidence for.
FINDINGS = {
    **CRASHES,
    "kernels-missing": [
        Message("HIP", "hipError", r"(?:NoBinaryForGpu|InvalidDeviceFunction|InvalidImage)\b"),
        Message("HIP", "Unable to find code object for all current"),
        Message("HIP", "invalid device function"),
        Message("HIP", "no kernel image is available for execution"),
        Message("HIP", "device kernel image is invalid"),
        Message("HIP", "No compatible code objects found", rf"(?: for:? {GFX})?"),
        Message("llama.cpp", "has no device code compatible with HIP"),
        Message("HIP", "invalid kernel file"),
        Message(
            "HIP", " is not compatible with the device ISA", rf"(?: amdgcn-amd-amdhsa--{GFX})?"
        ),
        Message("TensorFlow", "Ignoring visible gpu device", rf"{_LINE}AMDGPU version ?: {GFX}"),
        Message("HIP", "hipErrorInvalidKernelFile"),
        Message("xformers", "No operator found for `memory_efficient_attention"),
        Message("HIP", "rror: shared object initialization failed"),
        Message("HIP", "Cannot find Symbol with name: "),
        Message("HIP", "kpack_load_code_object failed"),
        Message("HIP", "Cannot find CO in the bundle ", rf"{_NEEDED}(?:{_LINE}--{GFX})?"),
    ],
    "tensile-missing": [
        Message(
            "rocBLAS",
            "rocBLAS error: ",
            rf"(?:Cannot read|Could not load) {_LINE}Tensile(?:{_LINE}arch ?: {GFX})?",
        ),
        Message("rocBLAS", "Could not initialize Tensile ", r"(?:library|host(?!: No devices))"),
        Message("rocBLAS", "rocBLAS warning: No paths matched", rf"(?:{_LINE}\*{GFX})?"),
        Message(
            "ollama",
            "amdgpu is not supported",
            rf"(?:\"| \(supported types)(?:{_LINE}gpu_type={GFX})?",
        ),
        Message("ollama", "amdgpu [", rf"\d+\] {GFX}\S{{0,30}} is not supported by"),
        Message("ollama", "no rocblas support for gfx target", rf"(?:{_LINE}gfx_target={GFX})?"),
        Message(
            "rocBLAS",
            "/TensileLibrary",
            rf"{_LINE}for GPU arch ?: {GFX}",
            on_line=r"^(?!.*(?:rocBLAS error|[bB][lL][aA][sS][lL]t))",
        ),
        Message("rocBLAS", "rocBLAS error: No Tensile solution found"),
        Message("rocBLAS", "rocBLAS error: Tensile solution found, but"),
    ],
    "torch-not-rocm": [
        Message("PyTorch", "Torch not compiled with CUDA enabled"),
        Message("PyTorch", "Found no NVIDIA driver on your system"),
        Message("PyTorch", "PyTorch was compiled without CUDA support"),
        Message("PyTorch", "The NVIDIA driver on your system is too old"),
        Message("SD.Next", "CPU version installed and ROCm is available"),
    ],
    "needs-nvidia": [
        Message("CUDA", "CUDA driver version is insufficient", on_line=_NOT_A_NOTE),
        Message("CUDA", "no CUDA-capable device is detected", on_line=_NOT_A_NOTE),
        Message(
            "glibc",
            ": cannot open shared object file",
            on_line=rf"{_NOT_A_NOTE}.*{_CUDA_LIBRARY}: cannot open",
        ),
        Message("CTranslate2", " is not found or cannot be loaded", on_line=_CUDA_LIBRARY),
        Message("CTranslate2", "package was not compiled with CUDA support"),
        Message("cuDNN", "Could not locate cudnn"),
        Message("PyTorch", "CUDA_HOME environment variable is not set"),
        Message("nvidia-smi", "NVIDIA-SMI has failed"),
        Message("Docker", "could not select device driver", rf"{_LINE}\[\[gpu"),
        Message("Docker", "nvidia-container-cli: initialization error"),
        Message("bitsandbytes", "CUDA Setup failed despite"),
        Message("flash-attention", "FlashAttention only supports ", "(?:Ampere|Turing)"),
    ],
    "exec-stack": [
        Message("glibc", "cannot enable executable stack as shared"),
    ],
    "numpy-abi": [
        Message("NumPy", "module that was compiled using NumPy 1.x"),
        Message("NumPy", "_ARRAY_API not found"),
    ],
    "miopen-compile-failed": [
        Message("MIOpen", "Code object build failed"),
        Message("MIOpen", "No suitable algorithm was found to execute the required conv"),
        Message("MIOpen", "<inline asm>:", r"\d+:\d+: error: ", where="not-make"),
        Message("MIOpen", "error: not a valid operand", r"\.?\s{1,20}[^\n]{0,100}\bv_\w+ "),
        Message("MIOpen", "instruction not supported on this GPU", where="miopen"),
        Message("MIOpen", "HIPRTC_ERROR_COMPILATION", where="miopen"),
        Message("MIOpen", "Failed to load kernel source: ", where="miopen"),
        Message("MIOpen", ": Failed cmd: '", where="miopen"),
        Message("MIOpen", ": Cant find file: ", where="miopen"),
        Message("MIOpen", "amd_comgr_do_action(", r"[^\r\n]{0,200}ERROR", where="miopen"),
        Message("clang", "fatal error: '", r"[a-z_]{1,30}' file not found", where="miopen"),
        Message("MIOpen", "comgr status = ERROR", where="miopen"),
        Message("MIOpen", "broadcasts are not supported on GFX10+", where="miopen"),
    ],
    "queue-size-mismatch": [
        Message("HIP", "Freezing the executable failed: HSA_STATUS_ERROR_OUT_OF_RESOURCES"),
        Message("ROCr", "scratch.main_queue_base' failed"),
        Message("kernel", " not equal to mapping addr "),
        Message("kernel", " not equal to node ctl stack size "),
    ],
    "miopen-db-missing": [
        Message("MIOpen", "Missing system database file"),
        Message("MIOpen", "Unable to read system database file"),
    ],
    "miopen-env-invalid": [
        Message("MIOpen", "Invalid value for env variable", where="miopen"),
    ],
    "override-invalid": [
        Message("ROCr", "HSA_OVERRIDE_GFX_VERSION", r"(?:_\d+)? \S{0,40}\s{1,3}is invalid"),
    ],
    "isa-mismatch": [
        Message("ollama", "HSA_OVERRIDE_GFX_VERSION", rf":{_OVERRIDE}(?= [A-Z_]+:)"),
        Message(
            "ollama", "skipping rocm gfx compatibility check", rf"\"? (?:with )?\w+={_OVERRIDE}"
        ),
        Message(
            "ollama",
            "user overrode visible devices",
            rf"\" HSA_OVERRIDE_GFX_VERSION={_OVERRIDE}",
        ),
    ],
    **OF_THE_DRIVER,
    "vulkan-device-lost": [
        Message("Vulkan", "ErrorDeviceLost"),
        Message("Vulkan", "vk::DeviceLostError"),
        Message("Vulkan", "VK_ERROR_DEVICE_LOST"),
        Message("ggml", "ggml_vulkan: device lost on"),
    ],
    "out-of-memory": [
        Message("PyTorch", " out of memory. Tried to allocate"),
        Message("PyTorch", "DefaultCPUAllocator: ", "(?:can't allocate|not enough) memory"),
        Message(
            "HIP", ": out of memory", on_line=r"^(?!.*(?:pinned|retrying)).*(?:rror|failed): out of"
        ),
        Message("HIP", "Available Free mem : ", r"\d{1,2} MB"),
        Message("HIP", "BLAS_STATUS_ALLOC_FAILED"),
        Message("MIOpen", "miopenStatusAllocFailed"),
        Message("Vulkan", "ErrorOutOf", "(?:Device|Host)Memory", on_line="^(?!.*pinned)"),
        Message("ggml", "emory allocation of size ", r"\d+ failed"),
        Message("RADV", "Not enough memory for command submission"),
        Message("ollama", "model requires more system memory"),
        Message("ComfyUI", "Got an OOM, unloading all loaded models"),
        Message(
            "Python", "MemoryError", on_line=r"(?:^|[\s.])(?:_Array|OutOf)?MemoryError(?::|\s*$)"
        ),
        Message("TensorFlow", "OOM when allocating tensor"),
        Message("DirectML", "not enough GPU video memory available"),
        Message("ONNX Runtime", "Failed to allocate memory for requested buffer"),
        Message("Blender", "System is out of GPU "),
        Message("C++", "std::bad_alloc"),
        Message("kernel", "ut of memory: Killed process"),
        Message("systemd", "killed by the OOM killer"),
    ],
    "nan-output": [
        Message("AUTOMATIC1111", "A tensor with ", "(?:all )?NaNs was produced"),
        Message("Ultralytics", "Anomalies were detected with AMP"),
        Message("Ultralytics", "AMP: checks failed"),
        Message("Ultralytics", " NaN/Inf detected"),
        Message("Ultralytics", "NaN persisted for "),
        Message("ComfyUI", "invalid value encountered in cast", r"\s{1,20}[^\n]{0,200}uint8"),
        Message("PyTorch", " is non-finite, so it cannot be clipped"),
        Message("PyTorch", "returned nan values in its"),
        Message("PyTorch", "probability tensor contains either `inf`, `nan`"),
    ],
    "library-missing": [
        Message("glibc", ": cannot open shared object file", on_line=_ROCM_LIBRARY),
        Message("HIP", "Failed to load rocr library"),
    ],
    "build-lacks-target": [
        Message("clang", "undeclared identifier 'CK_BUFFER_RESOURCE_3RD_DWORD'"),
        Message(
            "clang", "error: '__builtin_amdgcn_", r"\w+' needs target feature", where="not-miopen"
        ),
        Message("clang", "error: instruction not supported on this GPU", where="make"),
        Message("clang", "<inline asm>:", r"\d+:\d+: error: ", where="make"),
        Message("GCC", "'CK_BUFFER_RESOURCE_3RD_DWORD' was not declared"),
        Message("clang", "error: local memory (", r"\d+\) exceeds limit"),
        Message("CMake", "Unknown GPU architecture 'gfx"),
        Message("clang", "broadcasts are not supported on GFX10+", where="not-miopen"),
        Message("aotriton", "no supported target arch in input list"),
        Message("hipBLASLt", "Unsupported GPU target: gfx"),
        Message("Triton", "error: unsupported target: 'gfx"),
    ],
    "igpu-dropped": [
        Message("ollama", "dropping integrated GPU", on_line=RDNA1_NAME),
    ],
    "gpu-not-found": [
        Message("HIP", "no ROCm-capable device is detected"),
        Message("HIP", "hipErrorNoDevice"),
        Message("PyTorch", " GPUs are available", on_line="No (?:HIP|CUDA) GPUs"),
        Message("rocBLAS", "Tensile host: No devices found"),
        Message("ggml", "ggml_vulkan: No devices found"),
        Message("AUTOMATIC1111", "Torch is not able to use GPU"),
        Message("Ultralytics", "Invalid CUDA 'device="),
        Message("SD.Next", "ROCm: no agent was found"),
        Message("ollama", "inference compute", rf"{_LINE}library=cpu"),
    ],
    "program-crashed": [
        Message("shell", "Segmentation fault"),
        Message("shell", "(core dumped)"),
        Message("shell", "Bus error"),
        Message("shell", "Aborted", on_line=_ALONE.format("Aborted")),
        Message("shell", "Killed", on_line=_ALONE.format("Killed")),
        Message("shell", "Illegal instruction", on_line=_ALONE.format("Illegal instruction")),
        Message("any", "SIG", r"(?:SEGV|ABRT|BUS|ILL|FPE)\b"),
        Message("Python", "Fatal Python error: ", "(?:Aborted|Illegal|Floating)"),
        Message("ollama", "signal: ", "(?:aborted|segmentation|illegal|bus error|killed)"),
        Message("systemd", ", status=", r"\d+/(?:SEGV|ABRT|BUS|ILL|FPE)\b"),
        Message("kernel", ": segfault at "),
        Message("kernel", " trap invalid opcode "),
        Message("TensorFlow", " instructions, but these aren't available on your"),
        # An access violation, an illegal instruction, a damaged heap, a stack overflow, an abort.
        Message("Windows", "0xc0000", r"(?:005|01d|374|0fd|409)\b"),
        Message("Windows", "0xC0000", r"(?:005|01D|374|0FD|409)\b"),
        Message("Windows", "xit code", _WINDOWS_STATUS),
        Message("Windows", "xit status", _WINDOWS_STATUS),
        Message("Windows", "xited with", _WINDOWS_STATUS),
        Message("Windows", "xception: access violation"),
        Message("Docker", "exited with code 13", r"[2469]\b"),
    ],
}

#: What no MIOpen setting can get around.
NO_CODE = ("kernels-missing", "tensile-missing")


def lines_showing(lines: Iterable[str], *kinds: str) -> list[str]:
    """Return every line of a short log that shows one of these faults, whole and in order."""
    return lines_with(lines, [message for kind in kinds for message in (FINDINGS | OTHERS)[kind]])
