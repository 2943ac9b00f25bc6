"""Build AMD's amdgpu-dkms tree with its own build steps, which also make AMD's other modules."""

import re
from pathlib import Path

from rdna1fix.builder import Log, kbuild, source
from rdna1fix.builder.series import Files
from rdna1fix.builder.source import Source
from rdna1fix.builder.target import Kernel
from rdna1fix.errors import Failed

_SCRIPT = Path(__file__).with_name("amd-build.sh")
#: Matches a compiler error in a line of C, or a Makefile that refuses this kernel.
_IN_SOURCE = re.compile(r"\S+\.[ch]:\d+:\d+: error: |\S*(?:Makefile|Kbuild):\d+: \*\*\* ")


def command(kernel: Kernel, work: Path, debug_info: bool = False) -> list[str]:
    """Return the command that builds the copy of AMD's tree in `work`."""
    argv = ["bash", str(_SCRIPT), str(work), kernel.release, str(kernel.headers)]
    return [*argv, *kbuild.settings(kernel, debug_info)]


def _is_unrelated_to_patches(errors: list[str], files: Files) -> bool:
    """Return whether the build failed in AMD's own code, which no patch can have affected."""
    if not errors or not _IN_SOURCE.match(errors[0]):
        return False
    if not all(name.endswith(".c") for name in files):  # A changed header can break any file.
        return False
    output = "\n".join(errors)
    return not any(f"{Path(name).stem}." in output for name in files)


def build(
    kernel: Kernel, origin: Source, files: Files, work: Path, log: Log, debug_info: bool
) -> Path:
    """Copy AMD's tree to `work`, patch the copy, build it, and return its folder."""
    tree = work / "amdgpu/private/build"
    source.copy(origin, tree)
    kbuild.write_files(tree / "amd", files)
    try:
        kbuild.run_logged(command(kernel, work, debug_info), work, log)
    except kbuild.CompileFailed as failure:
        if not _is_unrelated_to_patches(failure.errors, files):
            raise
        first = failure.errors[0].replace("amdgpu/private/build/", "")
        raise Failed(
            f"AMD's own driver ({origin.origin}) does not compile for kernel {kernel.release}, "
            f"in a file that no patch changes: {first}",
            "Get an amdgpu-dkms that supports this kernel, or remove that package. The kernel's "
            "own amdgpu also supports RDNA1, and rdna1fix can patch it too.",
        ) from failure
    return tree
