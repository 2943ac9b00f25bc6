"""Find the places in one file that set an override for a whole login or service."""

import re
from collections.abc import Iterator

from rdna1fix.probes.facts import Line, Origin, OriginKind
from rdna1fix.probes.settings.shell import Script, ShellWord, read_script
from rdna1fix.probes.settings.variables import OVERRIDE_PATTERN, is_override

_NAME = rf"(?P<name>{OVERRIDE_PATTERN})"
_VALUE = r"""(?P<value>"[^"\n]*"|'[^'\n]*'|[^\s"';}]*)"""
_IN_TABLES = (
    rf"^[ \t]*(?:export +)?(?P<all>{_NAME}(?:=|\s+(?:DEFAULT|OVERRIDE)=){_VALUE})",  # PAM's too
    rf"^[ \t]*(?P<all>envd? *= *{_NAME} *, *{_VALUE})",  # Hyprland
    rf"^(?P<all>SETUVAR [^\n:]*?{_NAME}:{_VALUE})",  # fish's universal variables
    rf'(?P<all>"{_NAME}"\s*:\s*{_VALUE})',  # conda env config vars
)
_UNIT_LINE = re.compile(r"^[ \t]*(?:Default|Manager)?Environment *=(?:\\\r?\n|.)*", re.MULTILINE)
_IN_UNIT = re.compile(rf"(?<!\w)(?P<all>{_NAME}={_VALUE})")
_ASSIGNMENT = re.compile(r"(\w+)\+?=(.*)", re.DOTALL)
_EXPORTERS = ("export", "declare", "typeset", "readonly", "dbus-update-activation-environment")
_DEFAULT = re.compile(rf"\$\{{(?P<all>{_NAME}:?=(?P<value>[^}}]*))")

#: A setting: where its variable's name begins, that name, its value, and its words.
_Found = tuple[int, str, str, str]


def is_script(path: str, kind: OriginKind) -> bool:
    """Return whether a file is a shell script, and not a table of variables."""
    return kind in ("shell", "activation") and not path.endswith(("/fish_variables", "/state"))


def script_of(path: str, content: str) -> Script:
    """Parse a script, as fish if its name ends in `.fish`."""
    return read_script(content, path.endswith(".fish"))


def _of_match(match: re.Match[str], offset: int = 0) -> _Found:
    value = match["value"].strip("\"'").replace("\\x2e", ".")
    return offset + match.start("name"), match["name"], value, match["all"]


def assignments(words: list[ShellWord]) -> Iterator[_Found]:
    """Yield the variables that one command sets for the rest of the script.

    An assignment in front of a command does not count, because it is for that command alone.
    """
    texts = [word.text.rstrip("\r") for word in words]
    alone = all(_ASSIGNMENT.match(word.raw) or re.match(r"\d?[<>]", word.raw) for word in words)
    if alone or texts[0] in _EXPORTERS or "set-environment" in texts[1:3]:
        for word, text in zip(words, texts, strict=True):
            if (given := _ASSIGNMENT.match(text)) and given[1] in word.raw:
                value = re.sub(rf"^\$\{{{given[1]}:?[-=](.*)\}}$", r"\1", given[2])
                shown = word.raw.replace("\\\n", "").rstrip("\r")
                yield word.at + word.raw.index(given[1]), given[1], value, shown
    elif texts[0] in ("set", "setenv"):
        flags = "".join(text for text in texts if text.startswith("-"))
        plain = [word for word in words[1:] if not word.raw.startswith("-")]
        is_lasting = not re.search(r"--(?:erase|query|local)|(?<!-)-[a-zA-Z]*[eql]", flags)
        if is_lasting and len(plain) >= 2:
            name_word, value_word = plain[:2]
            shown = " ".join(word.raw for word in words)
            yield name_word.at, name_word.raw, value_word.text.rstrip("\r"), shown
    if alone or texts[0] in (":", *_EXPORTERS):
        for word in words:
            yield from (_of_match(match, word.at) for match in _DEFAULT.finditer(word.raw))


def settings_in(path: str, kind: OriginKind, content: str) -> dict[int, Origin]:
    """Return each override that a file sets, by the offset of its variable's name."""
    if is_script(path, kind):
        found = [one for words in script_of(path, content).commands for one in assignments(words)]
    else:
        matches = [m for way in _IN_TABLES for m in re.finditer(way, content, re.MULTILINE)]
        for line in _UNIT_LINE.finditer(content):
            matches += _IN_UNIT.finditer(content, *line.span())
        found = list(map(_of_match, matches))
    return {
        at: Origin(name, value, kind, Line(path, content.count("\n", 0, at) + 1, words))
        for at, name, value, words in sorted(found)
        if is_override(name)
    }
