"""Read the table of programs in `programs.toml`, and tell which of them a text is about."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from rdna1fix import codec, resources
from rdna1fix.frozen import frozen
from rdna1fix.probes.software.apps import App

#: What stands around a name in `pip list`, in an option, or in a warning that it is absent.
_NOT_SPOKEN_BEFORE = r"(?<![\w'])(?<!--)(?<!disable-)"
_NOT_SPOKEN_AFTER = r"(?!\w|\S{0,30}(?:==|  +)\d)"


@frozen
class Support:
    """Whether and how a program works on RDNA1, on one operating system."""

    status: Literal["works", "partly", "no", "not known"]
    answer: str
    """At most three lines of a screen."""
    date: str
    """The month of the newest report, or else the month in which we read the sources."""
    details: str = ""
    commands: tuple[str, ...] = ()
    """They must work without rdna1fix."""
    sources: tuple[str, ...] = ()


@frozen
class KnownProgram:
    """One program of the table: how to recognise it, and what to tell its users."""

    id: str
    name: str
    names: str
    """A pattern for what people call it, and for its commands and container images."""
    signs: tuple[str, ...]
    """Exact words that its output has."""
    linux: Support
    windows: Support
    uses: tuple[str, ...] = ()
    """The programs whose signs its output has too."""
    is_library: bool = False
    """A text that names it and a whole program is about that program."""
    repair: Literal["pytorch", "vulkan", "none"] = "none"
    """What `fix` can do for it."""
    check: str = ""
    """The command that compares it with the CPU, if that is not the smoke test."""
    ask: str = ""
    """The command whose output says most about a failure on Linux."""
    out_of_memory: str = ""
    wrong_output: str = ""
    """What to do about NaNs, black images or nonsense."""
    without_avx: str = ""
    app: App | None = None
    """Its folder and its launcher, for `--app`."""


@functools.cache
def programs() -> dict[str, KnownProgram]:
    """Return every program, by its id."""
    entries = resources.read_toml("probes/programs.toml")["programs"]
    for entry in entries:
        if "app" in entry:
            entry["app"]["name"] = entry["name"]
    return {entry["id"]: codec.from_json(KnownProgram, entry) for entry in entries}


def apps() -> list[App]:
    """Return the programs that start from a folder. The first that fits a folder is taken."""
    return [program.app for program in programs().values() if program.app]


def program_called(name: str) -> KnownProgram | None:
    """Return the program that has this id, or that people call by this name."""
    called = (one for one in programs().values() if re.fullmatch(one.names, name, re.IGNORECASE))
    return programs().get(name.lower()) or next(called, None)


def named_in(text: str) -> tuple[str, ...]:
    """Return the ids of the programs that a post, a command or an image's name mentions.

    The one that is named most often comes first, or else the one that is named first.
    """
    ranks = {}
    for program in programs().values():
        pattern = f"{_NOT_SPOKEN_BEFORE}(?:{program.names}){_NOT_SPOKEN_AFTER}"
        if places := [found.start() for found in re.finditer(pattern, text, re.IGNORECASE)]:
            ranks[program.id] = -len(places), places[0]
    return tuple(sorted(ranks, key=ranks.__getitem__))


def _known(ids: Iterable[str]) -> list[KnownProgram]:
    """Return the programs of these ids. A later release's snapshot may have unknown ones."""
    return [programs()[name] for name in ids if name in programs()]


def _outermost(found: Sequence[KnownProgram]) -> KnownProgram | None:
    """Return the first program that no other is built on. An app goes before a library."""
    used = {name for program in found for name in program.uses}
    outer = [program for program in found if program.id not in used]
    return min(outer, key=lambda program: program.is_library, default=None)


def main_program(printed: Iterable[str], named: Iterable[str]) -> KnownProgram | None:
    """Return the program that a text is about, of those whose output or whose name it has.

    Output counts for more than a name. But ComfyUI prints PyTorch's errors, so a program that is
    named goes before the one that it is built on.
    """
    spoken, seen = _known(named), _outermost(_known(printed))
    if seen is None:
        return _outermost(spoken)
    around = [one for one in spoken if seen.id in one.uses and not one.is_library]
    return _outermost(around) or seen
