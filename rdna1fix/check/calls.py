"""Read the calls that a watched program made from the files that its processes write.

inside/journal.py writes those files and describes them.
"""

import json
import struct
import time
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Literal

from rdna1fix import debug
from rdna1fix.credentials import without_secrets
from rdna1fix.frozen import frozen

CallStatus = Literal["pass", "wrong", "error", "crash", "hang", "unchecked"]
#: The statuses that mean a fault, and the words for each in a message.
BAD = {"wrong": "is wrong", "error": "raised an error", "crash": "crashed", "hang": "hung"}
#: A call is large if one of its arguments or results has this many elements.
LARGE = 100_000

#: The layout of a process's `.now` file. It must match inside/journal.py.
_SLOT = struct.Struct("<i?3xd")
_SLOTS = 1024
_COUNTS = struct.Struct("<qqf?3x")

Key = tuple[str, int]
"""The name of a process's files, and that process's own number for the call."""


@frozen
class Call:
    """One distinct call of an operator. The program made it `times` times.

    `overflow` is "result" if its right result is too large for fp16, and "inside" if a step on the
    way is. `choices` are its detours, the cheapest first. If it `is_ours`, `check` itself made it.
    """

    name: str
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    where: str
    status: CallStatus = "unchecked"
    detail: str = "the program ended first"
    tolerance_used: float = 0.0
    times: int = 0
    compared: int = 0
    large: bool = False
    overflow: str = ""
    choices: tuple[str, ...] = field(default=(), metadata={"stored": False})
    recipe: str = field(default="", metadata={"stored": False})
    is_ours: bool = field(default=False, metadata={"stored": False})

    @property
    def is_bad(self) -> bool:
        """Return whether the call was wrong, raised an error, crashed or hung."""
        return self.status in BAD


@frozen
class UnderWay:
    """A call that a thread has not finished.

    If `on_card` is false, the CPU is comparing it.
    """

    key: Key
    on_card: bool
    since: float

    @property
    def pid(self) -> int:
        """Return the id of the process that makes the call."""
        return pid_of(self.key[0])


def pid_of(process: str) -> int:
    """Return the process id that the name of a process's files starts with."""
    return int(process.partition("-")[0])


class CallLog:
    """Collects the calls of all watched processes from their files.

    A process may die while it writes, so any file may be incomplete.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_read: dict[str, int] = {}
        self.calls: dict[Key, Call] = {}
        self.first_calls: set[Key] = set()
        """The calls that the card was given for the first time, and has not finished."""
        self.exited: set[str] = set()
        self.have_own_faulthandler: set[str] = set()
        self.gpus: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.bugs: dict[str, str] = {}
        """The tracebacks of errors in our own code, by their summaries."""
        self.changed = time.monotonic()

    @property
    def processes(self) -> list[str]:
        """Return the names of the processes whose files have been read."""
        return list(self._bytes_read)

    def read(self) -> list[Call]:
        """Read the new events, and return the calls that they show to be bad."""
        found = []
        for path in self._folder.glob("*.jsonl"):
            start = self._bytes_read.setdefault(path.stem, 0)
            with path.open("rb") as file:
                file.seek(start)
                lines, newline, _ = file.read().rpartition(b"\n")
            self._bytes_read[path.stem] += len(lines + newline)
            for line in lines.splitlines():
                with debug.ignoring(ValueError, KeyError):
                    found += self._take(path.stem, json.loads(line))
        return found

    def _take(self, process: str, event: dict[str, Any]) -> list[Call]:
        """Apply one event, and return the call if the event shows it to be bad."""
        key = (process, event.get("number", 0))
        match event["event"]:
            case "call" if key not in self.calls:  # two threads may both tell of it
                self._add(key, event)
            case "recipe":
                self.calls[key] = replace(self.calls[key], recipe=event["recipe"])
            case "begin":
                self.first_calls.add(key)
            case "back":
                self.first_calls.discard(key)
            case "verdict":
                if event["overflow"] and self.calls[key].overflow != "inside":
                    self.calls[key] = replace(self.calls[key], overflow=event["overflow"])
                if event["is_excused"]:  # it must be said even if other repeats were right
                    name, reason = self.calls[key].name, event["detail"]
                    note = f"{name} differed from the CPU in a call, perhaps because {reason}."
                    self.notes[note] = None
                return self.judge(key, event["status"], event["detail"])
            case "exit":
                self.exited.add(process)
            case "own-faulthandler":
                self.have_own_faulthandler.add(process)
            case "bug":
                self.bugs[without_secrets(event["summary"])] = without_secrets(event["traceback"])
            case "note":
                self.notes[event["text"]] = None
        return []

    def _add(self, key: Key, event: dict[str, Any]) -> None:
        self.calls[key] = Call(
            event["name"],
            event["dtype"],
            tuple(map(tuple, event["shapes"])),
            event.get("where", ""),
            choices=tuple(event["choices"]),
            recipe=event["recipe"],
            is_ours=event.get("is_ours", False),
        )
        self.changed = time.monotonic()
        if event.get("gpu"):
            self.gpus[event["gpu"]] = None

    def judge(self, key: Key, status: CallStatus, detail: str) -> list[Call]:
        """Set a call's status, and return the call in a list if it has just become bad.

        The first fault of a call is kept. A pass is not replaced by a later "unchecked".
        """
        old = self.calls[key]
        if old.is_bad or (old.status == "pass" and status == "unchecked"):
            return []
        if old.is_ours:
            detail += ", when check itself used this operator to look at a tensor"
        new = replace(old, status=status, detail=without_secrets(detail))
        self.calls[key] = new
        return [new] if new.is_bad else []

    def _now(self, process: str, size: int = -1) -> bytes:
        """Read a process's `.now` file. The result is empty if there is no such file."""
        with (
            debug.ignoring(FileNotFoundError),
            (self._folder / f"{process}.now").open("rb") as file,
        ):
            return file.read(size)
        return b""

    def under_way(self, process: str) -> Iterator[UnderWay]:
        """Yield the call that each thread of a process is in."""
        data = self._now(process, _SLOTS * _SLOT.size)
        if len(data) == _SLOTS * _SLOT.size:
            for number, is_comparing, since in _SLOT.iter_unpack(data):
                if number and (process, number) in self.calls:
                    yield UnderWay((process, number), not is_comparing, since)

    def counted(self) -> Iterator[tuple[str, Call]]:
        """Yield each call with its counts, after the name of the process that made it."""
        process, data = "", b""
        for key in sorted(self.calls, key=lambda key: key[0]):
            if key[0] != process:
                process, data = key[0], self._now(key[0])
            call = self.calls[key]
            place = _SLOTS * _SLOT.size + key[1] * _COUNTS.size
            if place + _COUNTS.size <= len(data):
                times, compared, used, large = _COUNTS.unpack_from(data, place)
                counts = dict(times=times, compared=compared, large=large)
                call = replace(call, tolerance_used=float(f"{used:.4g}"), **counts)
            yield process, call

    def got_signal(self, process: str, kind: Literal["fault", "term"]) -> bool:
        """Return whether Python saw this process get a fatal signal, or SIGTERM."""
        path = self._folder / f"{process}.{kind}"
        return path.exists() and path.stat().st_size > 0
