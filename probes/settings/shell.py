"""Find the commands that a shell runs when it reads a file, without running them.

The parser knows quotes, comments, heredocs, subshells and functions, in sh-like shells and fish.
"""

import re
from collections.abc import Iterator

from rdna1fix.frozen import frozen

_EXPANSION = r"\\.|\$\(|\$\{|`|\$\w*"
_BARE = re.compile(
    rf"""\$'(?:\\.|[^'\\])*'|{_EXPANSION}|'[^']*'|<<<|<<-?|\(\(|[^\\'"`$(){{}}<;&|\s#]+|.""", re.S
)
_QUOTED = re.compile(rf"""{_EXPANSION}|[^\\"`$]+|.""", re.S)
_DELIMITER = re.compile(r"""[ \t]*((?:"[^"\n]*"|'[^'\n]*'|[^\s;&|<>()])+)""")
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
        """The word without its quotes. Variables are not expanded."""
        return re.sub(r"""\\\r?\n|\\(.)|["']""", r"\1", self.raw)


@frozen
class Script:
    """A parsed script. `expansions` are the offsets where a name follows `$` or `${`."""

    commands: list[list[ShellWord]]
    expansions: list[int]


def _past_heredocs(text: str, at: int, delimiters: list[str]) -> int:
    while delimiters:
        end = re.compile(rf"(?m)^\t*{re.escape(delimiters.pop(0))}\r?$").search(text, at)
        at = end.end() if end else len(text)
    return at


def _words(text: str, expansions: list[int]) -> Iterator[ShellWord | None]:
    """Yield each word, and None where a command ends. A subshell is one word."""
    opened: list[str] = []  # The quotes and brackets that are open, with the innermost last.
    heredocs: list[str] = []
    at = 0
    start = None  # Where the current word began.
    while at < len(text):
        innermost = opened[-1] if opened else ""
        match = (_QUOTED if innermost == '"' else _BARE).match(text, at)
        assert match is not None  # Both patterns accept any one character.
        token, here, at = match[0], at, match.end()
        is_code = innermost in ("", "(", "$(")
        if is_code and token == "#" and (not here or text[here - 1] in " \t\n;&|("):
            at = text.find("\n", at)
            if at < 0:
                at = len(text)
            continue
        if is_code and token in ("<<", "<<-") and (name := _DELIMITER.match(text, at)):
            is_shift = "((" in opened or text[:here].rpartition("(")[0].endswith("$(")
            if not (opened and is_shift):
                heredocs.append(ShellWord(0, name[1]).text)
        elif is_code and token == "\n":
            at = _past_heredocs(text, at, heredocs)
        if token == "${":
            expansions.append(at)
        elif token.startswith("$"):
            expansions.append(here + 1)
        ends_case = token == ")" and not opened
        if not opened and (token in " \t\n;&|" or ends_case):
            if start is not None:
                yield ShellWord(start, text[start:here])
            start = None
            if token not in " \t":
                yield None
            continue
        if start is None and token != "\\\n":
            start = here
        is_plain_bracket = token.startswith("(") and innermost in ('"', "${")
        if opened and token == _CLOSERS[innermost]:
            opened.pop()
        elif token in _CLOSERS and not is_plain_bracket:
            opened.append(token)
            if token == "((":  # It takes two brackets to close this.
                opened.append(token)
    if start is not None:
        yield ShellWord(start, text[start:])
    yield None


def _defined(words: list[ShellWord]) -> tuple[str, int] | None:
    """Return the function that these words begin to define, and how many words that takes."""
    first = [word.raw for word in words[:3]]
    has_keyword = first[0] == "function"
    taken = 1
    if has_keyword:
        first = first[1:] or [""]
        taken = 2
    name, *rest = first
    if head := re.fullmatch(r"([\w.:+-]+)\(\s*\)\{?", name):
        return head[1], taken
    if rest and re.fullmatch(r"\(\s*\)\{?", rest[0]):
        return name, taken + 1
    if has_keyword:
        return name, taken
    return None


def read_script(text: str, is_fish: bool = False) -> Script:
    """Parse a script. A function's commands count only if the file itself calls the function."""
    expansions: list[int] = []
    commands: list[tuple[set[str], list[ShellWord]]] = []  # Each with the functions it is in.
    blocks: list[str] = []  # a function's name, or "" for any other block
    words: list[ShellWord] = []
    coming = ""  # The name of the function whose block is about to open.
    for word in _words(text, expansions):
        if word:
            words.append(word)
            continue
        while words:
            first, taken = words[0].raw.rstrip("\r"), 1
            if is_fish and first in _FISH_BLOCKS:
                is_function = first == "function" and len(words) > 1
                blocks.append(words[1].raw if is_function else "")
                if first in ("function", "for", "switch"):
                    taken = len(words)
            elif first == ("end" if is_fish else "}"):
                if blocks:
                    blocks.pop()
            elif is_fish and first == "else":
                if len(words) > 1 and words[1].raw == "if":
                    taken = 2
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
