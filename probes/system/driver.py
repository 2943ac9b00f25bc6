"""Find out which amdgpu driver there is, whether it runs, and what keeps it from loading."""

import os
import re
from collections.abc import Iterator

from rdna1fix.identity import DKMS_PACKAGE, MODULE_VERSION_MARK
from rdna1fix.probes.facts import Driver, Flavour, Line
from rdna1fix.probes.system.install_records import MODULE, running_patches
from rdna1fix.probes.tree import Tree

CMDLINE = "/proc/cmdline"

# In kmod's order: a file hides those of its name in the later folders.
_MODPROBE_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_BLOCKING_RULE = re.compile(
    r"blacklist amdgpu( .*)?|alias amdgpu (off|null)|options amdgpu (.* )?modeset=0( .*)?"
    r"|install amdgpu (\S*/)?(true|false|:|exit)( .*)?"
)
_BLOCKING_ARGUMENT = re.compile(
    r"nomodeset|amdgpu\.modeset=0"
    r"|(modprobe\.|module[_-]|rd\.driver\.)blacklist=(.*,)?amdgpu(,.*)?"
)


def modprobe_rules(tree: Tree) -> Iterator[Line]:
    """Yield every rule that modprobe obeys, with continued lines joined and single blanks."""
    files: dict[str, str] = {}
    for base in _MODPROBE_FOLDERS:
        for name in tree.names(f"{base}/modprobe.d"):
            if name.endswith(".conf") and not name.startswith("."):
                files.setdefault(name, f"{base}/modprobe.d/{name}")
    for name in sorted(files):
        rule, first = "", 0
        for number, line in enumerate((tree.text(files[name]) or "").split("\n"), 1):
            rule += line.removesuffix("\\")
            first = first or number
            if line.endswith("\\"):
                continue
            words = rule.split()
            if words and not words[0].startswith("#"):
                yield Line(files[name], first, " ".join(words))
            rule, first = "", 0


def _blocks(tree: Tree) -> Iterator[Line]:
    for rule in modprobe_rules(tree):
        if _BLOCKING_RULE.fullmatch(rule.text) and DKMS_PACKAGE not in os.path.basename(rule.path):
            yield rule
    for word in (tree.text(CMDLINE) or "").replace('"', "").split():
        if word == "--":  # the rest is for init
            break
        if _BLOCKING_ARGUMENT.fullmatch(word):
            yield Line(CMDLINE, 0, word)


def _loaded(tree: Tree, has_gpu_nodes: bool) -> bool:
    if tree.word(f"{MODULE}/initstate") == "live" or tree.exists(f"{MODULE}/parameters"):
        return True
    modules = tree.text("/proc/modules")
    if re.search(r"^amdgpu ", modules or "", re.MULTILINE):
        return True
    # A driver that is built in, or hidden by a sandbox, still shows in what it publishes.
    return has_gpu_nodes and (modules is None or tree.exists("/dev/kfd"))


def _amd_tree(tree: Tree, running: str | None) -> str | None:
    """Return AMD's source tree. Of several, take the running driver's, or else the newest."""
    names = [
        name
        for name in tree.names("/usr/src")
        if re.match(r"amdgpu-[0-9]", name) and tree.exists(f"/usr/src/{name}/dkms.conf")
    ]

    def rank(name: str) -> tuple[bool, list[int]]:
        return name.startswith(f"amdgpu-{running}-"), list(map(int, re.findall("[0-9]+", name)))

    if not names:
        return None
    return f"/usr/src/{max(names, key=rank)}"


def probe_driver(tree: Tree, has_gpu_nodes: bool) -> Driver:
    """Read the driver's state. Of the three flavours, only the in-tree one has no version."""
    loaded = _loaded(tree, has_gpu_nodes)
    version = tree.word(f"{MODULE}/version")
    amd_tree = _amd_tree(tree, version)
    flavour: Flavour = "in-tree"
    if MODULE_VERSION_MARK in (version or ""):
        flavour = "rdna1fix"
    elif version or (amd_tree is not None and not loaded):
        flavour = "amdgpu-dkms"
    patches = tuple(name for name, on in running_patches(tree).items() if on)
    checks = None
    if amd_tree and (queue_code := tree.text(f"{amd_tree}/amd/amdkfd/kfd_queue.c")):
        checks = "cwsr_size" in queue_code
    return Driver(loaded, version, amd_tree, flavour, tuple(_blocks(tree)), patches, checks)
