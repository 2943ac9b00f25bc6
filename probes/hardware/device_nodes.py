"""Find out whether the calling user may open the GPU's device nodes, without opening them."""

import os
import pwd
import stat

from rdna1fix import debug
from rdna1fix.probes.facts import Access, DeviceNode
from rdna1fix.probes.tree import Tree

KFD = "/dev/kfd"


def render_node(minor: int) -> str:
    """Return the path of the render node that has this minor number."""
    return f"/dev/dri/renderD{minor}"


def _mode_allows(status: os.stat_result) -> bool:
    if os.getuid() == 0:
        return True
    if status.st_uid == os.getuid():
        needed = stat.S_IRUSR | stat.S_IWUSR
    elif status.st_gid in (os.getgid(), *os.getgroups()):
        needed = stat.S_IRGRP | stat.S_IWGRP
    else:
        needed = stat.S_IROTH | stat.S_IWOTH
    return (status.st_mode & needed) == needed


def _access(place: os.PathLike[str], status: os.stat_result) -> Access:
    if os.access(place, os.R_OK | os.W_OK):  # this honours ACLs and device cgroups
        return "ok"
    if not _mode_allows(status):
        return "denied"
    if stat.S_ISCHR(status.st_mode):
        return "blocked"
    # A plain file stands for the node in a copied tree, which may be on a read-only disk.
    if os.statvfs(place).f_flag & os.ST_RDONLY:
        return "ok"
    return "denied"


def _group(tree: Tree, gid: int) -> tuple[str | None, bool]:
    """Return the group's name, and whether it lists the calling user."""
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        debug.swallowed()
        user = None
    for line in (tree.text("/etc/group") or "").splitlines():
        fields = line.split(":")
        if len(fields) == 4 and fields[2] == str(gid):
            return fields[0], user in fields[3].split(",")
    return None, False


def _node(tree: Tree, path: str) -> DeviceNode:
    place = tree.locate(path)
    try:
        status = place.stat()
    except PermissionError:
        debug.swallowed()
        return DeviceNode(path, "denied")
    except OSError:
        debug.swallowed()
        return DeviceNode(path, "absent")
    access = _access(place, status)
    mode = stat.S_IMODE(status.st_mode)
    if access != "denied":
        return DeviceNode(path, access, mode)
    group, joined = _group(tree, status.st_gid)
    return DeviceNode(path, access, mode, group, joined)


def device_groups(tree: Tree) -> tuple[int, ...]:
    """Return the ids of the groups, other than root's, that own the GPUs' nodes."""
    nodes = [KFD, *(f"/dev/dri/{name}" for name in tree.names("/dev/dri") if name[-1].isdigit())]
    groups = {tree.locate(node).stat().st_gid for node in nodes if tree.exists(node)}
    return tuple(sorted(groups - {0}))


def probe_devices(tree: Tree, render_minors: set[int]) -> tuple[DeviceNode, ...]:
    """Check /dev/kfd and these render nodes. Return nothing if the tree has no /dev at all."""
    if not tree.exists("/dev"):
        tree.note("/dev", "absent")
        return ()
    return tuple(_node(tree, path) for path in (KFD, *map(render_node, sorted(render_minors))))
