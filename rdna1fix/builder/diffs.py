"""Read, apply and write unified diffs. A hunk may have moved, but must match without fuzz."""

import difflib
import re
from collections.abc import Iterator, Sequence

from rdna1fix.builder import ctext
from rdna1fix.frozen import frozen

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_IN_DRIVER = re.compile(
    r"(?:(?:.*/)?drivers/gpu/drm/amd/|(?:[^/]+/)?amd/|(?:[ab]/)?(?=amdgpu/|amdkfd/))"
    r"(?P<path>(?:\w[\w.+-]{0,99}/)*\w[\w.+-]{0,99})",
    re.ASCII,
)
_UNSUPPORTED = {
    "GIT binary patch": "a binary change",
    "Binary files ": "a binary change",
    "rename from ": "a rename (write it with `git diff --no-renames`)",
    "copy from ": "a copy (write it with `git diff --no-renames`)",
    "new file mode 120000": "a symbolic link",
}
_NO_NEWLINE = "\n\\ No newline at end of file\n"
_NOWHERE = "/dev/null"


class Unusable(ValueError):
    """The text is not a patch that we take."""


class Conflict(ValueError):
    """A patch does not fit a source."""


@frozen
class Hunk:
    """One hunk of a diff: its lines before and after, and the index where each side starts."""

    header: str
    old_at: int
    old: tuple[str, ...]
    new_at: int
    new: tuple[str, ...]


@frozen
class FileDiff:
    """The hunks for one file, whose `path` is below the driver's folder."""

    path: str
    hunks: tuple[Hunk, ...]
    creates: bool = False
    deletes: bool = False

    def undone(self) -> "FileDiff":
        """Return the change that reverses this one."""
        hunks = (Hunk(h.header, h.new_at, h.new, h.old_at, h.old) for h in self.hunks)
        return FileDiff(self.path, tuple(hunks), self.deletes, self.creates)


def parse(text: str) -> tuple[FileDiff, ...]:
    """Return the changes in a plain diff, or in one or more mails from git format-patch."""
    rows = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    changes = []
    at = 0
    while at < len(rows):
        if rows[at].startswith("--- ") and _row_after(rows, at).startswith("+++ "):
            change, at = _change(rows, at)
            changes.append(change)
        else:
            _refuse_unsupported(rows, at)
            at += 1
    if not changes:
        raise Unusable("it holds no unified diff")
    return tuple(changes)


def _row_after(rows: Sequence[str], at: int) -> str:
    if at + 1 < len(rows):
        return rows[at + 1]
    return ""


def _refuse_unsupported(rows: Sequence[str], at: int) -> None:
    """Raise `Unusable` for a line between two changes that git or patch would act on."""
    if _HUNK.match(rows[at]):
        raise Unusable(
            f"the hunk at line {at + 1} belongs to no file, or the one before is damaged"
        )
    if rows[at].startswith("diff --git "):
        _driver_path(rows[at].split()[-1])
    in_header = any(row.startswith("diff ") for row in rows[max(at - 4, 0) : at])
    for start, what in _UNSUPPORTED.items():
        if rows[at].startswith(start) and in_header:
            raise Unusable(f"line {at + 1} is {what}")


def _driver_path(name: str) -> str:
    match = _IN_DRIVER.fullmatch(name)
    if not match or ".." in name.split("/"):
        raise Unusable(f"it changes {name}, which is outside the driver (drivers/gpu/drm/amd)")
    return match["path"]


def _change(rows: Sequence[str], at: int) -> tuple[FileDiff, int]:
    """Read the change of one file. Return it and the index of the row after it."""
    old, new = (row[4:].split("\t")[0].strip().strip('"') for row in rows[at : at + 2])
    paths = [_driver_path(name) for name in (old, new) if name != _NOWHERE]
    hunks = []
    at += 2
    while at < len(rows) and (header := _HUNK.match(rows[at])):
        hunk, at = _hunk(header, rows, at + 1)
        hunks.append(hunk)
    if not hunks or not paths:
        raise Unusable(f"no hunk follows the file names at line {at - 1}")
    creates = old == _NOWHERE or hunks[0].header.startswith("@@ -0,0 ")
    path = min(reversed(paths), key=len)  # `diff x.c.orig x.c` and `diff x.c x.c.new` mean x.c
    return FileDiff(path, tuple(hunks), creates, new == _NOWHERE), at


