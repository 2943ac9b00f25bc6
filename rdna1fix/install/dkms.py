"""Build, install and remove our module through DKMS, and check the file that results."""

import filecmp
import os
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import Failed
from rdna1fix.identity import (
    DKMS_PACKAGE,
    MODULE_FILE,
    MODULE_VERSION_MARK,
    PATCH_PARAMETERS,
    VERSION,
)
from rdna1fix.install import journal, paths, tools
from rdna1fix.probes.system.install_records import DESTINATIONS, DKMS_TREE, MODULES, our_files
from rdna1fix.probes.system.secure_boot import is_enforced
from rdna1fix.probes.tree import Tree

NAME = f"{DKMS_PACKAGE}/{VERSION}"
OUR_TREE = Path(DKMS_TREE, DKMS_PACKAGE)

_BUILDS = OUR_TREE / VERSION
_LOG_LINES = 8
_DEPMOD_INPUTS = ("modules.order", "modules.builtin", "modules.builtin.modinfo")


def is_our_package(folder: Path) -> bool:
    """Return whether we wrote this folder of /usr/src. A clone of the project is not ours."""
    return all((folder / name).is_file() for name in ("dkms.conf", "recipe.json", "build.sh"))


def our_packages() -> list[Path]:
    """Return the DKMS packages in /usr/src that any release of rdna1fix wrote."""
    return [path for path in paths.SOURCES.glob(f"{DKMS_PACKAGE}-*") if is_our_package(path)]


def remove_packages() -> None:
    """Remove our DKMS packages. Each is renamed first, so DKMS never sees half of one."""
    for package in our_packages():
        tools.remove(paths.PACKAGE_DRAFT)
        package.rename(paths.PACKAGE_DRAFT)
    tools.remove(paths.PACKAGE_DRAFT)


def depmod(kernel: str) -> None:
    """Update the kernel's module index, safely against a power cut.

    depmod does not sync the files that it writes, and with an empty index no module can load. So
    depmod runs on a folder of links, and we copy its results into place.
    """
    real, stage = Path(MODULES, kernel), paths.WORK / "depmod"
    tools.remove(stage)
    folder = stage / "usr/lib/modules" / kernel
    folder.mkdir(parents=True)
    (stage / "lib").symlink_to("usr/lib")
    for entry in real.iterdir():
        if entry.name in _DEPMOD_INPUTS or not entry.name.startswith(("modules.", ".")):
            (folder / entry.name).symlink_to(entry)
    tools.run("depmod", "--basedir", stage, kernel)
    made = [path for path in folder.iterdir() if not path.is_symlink()]
    # modules.dep is replaced last: True sorts after False.
    for path in sorted(made, key=lambda path: (path.name == "modules.dep", path.name)):
        target = real / path.name
        if target.exists() and not filecmp.cmp(path, target, shallow=False):
            storage.write_synced(target, path.read_bytes())


def _delete_files(kernel: str | None = None) -> None:
    """Delete what `dkms remove` left of our module, for one kernel or for all.

    That is safe, because our module never replaces another file.
    """
    for path in map(Path, our_files(Tree())):
        if kernel is None or path.is_relative_to(Path(MODULES, kernel)):
            tools.remove(path)
    for folder in Path(MODULES).glob("*"):
        if kernel in (None, folder.name):
            for draft in folder.glob(f".modules.*{storage.DRAFT_SUFFIX}"):
                draft.unlink()
            with debug.ignoring(FileNotFoundError, NotADirectoryError):
                indexes = (folder / "modules.dep", folder / "modules.alias.bin")
                if any(MODULE_FILE.encode() in index.read_bytes() for index in indexes):
                    depmod(folder.name)


def remove(kernel: str) -> None:
    """Remove the module and its build for one kernel."""
    if (_BUILDS / kernel).exists():
        tools.run("dkms", "remove", NAME, "-k", kernel, "--no-depmod", accept=None)
    for rest in (_BUILDS / kernel, _BUILDS / "build", *OUR_TREE.glob(f"kernel-{kernel}-*")):
        tools.remove(rest)
    _delete_files(kernel)


def remove_all() -> None:
    """Remove the modules and builds of all kernels, even if DKMS is broken or gone."""
    if tools.find("dkms"):
        for source in OUR_TREE.glob("*/source"):
            name = f"{DKMS_PACKAGE}/{source.parent.name}"
            tools.run("dkms", "remove", name, "--all", "--no-depmod", accept=None)
    tools.remove(OUR_TREE)
    _delete_files()
    tools.flush(MODULES)


def build(kernel: str) -> None:
    """Build the module for one kernel from the start. DKMS signs it if it has a key."""
    remove(kernel)
    if not (_BUILDS / "source").exists():
        tools.remove(_BUILDS)
        tools.run("dkms", "add", NAME)
        tools.flush(OUR_TREE)
    result = tools.run("dkms", "build", NAME, "-k", kernel, accept=None)
    if result.code:
        log = Tree().text(f"{_BUILDS}/build/make.log") or result.stderr or result.stdout
        said = "\n".join(log.strip().splitlines()[-_LOG_LINES:])
        raise Failed(f"DKMS could not build the module for {kernel}.", said)


def _fault(kernel: str, stock: str) -> str | None:
    """Return what is wrong with the installed module, or None.

    DKMS can report `installed` although it copied nothing.
    """
    found = tools.ask("modinfo", "-k", kernel, "-n", MODULE_FILE)
    built = list(_BUILDS.glob(f"{kernel}/*/module/{os.path.basename(found) or '?'}"))
    if not built:
        return "modprobe does not find it"
    if not filecmp.cmp(found, built[0], shallow=False):
        return f"{found} is not the file that was built"
    fields = [line.partition(":") for line in tools.ask("modinfo", found).splitlines()]
    facts = [(name, value.strip()) for name, _, value in fields]
    if dict(facts).get("vermagic", "").partition(" ")[0] != kernel:
        return "it was built for another kernel"
    if MODULE_VERSION_MARK not in dict(facts).get("version", ""):
        return "it lacks our version"
    parameters = {value.partition(":")[0] for name, value in facts if name == "parm"}
    if parameters.isdisjoint(PATCH_PARAMETERS.values()):
        return "it lacks our parameter"
    if is_enforced(Tree()) and "signer" not in dict(facts):
        return "it is not signed, and this kernel loads only signed modules"
    if not stock or tools.ask("modinfo", "-k", kernel, "-n", "amdgpu") != stock:
        return "modprobe no longer finds the stock module"
    return None


def install(kernel: str) -> None:
    """Install what was built, and check it. Our modprobe rule must be on disk already."""
    stock = tools.ask("modinfo", "-k", kernel, "-n", "amdgpu")
    journal.note_new_folders(Path(MODULES, kernel, place, MODULE_FILE) for place in DESTINATIONS)
    tools.run("dkms", "install", NAME, "-k", kernel, "--no-depmod")
    tools.flush(MODULES, OUR_TREE)
    depmod(kernel)
    if fault := _fault(kernel, stock):
        raise Failed(
            f"DKMS reports the module as installed for {kernel}, but {fault}.",
            "Look at /etc/dkms/framework.conf and /etc/depmod.d, or report this as a bug.",
        )
