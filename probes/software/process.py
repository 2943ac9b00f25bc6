"""Find out which libraries a running process has loaded, and which Python it is."""

import os
import re
from collections.abc import Mapping
from os.path import basename, join
from pathlib import Path

from rdna1fix import debug
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.tree import Tree


@frozen
class RunningProgram:
    """A running process.

    `tree` is the file system as it sees it, which differs in a container. `mapped` has the paths of
    its loaded libraries.
    """

    tree: Tree
    python: str | None
    executable: str | None
    mapped: tuple[str, ...]


def read_process(tree: Tree, pid: int, env: Mapping[str, str]) -> RunningProgram:
    """Read /proc/PID. `env` is the process's own environment."""
    view = _view(tree, pid)
    executable = _link(tree, pid, "exe")
    python = _python(tree, view, pid, env, executable)
    return RunningProgram(view, python, executable, _mapped(tree, pid))


def _link(tree: Tree, pid: int, name: str) -> str | None:
    try:
        return os.readlink(tree.locate(f"/proc/{pid}") / name).removesuffix(" (deleted)")
    except OSError:
        debug.swallowed()
        return None


def _view(tree: Tree, pid: int) -> Tree:
    """Return the file system as the process sees it."""
    root, mounts = Path(f"/proc/{pid}/root"), Path(f"/proc/{pid}/ns/mnt")
    try:
        if not tree.live or (root.samefile("/") and mounts.samefile("/proc/self/ns/mnt")):
            return tree
    except OSError:
        debug.swallowed()
        return tree
    view = Tree()
    view.root, view.live, view.gaps = root, False, tree.gaps  # the link's text is only "/"
    return view


def _python(
    tree: Tree, view: Tree, pid: int, env: Mapping[str, str], executable: str | None
) -> str | None:
    """Return the Python by the path that started it.

    /proc/PID/exe does not show a venv, because a venv's Python is a link.
    """
    called = (tree.text(f"/proc/{pid}/cmdline") or "").partition("\0")[0]
    if not basename(executable or called).startswith("python"):
        return None
    if "/" in called:
        called = join(_link(tree, pid, "cwd") or "/", called)
    called_python = called if basename(called).startswith("python") else None
    for name in (called_python, executable):
        try:
            found = find_python(name, env, view)
        except BadInput:
            debug.swallowed()
            continue
        if found and (not executable or view.resolve(found) == view.resolve(executable)):
            return found
    return executable


def _mapped(tree: Tree, pid: int) -> tuple[str, ...]:
    maps = tree.data(f"/proc/{pid}/maps", limit=256 << 20) or b""
    found = dict.fromkeys(re.findall(rb"(?m)^[^/\n]* (/[^\0\n]*)$", maps))
    return tuple(os.fsdecode(name).removesuffix(" (deleted)") for name in found if b".so" in name)