def _hunk(header: re.Match[str], rows: Sequence[str], at: int) -> tuple[Hunk, int]:
    """Read the lines of one hunk. Return it and the index of the row after it."""
    old_start, old_count, new_start, new_count = (int(group or 1) for group in header.groups())
    old: list[str] = []
    new: list[str] = []
    # A line's first character says which sides have it. Mail programs trim " " to "".
    sides = {" ": (old, new), "": (old, new), "-": (old,), "+": (new,)}
    while len(old) < old_count or len(new) < new_count:
        if at == len(rows) or rows[at][:1] not in sides:
            raise Unusable(f"the hunk {header[0]} is cut short at line {at + 1}")
        marker, line = rows[at][:1], rows[at][1:]
        if _row_after(rows, at).startswith("\\"):  # "\ No newline at end of file"
            at += 2
        else:
            line += "\n"
            at += 1
        for side in sides[marker]:
            side.append(line)
    overrun = at < len(rows) and re.match(r"\+(?!\+\+ )|-(?!-)", rows[at])
    if (len(old), len(new)) != (old_count, new_count) or overrun:
        raise Unusable(f"the hunk {header[0]} has other lines than its header counts")
    old_at, new_at = _start_index(old_start, old), _start_index(new_start, new)
    return Hunk(header[0], old_at, tuple(old), new_at, tuple(new)), at


def _start_index(line_number: int, lines: Sequence[str]) -> int:
    """Turn a line number from a hunk's header into an index that counts from 0."""
    if not lines:  # For an empty side, the header names the line before the hunk.
        return line_number
    return max(line_number - 1, 0)


def _places(rows: list[str], wanted: tuple[str, ...], first: int) -> Iterator[int]:
    """Yield each index from `first` on at which the rows have the wanted lines."""
    for at in range(first, len(rows) - len(wanted) + 1):
        if not wanted or (rows[at] == wanted[0] and tuple(rows[at : at + len(wanted)]) == wanted):
            yield at


def apply(change: FileDiff, text: str | None) -> tuple[str | None, int]:
    """Apply a change to a file's text. Return the new text and how far the hunks had moved.

    A text of None means that the file does not exist. The distance is in lines.
    """
    if change.creates and text:
        raise Conflict(f"{change.path} exists already")
    if text is None and not change.creates:
        raise Conflict(f"{change.path} does not exist")
    rows = ctext.lines(text or "")
    result: list[str] = []
    done = shift = moved = 0
    for number, hunk in enumerate(change.hunks, 1):
        expected = hunk.old_at + shift
        distances = [(abs(at - expected), at) for at in _places(rows, hunk.old, done)]
        if not distances:
            raise Conflict(f"hunk {number} of {change.path} ({hunk.header})")
        distance, at = min(distances)
        result += [*rows[done:at], *hunk.new]
        done = at + len(hunk.old)
        shift = at - hunk.old_at
        moved += distance
    after = "".join(result + rows[done:])
    if not change.deletes:
        return after, moved
    if after:
        raise Conflict(f"{change.path} holds more than the patch deletes")
    return None, moved


def unified(path: str, before: str | None, after: str | None) -> str:
    """Return the change of one file as a diff for `patch -p1`."""
    old_name = _NOWHERE if before is None else f"a/{path}"
    new_name = _NOWHERE if after is None else f"b/{path}"
    old_lines, new_lines = ctext.lines(before or ""), ctext.lines(after or "")
    parts = []
    for row in difflib.unified_diff(old_lines, new_lines, old_name, new_name):
        parts.append(row)
        if not row.endswith("\n"):
            parts.append(_NO_NEWLINE)
    return "".join(parts)
