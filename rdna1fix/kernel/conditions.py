"""Check the preconditions of a build. Each check judges facts that are already in `BuildHost`."""

from collections.abc import Sequence
from pathlib import Path

from rdna1fix import runner, text
from rdna1fix.builder import build, locate, packages, series
from rdna1fix.builder.recipe import Recipe
from rdna1fix.builder.source import Source, free_space, no_room
from rdna1fix.builder.target import Kernel, with_headers
from rdna1fix.checks import Check, Remedy, unmet
from rdna1fix.distros import SOURCE_SIZE, Family, Fetch
from rdna1fix.errors import Rdna1fixError
from rdna1fix.frozen import frozen


@frozen
class BuildHost:
    """The facts about this machine that decide whether it can build for one kernel.

    `room` is a folder on the cache's disk, and the free bytes there.
    """

    release: str
    family: Family
    has_headers: bool
    headers_lag: str | None
    other_kernels: tuple[str, ...]
    missing_tools: tuple[str, ...]
    package_version: str
    amd_tree: Path | None
    fetch: Fetch | None
    room: tuple[Path, int]


def probe_build_host(kernel: Kernel, family: Family, cache: Path) -> BuildHost:
    """Collect the facts that the checks in this module judge."""
    package = kernel.package or packages.Package("", "")
    return BuildHost(
        release=kernel.release,
        family=family,
        has_headers=kernel.has_headers,
        headers_lag=packages.headers_lag(kernel.release) if kernel.has_headers else None,
        other_kernels=tuple(other.release for other in with_headers(kernel.root)),
        missing_tools=tuple(kernel.missing_tools()),
        package_version=package.version,
        amd_tree=locate.amd_tree(kernel),
        fetch=family.fetch(kernel.release, package.name, package.version),
        room=free_space(cache),
    )


def install_them(commands: tuple[str, ...]) -> Remedy:
    """Return the advice to install what is missing, with the commands if they are known."""
    return Remedy("Install them:" if commands else "Install them.", commands)


def headers(host: BuildHost) -> Check:
    """Check that the kernel's exact headers are installed."""
    subject = f"The headers of {host.release} are"
    remedies = [install_them(host.family.install_headers(host.release))]
    if host.headers_lag:
        return Check(
            "headers", False, f"{subject} of another build: {host.headers_lag}.", tuple(remedies)
        )
    if host.has_headers:
        return Check("headers", True, f"{subject} installed.")
    if others := ", ".join(host.other_kernels):
        remedies.append(Remedy(f"Or choose a kernel that has them with --kernel: {others}."))
    return Check("headers", False, f"{subject} missing.", tuple(remedies))


def tools(host: BuildHost) -> Check:
    """Check that make, the compiler and the linker are installed."""
    if missing := ", ".join(host.missing_tools):
        remedy = install_them(host.family.install(host.family.build_tools))
        return Check("tools", False, f"Build tools are missing: {missing}.", (remedy,))
    return Check("tools", True, "make, the compiler and the linker are installed.")


def no_source(host: BuildHost, why: str) -> Check:
    """Return the failed source check, with each way to get the source."""
    if host.fetch is None:
        advice = (
            "Get the source of this exact build from your distribution, and give it with --source."
        )
        return unmet("source", why, advice)
    commands = tuple(map(runner.pasteable, host.fetch.commands))
    ways = [
        Remedy(
            f"--fetch-source downloads {SOURCE_SIZE} into its cache, and changes nothing else. "
            "It runs these commands:",
            commands,
        )
    ]
    if host.fetch.package:
        ways.append(Remedy("Or install it:", host.family.install(host.fetch.package)))
    return Check(
        "source", False, why, (*ways, Remedy("Or give a tree or a tarball with --source."))
    )


def exact_source(host: BuildHost, source: Source, mismatch: str | None) -> Check:
    """Check that the source is the one that the kernel was built from."""
    if source.kind == "amdgpu-dkms":
        message = f"The source is AMD's amdgpu-dkms tree, {source.origin}."
        if host.amd_tree:
            return Check("source", True, message)
        warning = f"The module will load only once that package is installed for {host.release}."
        return Check("source", None, f"{message} {warning}")
    version = f"is Linux {source.version}" if source.version else "names no version"
    if not host.has_headers:
        message = f"{source.origin} {version}. There are no headers to compare it with."
        return Check("source", None, message)
    if mismatch:
        return no_source(
            host, f"{source.origin} is not the source of {host.release}: it {mismatch}."
        )
    if source.package_version and host.package_version:
        message = f"{source.origin} is of the headers' package version, {source.package_version}."
        return Check("source", True, message)
    message = f"{source.origin} {version}, as the headers are."
    if host.family.makefile_names_build:
        return Check("source", True, message)
    doubt = "Its Makefile does not name a build, so only a relink can prove that they match."
    return Check("source", None, f"{message} {doubt}")


def of_error(name: str, error: Rdna1fixError, ok: bool | None = False) -> Check:
    """Turn an error into a failed check, or into a warning if `ok` is None."""
    return unmet(name, error.message, error.hint, ok=ok)


def fitting(fits: Sequence[series.Fit], source: Source) -> Check:
    """Check that the series applies, and say which patches are left out."""
    if problem := series.problem(fits, source):
        return of_error("patch", problem)
    message = "The series applies without fuzz."
    if present := [fit.name for fit in fits if fit.state == "present"]:
        message += f" Left out, as the source has it already: {', '.join(present)}."
    for fit in fits:
        if fit.state == "not-needed":
            message += f" The source does not need {fit.name}, which is left out: {fit.detail}."
    return Check("patch", True, message)


def left_out(fit: series.Fit) -> Check:
    """Return the warning that one of our patches does not fit and is left out.

    This is used only if the user did not ask for that patch by name.
    """
    message = f"The patch {fit.name} does not fit this source, and is left out: {fit.detail}."
    return unmet("left-out", message, "A newer rdna1fix may be able to patch this source.", ok=None)


def disk(host: BuildHost, recipe: Recipe, source: Source | None) -> Check:
    """Check that there is enough disk space for the build.

    With the strategy `auto`, it is only a warning if just a relink has enough space.
    """
    folder, free = host.room
    full_bytes = build.full_bytes(recipe, source)
    least = full_bytes if recipe.strategy == "full" else build.RELINK_BYTES
    most = build.RELINK_BYTES if recipe.strategy == "relink" else full_bytes
    if free < least:
        return of_error("disk", no_room("The build", least, folder, free))
    if free < most:
        return of_error("disk", no_room("A full build", most, folder, free), ok=None)
    return Check("disk", True, f"There is room for the build ({text.size(most)}).")
