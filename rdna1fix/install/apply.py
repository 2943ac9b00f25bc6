"""Carry out a checked install, and write each step to the journal. A failure undoes all of it.

The order of the steps keeps the machine safe at every moment. The modprobe rule that blocks our
module is on disk before the module. The token that lets the module load is written last. The boot
guard accepts that token only after the journal is gone.
"""

from dataclasses import replace
from functools import partial

from rdna1fix.errors import Failed, Rdna1fixError
from rdna1fix.faults import kernel_log
from rdna1fix.faults.kernel_log import minor_complaints
from rdna1fix.install import bootfiles, dkms, initramfs, journal, paths, permits, tools
from rdna1fix.install.plan import InstallPlan
from rdna1fix.install.records import INSTALLATION, Baseline, Installation
from rdna1fix.install.undo import JournalStep, undo, undo_kernel
from rdna1fix.kernel import package
from rdna1fix.progress import Progress, silent

_REPLACED = "It was replaced by a new install."


def _write_package(plan: InstallPlan) -> None:
    kept = paths.KEPT_SOURCES / plan.request.kernel
    source = plan.build.source
    if plan.build.needs_private_source and source and source.tree.resolve() != kept.resolve():
        tools.remove(paths.SOURCE_DRAFT)
        package.keep_source(plan.build, paths.SOURCE_DRAFT)
        tools.flush(paths.SOURCE_DRAFT)
        tools.remove(kept)
        paths.SOURCE_DRAFT.rename(kept)
    tools.remove(paths.PACKAGE_DRAFT)
    draft = paths.PACKAGE_DRAFT / "new"
    package.write_package(plan.build, draft)
    # Replace the whole folder, so that files of two releases are never mixed.
    if dkms.is_our_package(paths.PACKAGE):
        paths.PACKAGE.rename(paths.PACKAGE_DRAFT / "old")
    draft.rename(paths.PACKAGE)
    tools.remove(paths.PACKAGE_DRAFT)
    tools.flush(paths.PACKAGE, kept)


def _arm(plan: InstallPlan) -> None:
    """Record the installation and the stock driver's warnings, and allow one trial boot."""
    assert plan.installation
    if plan.situation.machine.modules.ours_running:
        excused = plan.previous.stock_complaints if plan.previous else ()
    else:
        excused = minor_complaints(kernel_log.messages(tools.environment()))
    INSTALLATION.save(paths.SETUP, replace(plan.installation, stock_complaints=excused))
    permits.grant(plan.request.kernel)


def steps(plan: InstallPlan) -> list[JournalStep]:
    """Return the steps of the install, in order. An unchanged module is not built again."""
    kernel, hook_kind = plan.request.kernel, plan.situation.machine.system.family.kernel_hook
    hooks = " and ".join(str(hook.parent) for hook in paths.HOOKS_OF[hook_kind])
    all_steps = [
        JournalStep(
            "scripts",
            f"Put the boot guard and the post-reboot scripts in {paths.HOME}",
            partial(bootfiles.write_scripts, plan.python or ""),
        ),
        JournalStep(
            "package", f"Write the DKMS package to {paths.PACKAGE}", partial(_write_package, plan)
        ),
        JournalStep(
            "build", f"Build the module for {kernel} with DKMS", partial(dkms.build, kernel)
        ),
        JournalStep("rule", f"Add {paths.RULE}", bootfiles.write_rule),
        JournalStep(
            "initramfs",
            "Rebuild that kernel's initramfs, so that it leaves amdgpu to the guard",
            partial(initramfs.add_rule, kernel),
        ),
        JournalStep(
            "module",
            "Install the module beside the stock one, and check the file",
            partial(dkms.install, kernel),
        ),
        JournalStep(
            "units", f"Enable the boot units in {paths.GUARD_UNIT.parent}", bootfiles.write_units
        ),
        JournalStep(
            "hooks", f"Add a kernel hook to {hooks}", partial(bootfiles.write_hooks, hook_kind)
        ),
        JournalStep("arm", "Grant one trial boot", partial(_arm, plan)),
    ]
    if plan.in_effect and not plan.current:
        # An earlier release installed this module. Its trial still counts, so renew only scripts.
        return [step for step in all_steps if step.name == "scripts"]
    if plan.extends and plan.intact:
        return [step for step in all_steps if step.name not in ("package", "build", "module")]
    return all_steps


def _with_source_out_of_the_way(plan: InstallPlan) -> InstallPlan:
    """Copy the source to the cache if it would be removed with the earlier install."""
    source = plan.build.source
    if not source or not source.tree.resolve().is_relative_to(paths.KEPT_SOURCES.resolve()):
        return plan
    spare = paths.CACHE / "kept-source"
    tools.remove(spare)
    package.keep_source(plan.build, spare)
    return replace(plan, build=replace(plan.build, source=replace(source, tree=spare)))


def _undo_after(
    error: BaseException, step: JournalStep, added_kernel: str, progress: Progress
) -> None:
    """Undo a failed install, and raise `Failed` if the error is of a kind that we expect.

    If the install only added a kernel to a finished one, `added_kernel` names it.
    """
    if isinstance(error, Exception):
        reason = f"The install failed at its step '{step.name}': {error}"
    else:
        reason = "The install was interrupted."
    hint = "All of it was undone."
    if not added_kernel:
        undo(reason, progress)
    elif undo_kernel(added_kernel, reason, progress):
        hint = (
            f"It was undone: {added_kernel} boots its stock driver. "
            "Other kernels keep their modules."
        )
    if isinstance(error, Rdna1fixError) and error.hint:
        hint = f"{error.hint}\n{hint}"
    if isinstance(error, Rdna1fixError | OSError):
        raise Failed(reason, hint) from error


def apply(
    plan: InstallPlan, baseline: Baseline | None = None, progress: Progress = silent
) -> Installation:
    """Install the module, and return the record of the installation.

    Call this inside the plan's `with` block. It does not reboot or touch the running driver.
    """
    assert plan.installation and not plan.refused
    installation = replace(plan.installation, baseline=baseline or plan.baseline)
    if plan.in_effect:  # Each script is replaced in one step, so there is nothing to undo.
        bootfiles.write_scripts(plan.python or "")
        return installation
    if plan.replaces:
        plan = _with_source_out_of_the_way(plan)
        undo(_REPLACED, progress)
    todo = steps(replace(plan, installation=installation))
    added_kernel = plan.request.kernel if plan.extends else ""
    writer = journal.Writer("install", kernel=added_kernel)
    step = todo[0]
    try:
        for number, step in enumerate(todo):
            writer.step(step.name)
            progress(step.text, number, len(todo))
            if number == 0:
                journal.fresh_scratch()
            step.act()
        for path in (paths.ROLLED_BACK, paths.BASELINE):
            tools.remove(path)
        writer.close()
    except BaseException as error:
        _undo_after(error, step, added_kernel, progress)
        raise
    return installation
