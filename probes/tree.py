"""Read files below a root folder, and record those that could not be read."""

import errno
import os
import stat
from pathlib import Path
from typing import Literal

from rdna1fix import debug
from rdna1fix.frozen import frozen

MAX_FILE_BYTES = 4 << 20
_MAX_LINKS = 40
_PAGE = 4096

GapKind = Literal["absent", "not-permitted", "unparsable"]


@frozen
class Gap:
    """Something that a probe could not read, and why."""

    path: str
    kind: GapKind
    detail: str = ""


class Tree:
    """A machine's files. Paths are the machine's own absolute ones, whatever the root.

    A reader returns None or nothing where it cannot read, and notes a `Gap`. Absence is noted only
    for a `required` file. Links are followed as the machine would, so none leads out of the root.
    """

    def __init__(self, root: Path | None = None) -> None:
        self.root = Path("/") if root is None else root.resolve()
        self.live = self.root == Path("/")
        self.gaps: list[Gap] = []
        self._resolved: dict[str, str] = {}

    def note(self, path: str, kind: GapKind, detail: str = "") -> None:
        """Record that something could not be read."""
        self.gaps.append(Gap(path, kind, detail))

    def note_error(self, path: str, error: OSError, required: bool = False) -> None:
        """Record the gap that this error means. A missing file counts only if `required`."""
        if error.errno in (errno.EACCES, errno.EPERM):
            self.note(path, "not-permitted")
        elif error.errno not in (errno.ENOENT, errno.ENOTDIR):
            self.note(path, "unparsable", error.strerror or "")
        elif required:
            self.note(path, "absent")

    def resolve(self, path: str) -> str:
        """Return a path with all its links followed, as the machine itself would see it."""
        if self.live:
            return os.path.realpath(path)
        return self._resolved.get(path) or self._follow("/", path, [_MAX_LINKS])

    def _follow(self, base: str, path: str, budget: list[int]) -> str:
        """Follow the links of a path. `budget[0]` is how many more may be followed in all."""
        here = "/" if path.startswith("/") else base
        for part in path.split("/"):
            if part in ("", "."):
                continue
            step = os.path.dirname(here) if part == ".." else f"{here.rstrip('/')}/{part}"
            if step not in self._resolved:
                if target := _link_target(f"{self.root}{step}"):
                    budget[0] -= 1
                    if budget[0] < 0:
                        return "/.link-loop"
                    self._resolved[step] = self._follow(here, target, budget)
                else:
                    self._resolved[step] = step
            here = self._resolved[step]
        return here

    def locate(self, path: str) -> Path:
        """Return the path by which this process can open one of the machine's files."""
        return Path(self._place(path))

    def _place(self, path: str) -> str:
        if self.live:
            return path
        return f"{self.root}{self.resolve(path)}"

    def exists(self, path: str) -> bool:
        """Return whether the machine has this file or folder."""
        return os.path.exists(self._place(path))

    def data(self, path: str, required: bool = False, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """Return a plain file's bytes. A pipe or a device is never opened."""
        place = self.locate(path)
        try:
            mode = place.stat().st_mode
            if not stat.S_ISREG(mode):
                if not stat.S_ISCHR(mode):  # a link to /dev/null is how a file is masked
                    self.note(path, "unparsable", "not a plain file")
                return None
            with place.open("rb") as file:
                content = file.read(_PAGE)  # /proc/sys refuses a read of megabytes
                if len(content) == _PAGE:
                    content += file.read(limit + 1 - _PAGE)
        except OSError as error:
            self.note_error(path, error, required)
            return None
        if len(content) > limit:
            self.note(path, "unparsable", "too large")
            return None
        return content

    def text(self, path: str, required: bool = False) -> str | None:
        """Return a file's text, with its line ends as they are."""
        content = self.data(path, required)
        if content is None:
            return None
        return content.decode(errors="replace")

    def word(self, path: str, required: bool = False) -> str | None:
        """Return a file's text without the blanks and line breaks around it."""
        content = self.text(path, required)
        return None if content is None else content.strip()

    def number(self, path: str, base: int = 10, required: bool = False) -> int | None:
        """Return the number in a file, as sysfs gives one."""
        content = self.word(path, required)
        if content is None:
            return None
        value = unsigned(content, base)
        if value is None:
            self.note(path, "unparsable", f"{content[:40]!r} is not a number")
        return value

    def names(self, path: str, required: bool = False) -> list[str]:
        """Return the names in a folder, sorted."""
        try:
            return sorted(os.listdir(self._place(path)))
        except OSError as error:
            self.note_error(path, error, required)
            return []

    def link_name(self, path: str) -> str | None:
        """Return the last part of the path that a link points to."""
        folder, name = os.path.split(path)
        try:
            return os.path.basename(os.readlink(self.locate(folder) / name))
        except OSError:
            debug.swallowed()
            return None


def _link_target(path: str) -> str | None:
    """Return where a link points. Return None if it is no link, or if it cannot be read."""
    if os.path.islink(path):
        with debug.ignoring(OSError):
            return os.readlink(path)
    return None


def unsigned(word: str, base: int = 10) -> int | None:
    """Parse an unsigned 64-bit number. Return None if the word is not one."""
    try:
        value = int(word, base)
    except ValueError:
        debug.swallowed()
        return None
    return value if 0 <= value < 1 << 64 else None
