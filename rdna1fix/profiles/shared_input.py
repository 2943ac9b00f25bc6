"""Give our standard input to a program that is started several times."""

import os
import tempfile
import threading
from typing import IO

from rdna1fix import debug

_CHUNK = 1 << 16


class SharedInput:
    """Keeps what was read from standard input, so that each run gets all of it."""

    def __init__(self) -> None:
        self._kept = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._reading = threading.Lock()

    def _at(self, place: int) -> bytes:
        """Return the next bytes from this position. They are empty at the end of the input."""
        if data := os.pread(self._kept.fileno(), _CHUNK, place):
            return data
        with self._reading:  # the thread of an earlier run may still be waiting for input
            if place == self._kept.tell():
                self._kept.write(os.read(0, _CHUNK))
        return os.pread(self._kept.fileno(), _CHUNK, place)

    def _copy_to(self, pipe: IO[bytes]) -> None:
        place = 0
        with debug.ignoring(OSError), pipe:  # the program may end without reading it all
            while data := self._at(place):
                place += os.write(pipe.fileno(), data)

    def feed(self, pipe: IO[bytes]) -> None:
        """Write the input to a program's pipe, in the background."""
        threading.Thread(target=self._copy_to, args=[pipe], daemon=True).start()
