"""Identify the kernel, the distribution, and the container or WSL that they run in."""

import re

from rdna1fix.distros import IMMUTABLE
from rdna1fix.probes.facts import System
from rdna1fix.probes.tree import Tree

_CONTAINER_MARKS = {
    "/run/.containerenv": "podman",
    "/.dockerenv": "docker",
    "/.flatpak-info": "flatpak",
    "/.singularity.d": "apptainer",
}
_IMMUTABLE_MARKS = ("/run/ostree-booted", "/etc/NIXOS", "/usr/sbin/transactional-update")


def _os_release(tree: Tree) -> dict[str, str]:
    content = tree.text("/etc/os-release") or tree.text("/usr/lib/os-release") or ""
    pairs = re.findall(r"^\s*(\w+)=(.*)$", content, re.MULTILINE)
    return {key: value.strip().strip("\"'") for key, value in pairs}


def _container(tree: Tree) -> str | None:
    for path, name in _CONTAINER_MARKS.items():
        if tree.exists(path):
            return name
    named = tree.word("/run/systemd/container")
    if named == "wsl":
        return None
    if named:
        return named
    match = re.search(r"/(docker|kubepods|lxc)[/.-]", tree.text("/proc/1/cgroup") or "")
    return match[1] if match else None


def probe_system(tree: Tree) -> System:
    """Read which kernel, distribution and container this is."""
    release = _os_release(tree)
    kernel = tree.word("/proc/sys/kernel/osrelease", required=True)
    distro = release.get("ID")
    return System(
        kernel=kernel,
        distro=distro,
        distro_like=tuple(release.get("ID_LIKE", "").split()),
        distro_version=release.get("VERSION_ID"),
        distro_name=release.get("PRETTY_NAME") or release.get("NAME"),
        container=_container(tree),
        wsl="microsoft" in (kernel or "").lower() or tree.exists("/dev/dxg"),
        immutable=distro in IMMUTABLE or any(map(tree.exists, _IMMUTABLE_MARKS)),
    )
