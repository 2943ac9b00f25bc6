"""Write the scripts and units that run at boot and in package hooks, and the Python they call."""

import os
from functools import partial
from pathlib import Path

from rdna1fix import root_code, storage
from rdna1fix.identity import MODULE_FILE, PATCH_PARAMETERS, SYSTEM_PATH
from rdna1fix.install import journal, paths, tools
from rdna1fix.install.tools import only_root_writes
from rdna1fix.kernel import templates
from rdna1fix.probes.system.install_records import MAX_STRIKES
from rdna1fix.probes.tree import Tree

_CODE = [*root_code.AT_BOOT, *root_code.ON_REQUEST]
_COMMANDS = ("rollback", "status", "kernel-update", "verify")
_PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(20, 9, -1)))
_RECENT = "import sys; print(sys.version_info >= (3, 10))"


def _library() -> Path:
    """Return the folder for root's copy of our Python code.

    Each release has its own folder, so a script never runs a mix of two releases.
    """
    return paths.HOME / f"python-{root_code.digest(_CODE)}"


def render(template: str, **values: object) -> str:
    """Render a template in dkms_templates/boot/, with our paths and names filled in."""
    values |= dict(path=SYSTEM_PATH, home=paths.HOME, guard=paths.GUARD, state=paths.STATE)
    values |= dict(this_boot=paths.THIS_BOOT, module=MODULE_FILE, max_strikes=MAX_STRIKES)
    values |= dict(parameters="|".join(PATCH_PARAMETERS.values()))
    return templates.render(f"dkms_templates/boot/{template}.j2", {}, **values)


def system_python() -> str | None:
    """Return a Python in /usr/bin that is new enough and that only root can change, or None."""
    for path in (f"/usr/bin/{name}" for name in _PYTHONS):
        if only_root_writes(Path(path)) and tools.ask(path, "-IS", "-c", _RECENT) == "True":
            return path
    return None


def _write(files: dict[Path, str], mode: int) -> None:
    journal.note_new_folders(files)
    for path, content in files.items():
        storage.write_synced(path, content, mode)


def _scripts(python: str) -> dict[Path, str]:
    command = partial(render, "command.py", python=python, library=_library())
    shell = {paths.HOME / name: render(f"{name}.sh") for name in ("boot-guard", "kernel-hook")}
    return shell | {paths.HOME / name: command(command=name) for name in _COMMANDS}


def is_current(python: str) -> bool:
    """Return whether the installed scripts and their Python code are those of this release."""
    scripts = _scripts(python).items()
    return _library().is_dir() and all(Tree().text(str(path)) == text for path, text in scripts)


def write_scripts(python: str) -> None:
    """Write the boot guard, and the commands that still work after rdna1fix is uninstalled.

    The code of an earlier release is removed last.
    """
    library = _library()
    root_code.copy(_CODE, library)
    tools.run(python, "-IS", "-m", "compileall", "-q", library)
    tools.flush(library)
    _write(_scripts(python), 0o755)
    tools.run(paths.VERIFY_SCRIPT, "--help")
    for earlier in {*paths.HOME.glob("python*")} - {library}:
        tools.remove(earlier)


def write_rule() -> None:
    """Write the modprobe rule that leaves the choice of module to the boot guard."""
    _write({paths.RULE: render("modprobe.conf")}, 0o644)


def write_units() -> None:
    """Write the systemd units and enable them."""
    # systemd may start a newly enabled unit at any time. This mark tells the boot guard that the
    # current boot already has its driver.
    storage.write_synced(paths.THIS_BOOT / "decided", "")
    _write({unit: render(unit.name.removeprefix("rdna1fix-")) for unit in paths.UNITS}, 0o644)
    journal.note_new_folders(paths.WANTS)
    for link, unit in paths.WANTS.items():
        storage.make_dirs(link.parent)
        if not os.path.lexists(link):
            link.symlink_to(unit)
        storage.sync_dir(link.parent)


def write_hooks(kind: str) -> None:
    """Write the hooks that build the module for new kernels. `kind` is a key of `HOOKS_OF`."""
    for hook in paths.HOOKS_OF[kind]:
        if kind == "pacman":
            _write({hook: render("pacman.hook")}, 0o644)
        else:
            _write({hook: render("kernel-hook.sh")}, 0o755)
