"""Build the module with the DKMS package's own build script, or make a dry run of that."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.builder import STEP, amd, build, kbuild, relink
from rdna1fix.builder.recipe import MODULE, OUTCOME, OUTCOME_FILE, BuildResult
from rdna1fix.builder.safety import Declined
from rdna1fix.builder.series import changed, parameters
from rdna1fix.checks import Check
from rdna1fix.errors import Failed, Refused
from rdna1fix.frozen import frozen
from rdna1fix.kernel import package
from rdna1fix.kernel.conditions import of_error
from rdna1fix.kernel.plan import BuildPlan
from rdna1fix.progress import Progress

_COUNT = re.compile(r"\[(\d+)/(\d+)\]")
_SHOWN_WORK = Path("WORK")


@frozen
class Built:
    """A finished build, with the paths of its module and its log."""

    outcome: BuildResult
    module: Path
    log: Path


@frozen
class DryRun:
    """What a build would do. `results` tell how the trial compile and the trial relink went."""

    strategy: str
    results: tuple[Check, ...]
    commands: tuple[tuple[str, ...], ...]
    exit_code: int


def default_output(plan: BuildPlan) -> Path:
    """Return the folder that receives the module if the user gives no --output."""
    return storage.cache_dir() / "modules" / plan.kernel.release


def _script_command(plan: BuildPlan, folder: Path) -> list[str]:
    argv = ["sh", str(folder / "build.sh"), "build", plan.kernel.release]
    if plan.source:
        argv += ["--source", str(plan.source.origin)]
    if plan.request.stock:
        argv += ["--stock", str(plan.request.stock.absolute())]
    return argv


def build_module(plan: BuildPlan, output: Path, progress: Progress) -> Built:
    """Build in a temporary folder, and write to `output` only when the module is complete."""
    if plan.problem:
        raise plan.problem
    package.require_free(plan, output)
    _require_writable(output)
    cache = plan.request.cache or storage.cache_dir()
    log = storage.state_dir() / "logs" / f"build-{plan.kernel.release}.log"
    storage.make_dirs(log.parent)
    with kbuild.scratch(cache) as staging:
        package.write_package(plan, staging)
        outcome = _run_script(_script_command(plan, staging), staging, cache, log, progress)
        with _uninterrupted():
            storage.write_synced(output / MODULE, (staging / MODULE).read_bytes())
            package.write_package(plan, output)
    return Built(outcome, output / MODULE, log)


def _require_writable(output: Path) -> None:
    existing = next(place for place in (output, *output.absolute().parents) if place.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise Refused(f"Cannot write to {output}.", "Give --output a folder that you may write.")


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Delay Ctrl-C and other stop signals until the end of the `with` block."""
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _run_script(
    argv: list[str], folder: Path, cache: Path, log: Path, progress: Progress
) -> BuildResult:
    step = "Building"

    def on_line(line: str) -> None:
        nonlocal step
        file.write(line + "\n")
        if line.startswith(STEP):
            step = line.removeprefix(STEP)
            progress(step, 0, None)
        elif count := _COUNT.match(line):
            progress(step, int(count[1]), int(count[2]))

    env = {**os.environ, "RDNA1FIX_PYTHON": sys.executable, "RDNA1FIX_CACHE": str(cache)}
    with log.open("w", encoding="utf-8", buffering=1) as file:
        code = runner.stream(argv, on_line, accept=None, env=env).code
    where = f"The whole log is {log}."
    if not (folder / OUTCOME_FILE).is_file():
        raise Failed(f"The build script {runner.ending(code)}.", where)
    outcome = OUTCOME.load(folder / OUTCOME_FILE)
    if outcome.error:
        hint = f"{outcome.hint}\n{where}".strip()
        if code == Refused.exit_code:
            raise Refused(outcome.error, hint)
        raise Failed(outcome.error, hint)
    return outcome


def try_build(plan: BuildPlan, progress: Progress) -> DryRun:
    """Make a dry run: compile the patched files in a temporary folder, and try the relink."""
    needs_full_build = plan.recipe.strategy == "full"
    if plan.source and plan.source.kind == "amdgpu-dkms":
        needs_full_build = True
        results = [Check("compile", None, "Not compiled: AMD's tree configures itself first.")]
        if plan.recipe.strategy == "relink":
            results.append(Check("relink", False, "AMD's tree cannot be relinked."))
    elif plan.is_example:
        results = [Check("compile", None, "Not compiled, since a skeleton is not a driver.")]
    elif not plan.met("headers", "tools", "source", "config", "patch", "disk"):
        results = [Check("compile", None, "Not compiled, since a precondition is not met.")]
    else:
        progress("Compiling the patched files", 0, None)
        with kbuild.scratch() as work:
            results = list(_compile_and_relink(plan, work))
        if any(result.id == "relink" and result.ok is None for result in results):
            needs_full_build = True
    strategy = "full" if needs_full_build else "relink"
    return DryRun(strategy, tuple(results), _commands(plan, strategy), _exit_code(plan, results))


def _exit_code(plan: BuildPlan, results: list[Check]) -> int:
    if not plan.has_source:
        return Refused.exit_code
    if not plan.met("patch") or any(result.ok is False for result in results):
        return Failed.exit_code
    return 0


def _compile_and_relink(plan: BuildPlan, work: Path) -> Iterator[Check]:
    assert plan.source is not None
    files, wanted = changed(plan.fits), parameters(plan.fits)
    job = build.Job(plan.recipe, plan.kernel, plan.source, files, plan.request.stock, wanted)
    names = kbuild.c_files(job.files)
    try:
        _, warnings = kbuild.compile_changed(job.kernel, job.source, job.files, work / "compile")
    except Failed as error:
        yield Check("compile", False, error.message)
        return
    verb = "compiles" if len(names) == 1 else "compile"
    compiled = f"{' and '.join(names)} {verb}"
    if warnings:
        yield Check("compile", None, f"{compiled} with a warning: {warnings[0]}")
    else:
        yield Check("compile", True, f"{compiled} without a warning.")
    if plan.recipe.strategy == "full":
        return
    try:
        _, proven = build.relinked(job, work / "relink", lambda line: None)
    except Declined as reason:
        if plan.recipe.strategy == "relink":
            refusal = build.cannot_relink(reason)
            yield of_error("relink", refusal)
        else:
            yield Check("relink", None, f"It would be a full build, because {reason}.")
    else:
        yield Check("relink", True, f"A relink is safe: {'; '.join(proven)}.")


def _commands(plan: BuildPlan, strategy: str) -> tuple[tuple[str, ...], ...]:
    """Return the commands that a real build would run, for the dry run to show."""
    commands = [_script_command(plan, _SHOWN_WORK)]
    if plan.source and plan.source.kind == "amdgpu-dkms":
        commands.append(amd.command(plan.kernel, _SHOWN_WORK, plan.recipe.debug_info))
    elif strategy == "full":
        commands.append(kbuild.make_command(plan.kernel, _SHOWN_WORK, (), plan.recipe.debug_info))
    else:
        names = kbuild.c_files(changed(plan.fits))
        if not names:  # There is no source yet, so show the first patch's main file.
            names = [plan.recipe.patches[0].edits[-1].file]
        # The relink compiles the patched files together, and then each unpatched file alone.
        commands.append(kbuild.make_command(plan.kernel, _SHOWN_WORK, names))
        for name in names:
            commands.append(kbuild.make_command(plan.kernel, _SHOWN_WORK, [name]))
        commands.append(list(relink.LINK))
    return tuple(map(tuple, commands))
