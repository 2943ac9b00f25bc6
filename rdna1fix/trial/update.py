"""Build the module for a new kernel, from the package manager's hook. It uses no network."""

from rdna1fix.builder.target import RELEASE
from rdna1fix.errors import BadInput, Rdna1fixError
from rdna1fix.install import dkms, journal, paths, permits, tools
from rdna1fix.probes.system.install_records import NotBuilt, probe_install
from rdna1fix.probes.system.kernels import probe_kernels
from rdna1fix.probes.tree import Tree

_NO_SOURCE = 3  # the build script's exit code


def _forget_removed(installed: set[str]) -> None:
    """Delete what we stored for kernels that are no longer installed."""
    for folder in (paths.KERNELS, paths.KEPT_SOURCES, paths.SAVED_IMAGES):
        for path in folder.glob("*"):
            if path.name not in installed:
                tools.remove(path)


def _rebuild(kernel: str) -> NotBuilt | None:
    """Build and install the module, and allow one trial boot. Return why not, if that fails."""
    # A point release can keep the kernel's name, so a source kept for that name may be old.
    tools.remove(paths.KEPT_SOURCES / kernel)
    dkms.remove(kernel)
    if folder := tools.unsafe_headers(kernel):
        return NotBuilt(f"A user can write its headers in {folder}, so root does not run them.")
    checked = tools.run("sh", paths.PACKAGE / "build.sh", "check", kernel, accept=None)
    if checked.code:
        said = (checked.stdout.strip() or checked.stderr.strip()).partition("\n")[0]
        return NotBuilt(said, fetch_source=checked.code == _NO_SOURCE)
    try:
        dkms.build(kernel)
        dkms.install(kernel)
        permits.grant(kernel)
    except (Rdna1fixError, OSError) as error:
        dkms.remove(kernel)
        return NotBuilt(str(error))
    return None


def update_kernel(kernel: str) -> str | None:
    """Give a kernel its own module and trial boot, or record why that is not possible.

    Returns the message for the user, or None if there was nothing to do.
    """
    if not RELEASE.fullmatch(kernel):
        raise BadInput(f"{kernel!r} is not the name of a kernel.")
    with journal.locked():
        state = probe_install(Tree())
        installed = {each.release for each in probe_kernels(Tree())}
        if state.journal or not state.installed or not paths.RULE.exists():
            return f"The install is incomplete, so {kernel} will boot its stock amdgpu."
        if kernel not in installed or permits.is_intact(kernel):
            return None
        _forget_removed(installed)
        permits.revoke(kernel)
        permits.decline(kernel, NotBuilt("Its build was cut short."))
        journal.fresh_scratch()
        if (why := _rebuild(kernel)) is None:
            return f"Built for {kernel}. Its first boot is a trial; run `rdna1fix verify` in it."
        permits.decline(kernel, why)
        return f"{kernel} will boot its stock amdgpu. {why.reason} See `rdna1fix status`."
