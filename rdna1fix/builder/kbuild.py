"""Compile the driver with the kernel's own build system, in a mirror of its source."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from rdna1fix import debug, runner, storage
from rdna1fix.builder import Log, ctext
from rdna1fix.builder.series import Files
from rdna1fix.builder.source import DRIVER, Source, files_below
from rdna1fix.builder.target import Kernel
from rdna1fix.errors import Failed, Refused

#: Kbuild reads this file first. It includes the driver's Makefile, so per-file flags still apply.
_KBUILD = """\
include $(FULL_AMD_PATH)/amdgpu/Makefile
ifdef RDNA1FIX_ONLY
amdgpu-y := $(foreach o,$(amdgpu-y),$(if $(filter $(RDNA1FIX_ONLY),$(abspath /amdgpu/$o)),$o))
endif
$(info rdna1fix-objects $(words $(sort $(amdgpu-y))))
"""
_GCC_8 = 80000
_PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)
_ERROR = re.compile(
    r"\berror: |\bError: |^ERROR: |undefined reference|No space left|not found$|\*\*\* "
)


class NotCompiled(Failed):
    """None of the files is a compiled part of the driver in this configuration."""


class CompileFailed(Failed):
    """The build failed. `errors` are the lines of its output that say why."""

    def __init__(self, message: str, errors: list[str]) -> None:
        super().__init__(message)
        self.errors = errors


@contextlib.contextmanager
def scratch(*preferred: Path) -> Iterator[Path]:
    """Make a temporary folder with a path that kbuild can use, and delete it afterwards.

    Kbuild splits paths at spaces and expands `$`. The `preferred` parent folders are tried first.
    """
    for parent in (*preferred, Path(os.environ.get("TMPDIR") or "/var/tmp"), Path("/tmp")):
        if not _PLAIN_PATH.fullmatch(str(parent.resolve())):
            continue
        try:
            storage.make_dirs(parent)
            folder = tempfile.TemporaryDirectory(prefix="rdna1fix-", dir=parent.resolve())
        except OSError:
            debug.swallowed()
            continue
        with folder as name:
            yield Path(name)
        return
    raise Refused("There is no folder to build in.", "Set TMPDIR to a path without spaces.")


def write_files(driver: Path, files: Files) -> None:
    """Write or delete files in a private driver folder.

    A link is replaced with a file, so the source that it points to is never changed.
    """
    for name, text in files.items():
        path = driver / name
        path.unlink(missing_ok=True)
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(ctext.encode(text))


def c_files(files: Files) -> list[str]:
    """Return the names of the changed C files, without those that were deleted."""
    return sorted(name for name, text in files.items() if name.endswith(".c") and text is not None)


def folders_to_write(files: Files) -> Set[str] | None:
    """Return the driver's top folders that must be writable to compile only these files.

    None means all folders. That is needed when a header changes, because any folder may include it
    by a relative path.
    """
    if all(name.endswith(".c") for name in files):
        return {"amdgpu", *(name.partition("/")[0] for name in files)}
    return None


def compile_changed(
    kernel: Kernel, source: Source, files: Files, work: Path
) -> tuple[bytes, list[str]]:
    """Compile all the changed C files into one object. Return it and the warnings."""
    mirror = Mirror(kernel, source, work, lambda line: None, folders_to_write(files))
    return mirror.compile(files, c_files(files))


def run_logged(argv: Sequence[runner.Word], work: Path, log: Log) -> list[str]:
    """Run a build command, log its output, and return the compiler's warnings.

    The command gets a clean environment, so the flags of an outer make do not reach it.
    """
    errors: list[str] = []
    warnings: list[str] = []
    done, total = 0, None

    def on_line(line: str) -> None:
        nonlocal done, total
        line = line.replace(f"{work}/", "").replace("amdgpu/../", "")
        if line.startswith("rdna1fix-objects "):
            total = int(line.split()[1])
            return
        if total and line.startswith("  CC [M]"):
            done = min(done + 1, total)
            line = f"[{done}/{total}]{line}"
        if _ERROR.search(line):
            errors.append(line)
        elif "warning: " in line:
            warnings.append(line)
        log(line)

    log(f"$ {runner.pasteable(argv)}")
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "TMPDIR": str(work)}
    result = runner.stream(argv, on_line, accept=None, cwd=work, env=env)
    if total == 0:
        raise NotCompiled("This kernel's configuration compiles none of the patched files.")
    if result.code:
        first = errors[0] if errors else f"{argv[0]} {runner.ending(result.code)}"
        raise CompileFailed(f"The driver does not compile: {first}", errors)
    return warnings


def settings(kernel: Kernel, debug_info: bool, flags: Sequence[str] = ()) -> list[str]:
    """Return the variables for make that choose the kernel's compiler and the debug options.

    Debug information is left out unless the user or the kernel's symbol versions need it.
    """
    if not debug_info and "CONFIG_GENDWARFKSYMS" not in kernel.config:
        flags = [*flags, "-g0"]
    return [f"KCFLAGS={' '.join(flags)}", "CONFIG_DEBUG_INFO_BTF_MODULES=", *kernel.toolchain]


def make_command(
    kernel: Kernel, work: Path, only: Sequence[str] = (), debug_info: bool = False
) -> list[str]:
    """Return the make command that builds the module.

    If `only` names C files, the command builds an amdgpu.o of those files alone.
    """
    driver = work / DRIVER
    # The driver's TRACE_INCLUDE_PATH is relative. From this folder it leads into the mirror.
    flags = [f"-I{work}/drivers/gpu", "-pipe"]
    is_old_gcc = 0 < int(kernel.config.get("CONFIG_GCC_VERSION", 0)) < _GCC_8
    if not is_old_gcc:  # Give __FILE__ the value that it has in the kernel's own tree.
        flags.append(f"-fmacro-prefix-map={work}/=")
    # For a few files, parallel jobs are not worth their memory.
    jobs = 1 if only else len(os.sched_getaffinity(0))
    argv = ["make", f"-j{jobs}", "-C", str(kernel.headers)]
    argv += [f"M={driver}/amdgpu", f"FULL_AMD_PATH={driver}", *settings(kernel, debug_info, flags)]
    if not only:
        return [*argv, "modules"]
    objects = " ".join(f"/{name.removesuffix('.c')}.o" for name in only)
    return [*argv, f"RDNA1FIX_ONLY={objects}", "amdgpu.o"]


class Mirror:
    """A private copy of the driver's folder, in which the compiler can write.

    It consists mostly of links, so nothing large is copied and the source is never changed.
    """

    def __init__(
        self, kernel: Kernel, source: Source, work: Path, log: Log, tops: Set[str] | None = None
    ) -> None:
        """Make the mirror. Only the folders in `tops` can be written to; None means all."""
        self._kernel, self._work, self._log = kernel, work, log
        self.driver = work / DRIVER
        (self.driver / "amdgpu").mkdir(parents=True)
        for top in source.driver.resolve().iterdir():
            if not top.is_dir():
                continue
            if tops is None or top.name in tops:
                self._link_files(top)
            else:
                (self.driver / top.name).symlink_to(top)
        write_files(self.driver, {"amdgpu/Kbuild": _KBUILD})

    def _link_files(self, top: Path) -> None:
        names = list(files_below(top))
        for folder in set(map(os.path.dirname, names)):
            (self.driver / top.name / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            original, mirrored = f"{top}/{name}", f"{self.driver}/{top.name}/{name}"
            if name.endswith((".c", ".h")):
                os.symlink(original, mirrored)
            else:
                shutil.copyfile(original, mirrored)

    def compile(self, files: Files, only: Sequence[str]) -> tuple[bytes, list[str]]:
        """Write `files`, and compile the C files in `only`. Return the object and the warnings.

        The object is linked as a module is, because with IBT, objtool runs only at that step.
        """
        write_files(self.driver, files)
        for stale in ("amdgpu/amdgpu.c", *only):
            (self.driver / stale).with_suffix(".o").unlink(missing_ok=True)
        warnings = run_logged(make_command(self._kernel, self._work, only), self._work, self._log)
        return (self.driver / "amdgpu/amdgpu.o").read_bytes(), warnings

    def build(self, files: Files, debug_info: bool) -> Path:
        """Write `files`, build the whole driver, and return the path of amdgpu.ko."""
        write_files(self.driver, files)
        (self.driver / "amdgpu/amdgpu.o").unlink(missing_ok=True)
        argv = make_command(self._kernel, self._work, debug_info=debug_info)
        run_logged(argv, self._work, self._log)
        return self.driver / "amdgpu/amdgpu.ko"
