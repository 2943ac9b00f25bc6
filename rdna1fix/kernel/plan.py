"""Plan a build: find the source, fit the series to it, and check the preconditions."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.builder import kbuild, locate
from rdna1fix.builder.build import unsuited
from rdna1fix.builder.module import Module
from rdna1fix.builder.recipe import Recipe
from rdna1fix.builder.series import Fit, changed, fit, ours
from rdna1fix.builder.source import Source, is_unpacked, mismatch, open_source
from rdna1fix.builder.target import Kernel
from rdna1fix.checks import Check, unmet
from rdna1fix.errors import Failed, Rdna1fixError, Refused
from rdna1fix.frozen import frozen
from rdna1fix.kernel import conditions, fetch, names, series
from rdna1fix.kernel.conditions import BuildHost
from rdna1fix.kernel.request import Request
from rdna1fix.probes.facts import System
from rdna1fix.probes.system.os_release import probe_system
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress, silent

_SKELETON = Path(__file__).parents[1] / "kpatches/example"


@frozen
class BuildPlan:
    """All that is known before a build. `source` is None where none was found."""

    request: Request
    kernel: Kernel
    recipe: Recipe
    source: Source | None
    fits: tuple[Fit, ...]
    conditions: tuple[Check, ...]
    is_example: bool = False

    @property
    def has_source(self) -> bool:
        """Return whether there is a source of the right version."""
        return self.met("source")

    def met(self, *ids: str) -> bool:
        """Return whether none of the named preconditions has failed."""
        return all(one.ok is not False for one in self.conditions if one.id in ids)

    @property
    def patch_names(self) -> tuple[str, ...]:
        """Return which of our patches the module will have.

        Without a source that is not known yet, so the chosen patches are returned.
        """
        return ours(self.fits) or tuple(one.name for one in self.recipe.patches if one.edits)

    @property
    def problem(self) -> Rdna1fixError | None:
        """Return the error that prevents the build, or None.

        A patch that does not fit is reported first, because installing packages cannot repair it.
        """
        failed = [check for check in self.conditions if check.ok is False]
        for check in failed:
            if check.id == "patch" and self.has_source:
                return Failed(check.text, check.hint)
        failed = [check for check in failed if check.id != "patch"]
        if not failed:
            return None
        hint_lines = [failed[0].hint]
        for check in failed[1:]:
            hint_lines += [check.text, check.hint]
        return Refused(failed[0].text, "\n".join(hint_lines))

    @property
    def needs_private_source(self) -> bool:
        """Return whether root needs its own copy of the source.

        It does if a later build would not find the source, or if a user can change it.
        """
        if self.source is None:
            return False
        origin = self.source.origin
        return not origin.resolve().is_relative_to("/usr/src") or bool(locate.exposed(origin))


def _recipe(request: Request) -> Recipe:
    patches = series.load(request.device_ids, request.patches, request.only)
    return Recipe(patches, request.strategy or "auto", request.debug_info)


def _misfits(fits: tuple[Fit, ...]) -> list[Fit]:
    """Return the patches that conflict with this source and that only some kernels need."""
    return [one for one in fits if one.patch.only_with and one.state == "conflicts"]


@contextlib.contextmanager
def prepare(
    request: Request, progress: Progress = silent, dry_run: bool = False
) -> Iterator[BuildPlan]:
    """Make the plan for a request. Its source stays readable inside the `with` block.

    A dry run unpacks the source to a temporary folder, and not to the cache.
    """
    kernel, recipe = Kernel(request.kernel), _recipe(request)
    cache = request.cache or storage.cache_dir()
    host = conditions.probe_build_host(kernel, probe_system(Tree()).family, cache)
    with kbuild.scratch() as scratch:
        is_cached = request.source is not None and is_unpacked(request.source, cache)
        unpack_to = scratch if dry_run and not is_cached else cache
        found = [conditions.headers(host), conditions.tools(host)]
        progress("Reading the source", 0, None)
        try:
            source = _source(request, kernel, host, cache, unpack_to, progress)
        except Refused as refusal:
            source = conditions.of_error("source", refusal)
        if isinstance(source, Check):
            found += [source, conditions.disk(host, recipe, None)]
            yield BuildPlan(request, kernel, recipe, source=None, fits=(), conditions=tuple(found))
            return
        found.append(conditions.exact_source(host, source, mismatch(source, kernel)))
        progress("Fitting the series", 0, None)
        fits = names.judge(fit(recipe.patches, source), source, scratch)
        if not request.only:
            misfits = _misfits(fits)
            found += [conditions.left_out(one) for one in misfits]
            fits = tuple(one for one in fits if one not in misfits)
        fitted_patches = [one.patch for one in fits]
        kept = tuple(patch for patch in recipe.patches if patch in fitted_patches)
        recipe = replace(recipe, patches=kept, source_hint=str(source.origin))
        if host.has_headers:
            fits = _recheck_with_compiler(fits, kernel, source, scratch)
            if problem := unsuited(recipe, kernel, source):
                found.append(conditions.of_error("config", problem))
        found += [conditions.fitting(fits, source), conditions.disk(host, recipe, source)]
        yield BuildPlan(request, kernel, recipe, source, fits, tuple(found))


def example(request: Request, system: System) -> BuildPlan:
    """Return the plan for a made-up machine and our skeleton source. This machine is not read."""
    recipe = _recipe(request)
    source = Source(Path("the bundled skeleton"), _SKELETON, "kernel")
    fits = fit(recipe.patches, source)
    distro = system.distro_name or "the machine"
    assumed = (
        Check("headers", None, f"Taken as given: {distro} has the kernel's headers."),
        Check("tools", None, "Taken as given: make, the compiler and the linker."),
        Check("source", None, "The source is a made-up skeleton, not a kernel's."),
        conditions.fitting(fits, source),
    )
    return BuildPlan(
        request, Kernel(request.kernel), recipe, source, fits, assumed, is_example=True
    )


def _source(
    request: Request,
    kernel: Kernel,
    host: BuildHost,
    cache: Path,
    unpack_to: Path,
    progress: Progress,
) -> Source | Check:
    """Find, open or fetch the source. Return a failed check if there is none."""
    if request.source:
        source = open_source(request.source, unpack_to)
        if host.amd_tree and source.kind == "kernel":
            why = f"The driver of {kernel.release} is AMD's amdgpu-dkms, not the kernel's own."
            return unmet("source", why, f"Leave out --source: its source is {host.amd_tree}.")
        return source
    if host.amd_tree:
        return locate.find(kernel, unpack_to)
    if not host.has_headers:
        why = f"No source was chosen, because only the headers of {kernel.release} can identify it."
        return conditions.no_source(host, why)
    try:
        return locate.find(kernel, unpack_to, [fetch.fetched(kernel, cache)])
    except Refused as refusal:
        if not (request.fetch and host.fetch):
            return conditions.no_source(host, refusal.message)
    tools = host.family.install(host.family.build_tools)
    fetch.fetch(kernel, host.fetch, tools, cache, progress)
    return open_source(fetch.fetched(kernel, cache), unpack_to)


def _recheck_with_compiler(
    fits: tuple[Fit, ...], kernel: Kernel, source: Source, work: Path
) -> tuple[Fit, ...]:
    """Clear the `undefined` state of the patches if the compiler finds all their names.

    The first check of names reads only tokens, so macros can mislead it.
    """
    doubted = {name for one in fits for name in one.undefined}
    files = changed(fits)
    if not doubted or source.kind != "kernel" or kernel.missing_tools():
        return fits
    if not all(name.endswith(".c") for one in fits if one.undefined for name in one.after):
        return fits
    try:
        compiled, _ = kbuild.compile_changed(kernel, source, files, work)
    except Failed:
        debug.swallowed()
        return fits
    if doubted & Module(compiled).imported.keys():
        return fits
    return tuple(
        replace(one, state="applies", detail="", undefined=()) if one.undefined else one
        for one in fits
    )
