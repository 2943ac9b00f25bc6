"""The calls that a watched program made, read from the files that its processes keep."""

import contextlib
import json
import struct
import time
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Literal

from rdna1fix.credentials import without_secrets
from rdna1fix.frozen import frozen

Status = Literal["pass", "wrong", "error", "crash", "hang", "unchecked"]
BAD = {"wrong": "is wrong", "error": "raised an error", "crash": "crashed", "hang": "hung"}

_SLOT = struct.Struct("<qd")
Key = tuple[int, int]
"""A process's id, and its own number for the call."""


@frozen
class Call:
    """One distinct call of an operator. `choices` are its detours, the cheapest first."""

    name: str
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    where: str
    status: Status = "unchecked"
    detail: str = "the program ended first"
    tolerance_used: float = 0.0
    choices: tuple[str, ...] = field(default=(), metadata={"stored": False})
    recipe: str = field(default="", metadata={"stored": False})

    @property
    def is_bad(self) -> bool:
        return self.status in BAD


class CallLog:
    """`read` takes what is new. Nothing in the files is trusted to be whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, int] = {}
        self.calls: dict[Key, Call] = {}
        self.on_card: dict[int, Key] = {}
        """For each process, a first call that has not come back."""
        self.exited: set[int] = set()
        self.gpus: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.changed = time.monotonic()

    def read(self) -> list[Call]:
        """Those that have just been found bad."""
        found = []
        for path in self._folder.glob("*.jsonl"):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                lines = file.read().rpartition(b"\n")
            self._read[path] = self._read.get(path, 0) + len(lines[0] + lines[1])
            for line in lines[0].splitlines():
                with contextlib.suppress(ValueError, KeyError):
                    found += self._take(int(path.stem), line)
        return found

    def _take(self, pid: int, line: bytes) -> list[Call]:
        event = json.loads(line)
        key = (pid, event.get("number", 0))
        if event["event"] == "call":
            self.on_card[pid] = key
            if key not in self.calls:
                shapes, self.changed = tuple(map(tuple, event["shapes"])), time.monotonic()
                call = Call(event["name"], event["dtype"], shapes, event["where"])
                self.calls[key] = replace(
                    call, choices=tuple(event["choices"]), recipe=event["recipe"]
                )
        elif event["event"] in ("back", "verdict"):
            self.on_card.pop(pid, None)
            if "status" in event:
                return self.judge(key, event["status"], event["detail"], event["used"])
        elif event["event"] == "exit":
            self.exited.add(pid)
        elif event["event"] == "gpu":
            self.gpus[event["name"]] = None
        else:
            self.notes[event["text"]] = None
        return []

    def judge(self, key: Key, status: Status, detail: str, used: float = 0.0) -> list[Call]:
        """The first fault of a call stands, and so does a pass against a later doubt."""
        old = self.calls[key]
        if old.is_bad or (old.status, status) == ("pass", "unchecked"):
            return []
        new = replace(old, status=status, detail=without_secrets(detail), tolerance_used=used)
        self.calls[key] = new
        return [new] if new.is_bad else []

    def at_work(self) -> Iterator[tuple[Key, float]]:
        """The calls that the card was last given and has not finished, and when each began."""
        for path in self._folder.glob("*.now"):
            data = path.read_bytes()
            for number, began in _SLOT.iter_unpack(data[: len(data) - len(data) % _SLOT.size]):
                if (int(path.stem), number) in self.calls:
                    yield (int(path.stem), number), began

    def faulted(self, pid: int) -> bool:
        """Whether Python saw this process get a fatal signal."""
        path = self._folder / f"{pid}.fault"
        return path.exists() and path.stat().st_size > 0
