"""Notice a launcher that starts PyTorch without our hook, by setting PYTHONPATH or using `-I`."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from os.path import basename

from rdna1fix.probes.python.executables import is_python
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.system.process_stat import read_stat
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.setups import hooks_in

CUT_OFF = (
    "Your launcher keeps the fix from loading. "
    "It sets PYTHONPATH, or starts Python with -I, -E or -S."
)
#: Most launchers start PyTorch soon, so we look often for the first minute and then seldom.
_EARLY_SECONDS = 60.0
_EARLY_TICK = 0.1
_LATER_TICK = 2.0


def _ignores_pythonpath(arguments: Sequence[str]) -> bool:
    for word in arguments:
        if re.fullmatch(r"-[bBdiOqPsuvx]*[IES]\w*", word):
            return True
        if not word.startswith("-") or word in ("-c", "-m"):
            break
    return False


def needs_pythonpath(python: str, argv: Sequence[str], env: Mapping[str, str]) -> bool:
    """Return whether a command could lose the hook. It cannot if `python` has a link."""
    is_direct = is_python(argv[0]) and not _ignores_pythonpath(argv[1:])
    return bool(hooks_in(env)) and not is_direct and not read_interpreter(Tree(), python, env).link


def _family_of(first: int) -> list[int]:
    """Return a process and all of its descendants."""
    tree = Tree()
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdecimal, tree.names("/proc"))):
        if stat := read_stat(tree, pid):
            children.setdefault(stat.parent, []).append(pid)
    family = [first]
    for pid in family:
        family += children.get(pid, [])
    return family


def _has_torch_without_hook(pid: int) -> bool:
    def words(name: str) -> list[str]:
        return os.fsdecode(Tree().data(f"/proc/{pid}/{name}") or b"").split("\0")

    program, *arguments = words("cmdline")
    if not is_python(basename(program)):
        return False
    env = {}
    for entry in words("environ"):
        name, _, value = entry.partition("=")
        env[name] = value
    has_hook = hooks_in(env) and not _ignores_pythonpath(arguments)
    return not has_hook and b"/libtorch" in (Tree().data(f"/proc/{pid}/maps") or b"")


def is_cut_off(first: int) -> bool:
    """Return whether this process, or one that it started, has loaded PyTorch without the hook."""
    return any(map(_has_torch_without_hook, _family_of(first)))


def watch_in_background(warn: Callable[[], None]) -> None:
    """Start a background process that calls `warn` if PyTorch is loaded without the hook.

    `run` replaces itself with the program, so it cannot watch. The second fork keeps the watching
    process from being the program's child.
    """
    tree, program = Tree(), os.getpid()
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if os.fork() == 0:
            os.closerange(0, 2)
            began = time.monotonic()
            while (stat := read_stat(tree, program)) and stat.is_alive:
                if is_cut_off(program):
                    warn()
                    break
                is_early = time.monotonic() < began + _EARLY_SECONDS
                time.sleep(_EARLY_TICK if is_early else _LATER_TICK)
    finally:
        os._exit(0)
