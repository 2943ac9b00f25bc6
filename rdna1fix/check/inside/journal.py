"""Tell rdna1fix what this process does, through files that outlast a crash and a freeze.

PID.jsonl gets an event on each line. PID.now has a slot for each thread, with the number of the
call that the card is working on and when that began.
"""

from __future__ import annotations

import faulthandler
import json
import os
import struct
import sys
import sysconfig
import threading
import time
from typing import Any

import torch

from .operators import Tensor, each

SLOT = struct.Struct("<qd")
_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHONS = (sysconfig.get_path("stdlib") + os.sep, os.path.join(sys.prefix, "bin", ""), "<frozen")


class Recorder:
    def __init__(self, folder: str) -> None:
        self._folder, self._pid = folder, 0
        self._slots: dict[int, int] = {}
        self._faults: int | None = None

    def _open(self) -> None:
        """Also in the child of a fork, whose files are its own."""
        self._pid, self._slots = os.getpid(), {}
        start, flags = os.path.join(self._folder, str(self._pid)), os.O_WRONLY | os.O_CREAT
        self._events = os.open(start + ".jsonl", flags | os.O_APPEND, 0o600)
        self._now = os.open(start + ".now", flags, 0o600)
        if not faulthandler.is_enabled() or self._faults:
            self._faults = os.open(start + ".fault", flags, 0o600)
            faulthandler.enable(self._faults)
        folder = os.open(self._folder, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    def tell(self, **event: Any) -> None:
        if self._pid != os.getpid():
            self._open()
        os.write(self._events, json.dumps(event).encode() + b"\n")
        os.fdatasync(self._events)

    def working_on(self, number: int) -> None:
        """0 is nothing."""
        slot = self._slots.setdefault(threading.get_ident(), len(self._slots))
        os.pwrite(self._now, SLOT.pack(number, time.monotonic()), slot * SLOT.size)


def _frames(frame: Any) -> list[Any]:
    found = []
    while frame:
        found.append(frame)
        frame = frame.f_back
    return found


def where(start: str) -> str:
    """The owner's own line, or else a library's. A GPU's backward pass has a thread of its own."""
    stacks = [_frames(sys._getframe())]
    if not any(not one.f_code.co_filename.startswith((_TORCH, _OURS)) for one in stacks[0]):
        others = map(_frames, sys._current_frames().values())
        stacks = [s for s in others if any(f.f_code.co_name in ("backward", "grad") for f in s[:3])]
    places = [(one.f_code.co_filename, one.f_lineno) for stack in stacks for one in stack]
    places = [place for place in places if not place[0].startswith((_TORCH, _OURS, *_PYTHONS))]
    for file, line in sorted(places, key=lambda place: "-packages/" in place[0]):
        file = file.rpartition("-packages/")[2]
        here = start + os.sep
        return f"{os.path.normpath(file[len(here) :] if file.startswith(here) else file)}:{line}"
    return ""


def _about(tensor: Tensor) -> dict[str, Any]:
    """Enough to make up data that the operator takes, and none of its values."""
    about: dict[str, Any] = dict(
        shape=list(tensor.shape), stride=list(tensor.stride()), dtype=str(tensor.dtype)[6:]
    )
    if tensor.device.type == "cpu" and tensor.numel() and not tensor.is_complex():
        if tensor.is_floating_point():
            about["positive"] = bool(tensor.double().min() >= 0)
        else:
            about["below"] = 1 << (max(int(tensor.max()), 0) + 1).bit_length() - 1
    return about


def describe(value: Any) -> Any:
    """Arguments as JSON. What is not JSON becomes a dict with one key, `tensor` or `torch`."""

    def change(one: Any) -> Any:
        if isinstance(one, torch.Tensor):
            return {"tensor": _about(one)}
        if isinstance(one, torch.device):
            return {"torch": "device"}
        if one is None or isinstance(one, (bool, int, float, str)):
            return one
        return {"torch": str(one)[6:]} if str(one).startswith("torch.") else None

    return each(value, change)
