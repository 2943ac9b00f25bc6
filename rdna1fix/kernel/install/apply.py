"""Carry out a checked install, step by journalled step. A failure undoes all of it.

The order keeps every moment safe: the rule that blocks our module is on disk before the module,
and the token that lets it load is written last, and counts only once the journal is gone.
"""

from dataclasses import replace
from functools import partial

from rdna1fix.errors import Failed, Rdna1fixError, Refused
from rdna1fix.kernel import package
from rdna1fix.kernel.install import (
    bootfiles,
    checks,
    dkms,
    initramfs,
    journal,
    layout,
    tools,
    trial,
)
from rdna1fix.kernel.install.plan import InstallPlan
from rdna1fix.kernel.install.records import SETUP_FORMAT, Baseline, Setup
from rdna1fix.kernel.install.undo import Step, traces, undo, undo_kernel
from rdna1fix.progress import Progress, silent

_REPLACED = "It made way for a new install."


def _write_package(plan: InstallPlan) -> None:
    kept = layout.KEPT_SOURCES / plan.request.kernel
    source = plan.build.source
    if plan.build.needs_private_source and source and source.tree.resolve() != kept.resolve():
        tools.remove(layout.SOURCE_DRAFT)
        package.keep_source(plan.build, layout.SOURCE_DRAFT)
        tools.flush(layout.SOURCE_DRAFT)
        tools.remove(kept)
        layout.SOURCE_DRAFT.rename(kept)
    if dkms.is_our_package(layout.PACKAGE):
        package.write_package(plan.build, layout.PACKAGE)
    else:
        tools.remove(layout.PACKAGE_DRAFT)
        package.write_package(plan.build, layout.PACKAGE_DRAFT)
        layout.PACKAGE_DRAFT.rename(layout.PACKAGE)
    tools.flush(layout.PACKAGE, kept)


def _arm(plan: InstallPlan) -> None:
    assert plan.setup
    if plan.situation.machine.modules.ours_running:
        excused = plan.previous.stock_complaints if plan.previous else ()
    else:
        excused = checks.minor_complaints(checks.kernel_log())
    SETUP_FORMAT.save(layout.SETUP, replace(plan.setup, stock_complaints=excused))
    trial.grant(plan.request.kernel)


def steps(plan: InstallPlan) -> list[Step]:
    """What the install does, in order. A module that is there and unchanged is not built again."""
    kernel, system = plan.request.kernel, plan.situation.machine.system
    hooks = " and ".join(str(hook.parent) for hook in bootfiles.hooks_for(system))
    every = [
        Step(
            "scripts",
            f"Put the boot guard and the post-reboot scripts in {layout.HOME}",
            partial(bootfiles.write_scripts, plan.python or ""),
        ),
        Step(
            "package", f"Write the DKMS package to {layout.PACKAGE}", partial(_write_package, plan)
        ),
        Step("build", f"Build the module for {kernel} with DKMS", partial(dkms.build, kernel)),
        Step("rule", f"Add {layout.RULE}", bootfiles.write_rule),
        Step(
            "initramfs",
            "Rebuild that kernel's initramfs, so that it leaves amdgpu to the guard",
            partial(initramfs.add_rule, kernel),
        ),
        Step(
            "module",
            "Install the module beside the stock one, and check the file",
            partial(dkms.install, kernel),
        ),
        Step(
            "units", f"Enable the boot units in {layout.GUARD_UNIT.parent}", bootfiles.write_units
        ),
        Step("hooks", f"Add a kernel hook to {hooks}", partial(bootfiles.write_hooks, system)),
        Step("arm", "Grant one trial boot", partial(_arm, plan)),
    ]
    built = plan.extends and trial.is_intact(kernel)
    return [step for step in every if not (built and step.name in ("package", "build", "module"))]


def replaces(plan: InstallPlan) -> bool:
    """Whether another install, or what is left of one, is removed first."""
    return not plan.extends and bool(set(traces()) - {layout.CACHE, layout.BASELINE})


def _with_source_out_of_the_way(plan: InstallPlan) -> InstallPlan:
    """The source may be the earlier install's private copy, which goes with that install."""
    source = plan.build.source
    if not source or not source.tree.resolve().is_relative_to(layout.KEPT_SOURCES.resolve()):
        return plan
    spare = layout.CACHE / "kept-source"
    tools.remove(spare)
    package.keep_source(plan.build, spare)
    return replace(plan, build=replace(plan.build, source=replace(source, tree=spare)))


def _undo_after(error: BaseException, step: Step, only: str, progress: Progress) -> None:
    """`only` is the kernel of an install that adds to a finished one."""
    expected = isinstance(error, Exception)
    cause = f"failed at its step '{step.name}': {error}" if expected else "was interrupted."
    done = "All of it was undone."
    if not only:
        undo(f"The install {cause}", progress)
    elif undo_kernel(only, f"The install {cause}", progress):
        done = f"It was undone: {only} boots its stock driver. Other kernels keep their modules."
    if isinstance(error, Rdna1fixError | OSError):
        hint = f"{error.hint}\n" if isinstance(error, Rdna1fixError) and error.hint else ""
        raise Failed(f"The install {cause}", f"{hint}{done}") from error


def apply(
    plan: InstallPlan, baseline: Baseline | None = None, progress: Progress = silent
) -> Setup:
    """Install, inside the plan's `with`. It neither reboots nor touches the running driver."""
    if plan.refused or not plan.setup:
        raise Refused("A guard has refused this install.")
    setup = replace(plan.setup, baseline=baseline or plan.baseline)
    if replaces(plan):
        plan = _with_source_out_of_the_way(plan)
        undo(_REPLACED, progress)
    todo = steps(replace(plan, setup=setup))
    only = plan.request.kernel if plan.extends else ""
    writer, step = journal.Writer("install", kernel=only), todo[0]
    try:
        for number, step in enumerate(todo):
            writer.step(step.name)
            progress(step.text, number, len(todo))
            if not number:
                journal.fresh_scratch()
            step.act()
        for path in (layout.ROLLED_BACK, layout.BASELINE):
            tools.remove(path)
        writer.close()
    except BaseException as error:
        _undo_after(error, step, only, progress)
        raise
    return setup
