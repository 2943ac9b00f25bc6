"""Import each module that is named, in a process of its own. A new venv's Python runs this.

It prints each name, and for one that fails, a second line with a tab and the cause.
"""

import contextlib
import importlib
import os
import signal
import sys

SECONDS = 120


def attempt(name: str) -> None:
    """Import the module in a child process, and print the cause if that fails."""
    print(f"\n{name}", flush=True)
    if (child := os.fork()) == 0:
        signal.alarm(SECONDS)
        try:
            importlib.import_module(name)
        except BaseException as error:
            cause = str(error).strip().partition("\n")[0][:200]
            print(f"\n{name}\t{type(error).__name__}: {cause}", flush=True)
        os._exit(0)
    if os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
        print(f"\n{name}\t{signal.strsignal(os.WTERMSIG(status))}", flush=True)


if __name__ == "__main__":
    del sys.path[0]  # rdna1fix's own folder
    names = sys.argv[1:]
    del sys.argv[1:]  # a module may parse the arguments as it is imported
    # Most modules import PyTorch, so import it once for all. The smoke test reports its failure.
    if len(names) > 2:
        with contextlib.suppress(Exception):
            importlib.import_module("torch")
    for module in names:
        attempt(module)
