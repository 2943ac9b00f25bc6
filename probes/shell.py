"""The commands that a shell runs itself when it reads a file. Nothing is executed.

It knows quotes, comments, heredocs, subshells and functions, in sh and its kin and in fish.
"""

import re
from collections.abc import Iterator

from rdna1fix.frozen import frozen
from rdna1fix.text import regex

_EXPANSION = r"\\.|\$\(|\$\{|`|\$\w*"
_BARE = regex(
    rf"""\$'(?:\\.|[^'\\])*'|{_EXPANSION}|'[^']*'|<<<|<<-?|\(\(|[^\\'"`$(){{}}<;&|\s#]+|.""", re.S
)
_QUOTED = regex(rf"""{_EXPANSION}|[^\\"`$]+|.""", re.S)
_DELIMITER = regex(r"""[ \t]*((?:"[^"\n]*"|'[^'\n]*'|[^\s;&|<>()])+)""")
_CLOSERS = {"$(": ")", "(": ")", "((": ")", "${": "}", '"': '"', "`": "`"}
_LEADERS = {"if", "then", "else", "elif", "do", "while", "until", "!", "time", "builtin", "command"}
_FISH_LEADERS = {"and", "or", "not"}
_FISH_BLOCKS = {"if", "for", "while", "switch", "begin", "function"}


@frozen
class ShellWord:
    """A word as it is written, and where it starts."""

    at: int
    raw: str

    @property
    def text(self) -> str:
        """Without its quotes, and with its expansions as they stand."""
        return re.sub(r"""\\\r?\n|\\(.)|["']""", r"\1", self.raw)


@frozen
class Script:
    """`expansions` are the places where a variable's name follows `$` or `${`."""

    commands: list[list[ShellWord]]
    expansions: list[int]


def _past_heredocs(text: str, at: int, delimiters: list[str]) -> int:
    while delimiters:
        end = re.compile(rf"(?m)^\t*{re.escape(delimiters.pop(0))}\r?$").search(text, at)
        at = end.end() if end else len(text)
    return at


def _words(text: str, expansions: list[int]) -> Iterator[ShellWord | None]:
    """Each word, and None where a command ends. A subshell is one word."""
    opened: list[str] = []
    heredocs: list[str] = []
    at, start = 0, None
    while match := (_QUOTED if opened[-1:] == ['"'] else _BARE).match(text, at):
        token, here, at = match[0], at, match.end()
        is_code = not opened or opened[-1] in ("(", "$(")
        if is_code and token == "#" and (not here or text[here - 1] in " \t\n;&|("):
            at = text.find("\n", at) % (len(text) + 1)
            continue
        if is_code and token in ("<<", "<<-") and (name := _DELIMITER.match(text, at)):
            is_shift = "((" in opened or text[:here].rpartition("(")[0].endswith("$(")
            heredocs += [] if opened and is_shift else [ShellWord(0, name[1]).text]
        elif is_code and token == "\n":
            at = _past_heredocs(text, at, heredocs)
        if token.startswith("$"):
            expansions.append(at if token == "${" else here + 1)
        ends_case = token == ")" and not opened
        if not opened and (token in " \t\n;&|" or ends_case):
            if start is not None:
                yield ShellWord(start, text[start:here])
            start = None
            if token not in " \t":
                yield None
            continue
        start = here if start is None and token != "\\\n" else start
        if opened and token == _CLOSERS[opened[-1]]:
            opened.pop()
        elif token in _CLOSERS and (token[0] != "(" or opened[-1:] not in (['"'], ["${"])):
            opened += [token] * (1 + (token == "(("))
    if start is not None:
        yield ShellWord(start, text[start:])
    yield None


def _defined(words: list[ShellWord]) -> tuple[str, int] | None:
    """The function that these words begin to define, and how many of them that takes."""
    first = [word.raw for word in words[:3]]
    skipped = first[:1] == ["function"]
    name, *rest = first[skipped:] or [""]
    if head := re.fullmatch(r"([\w.:+-]+)\(\s*\)\{?", name):
        return head[1], skipped + 1
    has_brackets = rest and re.fullmatch(r"\(\s*\)\{?", rest[0])
    return (name, skipped + 1 + bool(has_brackets)) if skipped or has_brackets else None


def read_script(text: str, is_fish: bool = False) -> Script:
    """A function's commands count only if the file itself calls that function."""
    expansions: list[int] = []
    commands: list[tuple[set[str], list[ShellWord]]] = []
    blocks: list[str] = []  # a function's name, or "" for any other block
    words: list[ShellWord] = []
    coming = ""
    for word in _words(text, expansions):
        if word:
            words.append(word)
            continue
        while words:
            first, taken = words[0].raw.rstrip("\r"), 1
            if is_fish and first in _FISH_BLOCKS:
                blocks.append(words[1].raw if first == "function" and words[1:] else "")
                taken = len(words) if first in ("function", "for", "switch") else 1
            elif first == ("end" if is_fish else "}"):
                del blocks[-1:]
            elif is_fish and first == "else":
                taken = 1 + (words[1:2] != [] and words[1].raw == "if")
            elif not is_fish and (function := _defined(words)):
                coming, taken = function
                if words[:taken][-1].raw.endswith("{"):
                    blocks, coming = [*blocks, coming], ""
            elif first == "{":
                blocks, coming = [*blocks, coming], ""
            elif re.fullmatch(r"\([^()]*\)", first):  # a subshell, or a pattern of `case`
                coming = ""
            elif end := {"case": "in", "[[": "]]"}.get(first):  # a command may follow on its line
                taken = next((n for n, one in enumerate(words, 1) if one.raw == end), len(words))
            elif first not in _LEADERS | _FISH_LEADERS:
                commands.append(({*blocks} - {""}, words))
                break
            words = words[taken:]
        words = []
    called: set[str] = set()
    for _ in range(3):  # functions call functions
        called |= {words[0].raw for inside, words in commands if inside <= called}
    return Script([words for inside, words in commands if inside <= called], expansions)
