"""Follow the program's threads. This is imported before the program has imported PyTorch."""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable
from typing import Any

#: Empty until PyTorch is imported. Then it holds the function that each thread has to call.
on_each_thread: list[Callable[[], None]] = []


def _at_first_chance(frame: Any, event: str, argument: Any) -> None:
    if on_each_thread:
        sys.setprofile(None)
        on_each_thread[0]()


def follow_threads() -> None:
    """Have every thread watched, whichever of them imports PyTorch.

    PyTorch keeps a dispatch mode for one thread only, so each thread must enter it by itself.
    """
    start = threading.Thread.start
    start_low_level = _thread.start_new_thread

    def follow_this_thread() -> None:
        if not on_each_thread:
            sys.setprofile(_at_first_chance)

    def start_followed(thread: threading.Thread) -> None:
        follow_this_thread()
        start(thread)

    def start_low_level_followed(function: Callable[..., Any], *rest: Any) -> int:
        def run(*args: Any, **kwargs: Any) -> None:
            sys.setprofile(_at_first_chance)
            function(*args, **kwargs)

        follow_this_thread()
        return start_low_level(run, *rest)

    threading.setprofile(_at_first_chance)
    setattr(threading.Thread, "start", start_followed)  # noqa: B010
    setattr(_thread, "start_new_thread", start_low_level_followed)  # noqa: B010
