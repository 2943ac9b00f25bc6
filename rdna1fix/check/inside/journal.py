"""Tell the supervisor what this process does, through files that outlast a crash and a freeze.

A process's files share one name: its id, and a number that changes when it runs `exec`.

    NAME.jsonl    an event on each line
    NAME.now      a slot for each thread, and then the counts of each distinct call
    NAME.fault    Python's report of a fatal signal
    NAME.term     Python's report of SIGTERM

rdna1fix/check/calls.py reads them, and has the same layout.
"""

from __future__ import annotations

import faulthandler
import json
import mmap
import os
import signal
import struct
import threading
import time
from typing import Any

#: What a thread does: the number of its call, whether the CPU is comparing it, and since when.
SLOT = struct.Struct("<i?3xd")
SLOTS = 1024
#: Of a distinct call: its repeats, how many were compared, the allowance used, and if it is large.
COUNTS = struct.Struct("<qqf?3x")
MOST_COUNTS = 60_000


class CallJournal:
    """Writes the files of one process."""

    def __init__(self, folder: str) -> None:
        self._start = os.path.join(folder, f"{os.getpid()}-{time.monotonic_ns()}")
        self._slots: dict[int, int] = {}
        size = SLOTS * SLOT.size + MOST_COUNTS * COUNTS.size
        with open(self._create(".now"), "r+b") as file:
            os.posix_fallocate(file.fileno(), 0, size)  # or a full disk would kill the program
            self._now = mmap.mmap(file.fileno(), size)
        os.close(self._create(".jsonl"))
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)

    def _create(self, suffix: str) -> int:
        return os.open(self._start + suffix, os.O_RDWR | os.O_CREAT, 0o600)

    def record_signals(self, inherited: int | None) -> int | None:
        """Leave a trace of how this process dies. The program's own handlers go on working.

        Returns the descriptor of the file for fatal signals. A forked child has `inherited` one.
        """
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            faulthandler.register(signal.SIGTERM, self._create(".term"), False, chain=True)
        if inherited is not None:
            own = self._create(".fault")
            os.dup2(own, inherited, inheritable=False)
            os.close(own)
            return inherited
        if faulthandler.is_enabled():
            self.tell(event="own-faulthandler")
            return None
        descriptor = self._create(".fault")
        faulthandler.enable(descriptor)
        return descriptor

    def tell(self, synced: bool = False, **event: Any) -> None:
        """Append an event to the journal.

        A synced event, and all before it, outlast a freeze of the machine.
        """
        with open(self._start + ".jsonl", "ab", buffering=0) as file:
            file.write(json.dumps(event).encode() + b"\n")
            if synced:
                os.fdatasync(file.fileno())

    def working_on(self, number: int, is_comparing: bool = False) -> None:
        """Say which call this thread is in. 0 is none."""
        place = self._slots.setdefault(threading.get_ident(), len(self._slots) % SLOTS * SLOT.size)
        SLOT.pack_into(self._now, place, number, is_comparing, time.monotonic())

    def count(self, number: int, times: int, compared: int, used: float, is_large: bool) -> None:
        """Store the counts of one distinct call."""
        place = SLOTS * SLOT.size + number * COUNTS.size
        COUNTS.pack_into(self._now, place, times, compared, used, is_large)
