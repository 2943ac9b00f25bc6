"""What runs inside the owner's program, on Python 3.8's standard library and PyTorch 2.1 alone.

The start-up hook imports a copy of this package, as `rdna1fix_inside`. Only this file is read
before the program has imported PyTorch.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

#: It gets, once PyTorch is there, what each thread has to call.
on_each_thread: list[Callable[[], None]] = []


def _at_first_chance(frame: Any, event: str, argument: Any) -> None:
    if on_each_thread:
        sys.setprofile(None)
        on_each_thread[0]()


def follow_threads() -> None:
    """A dispatch mode holds for one thread, and any of them may be the one to import PyTorch."""
    threading.setprofile(_at_first_chance)
    start = threading.Thread.start

    def start_and_wait_too(thread: threading.Thread) -> None:
        if not on_each_thread:
            sys.setprofile(_at_first_chance)
        start(thread)

    setattr(threading.Thread, "start", start_and_wait_too)  # noqa: B010
