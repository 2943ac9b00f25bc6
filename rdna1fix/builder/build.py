"""Run one build: choose the strategy, make the module, and check it."""

from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.builder import STEP, Log, amd, kbuild, relink, safety, source, validation
from rdna1fix.builder.module import Module
from rdna1fix.builder.recipe import BuildResult, Recipe
from rdna1fix.builder.safety import Declined
from rdna1fix.builder.series import Files
from rdna1fix.builder.source import Source
from rdna1fix.builder.target import Kernel
from rdna1fix.elf import Damaged
from rdna1fix.errors import Failed, Refused
from rdna1fix.frozen import frozen

RELINK_BYTES = 200 << 20
_FULL_BYTES, _DEBUG_BYTES = 500 << 20, 3500 << 20


@frozen
class Job:
    """Everything that one build needs.

    `files` has the text of each changed file of the driver, after all patches.
    """

    recipe: Recipe
    kernel: Kernel
    source: Source
    files: Files
    stock: Path | None = None
    parameters: tuple[str, ...] = ()
    """The module parameters that the result must have, one for each of our patches."""


def full_bytes(recipe: Recipe, origin: Source | None) -> int:
    """Return the disk space that a full build needs."""
    needed = _DEBUG_BYTES if recipe.debug_info else _FULL_BYTES
    if origin and origin.kind == "amdgpu-dkms":  # This tree is copied first.
        needed += source.UNPACKED_BYTES
    return needed


def unsuited(recipe: Recipe, kernel: Kernel, origin: Source) -> Refused | None:
    """Return why the kernel's configuration does not suit these patches, or None if it does.

    A kernel may be built without the part that a patch changes. AMD's tree sets its own options, so
    for that tree only the architecture is checked.
    """
    if "CONFIG_X86_64" not in kernel.config:
        return Refused(
            f"Kernel {kernel.release} is not for x86-64.", "rdna1fix supports only x86-64."
        )
    if origin.kind != "kernel":
        return None
    if kernel.config.get("CONFIG_DRM_AMDGPU") != "m":
        return Refused(
            f"Kernel {kernel.release} does not have amdgpu as a module.",
            "Choose a kernel with CONFIG_DRM_AMDGPU=m.",
        )
    for patch in recipe.patches:
        if missing := [option for option in patch.needs if option not in kernel.config]:
            return Refused(
                f"The patch {patch.name} needs {', '.join(missing)}, which kernel "
                f"{kernel.release} is built without.",
                "Choose a kernel that has it.",
            )
    return None


def cannot_relink(reason: Declined) -> Failed:
    """Return the error for a relink that the user asked for and that is not safe."""
    return Failed(f"Cannot relink, because {reason}.", "Use --strategy auto or full.")


def build(job: Job, work: Path, module: Path, log: Log) -> BuildResult:
    """Build the module, check it, and write it to `module`. A failed build writes nothing."""
    declined = None
    if job.recipe.strategy != "full":
        try:
            result, proven = relinked(job, work / "relink", log)
        except Declined as reason:
            if job.recipe.strategy == "relink":
                raise cannot_relink(reason) from None
            declined = str(reason)
            log(f"{STEP}Not relinking, because {declined}")
        else:
            storage.write_synced(module, bytes(result.data))
            return BuildResult("relink", proven=tuple(proven))
    source.require_room(work, full_bytes(job.recipe, job.source), "The full build")
    log(f"{STEP}Compiling the whole driver")
    try:
        if job.source.kind == "kernel":
            result, checked = _build_kernel_driver(job, work / "full", log)
        else:
            result, checked = _build_amd_driver(job, work / "full", log)
    except (Damaged, FileNotFoundError) as error:
        raise Failed(f"The build left no usable amdgpu.ko: {error}.") from error
    storage.write_synced(module, bytes(result.data))
    return BuildResult("full", declined, (checked,))


def relinked(job: Job, work: Path, log: Log) -> tuple[Module, list[str]]:
    """Relink the module, and return it with sentences that say what was proven about it.

    Raises `Declined` if the relink cannot be shown to be safe.
    """
    if job.recipe.debug_info:
        raise Declined("debug information was asked for, and the stock module has none")
    safety.check_setting(job.kernel, job.source, job.files)
    source.require_room(work, RELINK_BYTES, "The relink")
    stock = relink.find_stock(job.kernel, job.stock, work)
    result, proven = relink.relink(job.kernel, job.source, job.files, stock, work, log)
    try:
        checked = validation.check(result, job.kernel, stock, (), job.parameters)
    except Failed as error:
        raise Declined(f"the result fails its check: {error.message.rstrip('.')}") from error
    return result, [*proven, checked]


def _build_kernel_driver(job: Job, work: Path, log: Log) -> tuple[Module, str]:
    mirror = kbuild.Mirror(job.kernel, job.source, work, log)
    result = Module(mirror.build(job.files, job.recipe.debug_info).read_bytes())
    try:
        stock = relink.find_stock(job.kernel, job.stock, work)
    except Declined:
        debug.swallowed()
        stock = None
    return result, validation.check(result, job.kernel, stock, (), job.parameters)


def _build_amd_driver(job: Job, work: Path, log: Log) -> tuple[Module, str]:
    """Build AMD's tree, and return amdgpu.ko. AMD's other modules are not used."""
    tree = amd.build(job.kernel, job.source, job.files, work, log, job.recipe.debug_info)
    result = Module((tree / "amd/amdgpu/amdgpu.ko").read_bytes())
    siblings = sorted(tree.rglob("Module.symvers"))
    return result, validation.check(result, job.kernel, None, siblings, job.parameters)
