"""Find the names that a piece of kernel C uses and declares, from its tokens alone."""

import re
from collections.abc import Iterator, Sequence

from rdna1fix.builder import ctext

_STATEMENTS = {"return", "else", "goto", "case", "sizeof", "do", "if", "for", "while", "switch"}
_TAGS = {"struct", "union", "enum"}
_KEYWORDS = {*_STATEMENTS, *_TAGS, "break", "continue", "default", "typeof", "typedef", "asm"}
_KEYWORDS |= {"void", "char", "short", "int", "long", "float", "double", "signed", "unsigned"}
_KEYWORDS |= {"const", "volatile", "static", "extern", "inline", "register"}
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*|(?<=\.)(?<!\d\.)[A-Za-z_]\w*", re.ASCII)
_TOKEN = re.compile(r"\w+|->|\S", re.ASCII)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|.)*)", re.M)
#: Macros whose arguments are names to be declared, not names in use.
_DECLARING = re.compile(
    r"(?:DEFINE|DECLARE)_\w+|\w*_ATTR\w*|\w*LIST_HEAD|TRACE_EVENT|module_param_.*named.*|MODULE_PARM_DESC"
)
_BUILT_IN = re.compile(r"CONFIG_\w+|__builtin_\w+|__\w+__|_[A-Z][a-z]\w*")


def _without_directives(text: str) -> tuple[str, set[str]]:
    """Return the code without its preprocessor lines, and the names that they define.

    The bodies of macros are kept, because they use names too.
    """
    defined: set[str] = set()

    def strip(directive: re.Match[str]) -> str:
        head = re.match(r"\s*\w+(\([^)]*\))?", directive[2])
        if directive[1] != "define" or not head:
            return ""
        defined.update(_NAME.findall(head[0]))
        return re.sub(r"\w+\s*##\s*\w+|\\", " ", directive[2][head.end() :]) + ";"

    return _DIRECTIVE.sub(strip, ctext.code(text)), defined


def used(text: str) -> set[str]:
    """Return the names that the code uses, except keywords and the compiler's own names."""
    names = set(_NAME.findall(_without_directives(text)[0])) - _KEYWORDS
    return {name for name in names if not _BUILT_IN.fullmatch(name)}


def pasted(text: str) -> set[str]:
    """Return the plain arguments of upper-case macros. A macro may paste one into a longer name."""
    calls = re.findall(r"\b[A-Z][A-Z0-9_]+\((?=([^;{}()]*))", ctext.code(text))
    return {word.strip() for call in calls for word in call.split(",")}


def declared(text: str) -> set[str]:
    """Return the names that the code declares. An `extern` declaration does not count."""
    code, names = _without_directives(text)
    names.update(re.findall(r"^[ \t]*(\w+):", code, re.M))
    for body in re.findall(r"\benum\b[^;{()]*\{([^}]*)", code):
        names.update(re.findall(r"(?:^|,)\s*(\w+)", body))
    # In `struct {...} name;` the name has no type word before it, so give it one.
    code = re.sub(r"\}(?=\s*\w+\s*[;=\[])", "} int ", code)
    for statement in re.findall(r"[^;{}]*[;{}]", code):
        tokens = _TOKEN.findall(statement)
        if "extern" not in tokens:
            names.update(_declared_in(tokens))
    return names


def _is_type(token: str) -> bool:
    return token.isidentifier() and token not in (*_STATEMENTS, "static")


def _declared_in(tokens: Sequence[str]) -> Iterator[str]:
    """Yield the names that one statement declares.

    A name is declared if it follows a type, or a comma in a list such as `int a, b`.
    """
    depth = 0
    in_declaration_list = False
    in_expression = False
    for at, token in enumerate(tokens):
        if token in ("(", "["):
            depth += 1
        elif token in (")", "]"):
            depth -= 1
        elif token in ("=", "return"):
            in_expression = True
        if at == 0 or not token.isidentifier() or token in _KEYWORDS:
            continue
        previous = at - 1
        while previous > 0 and tokens[previous] == "*":
            previous -= 1
        follows_star = previous < at - 1
        before = tokens[previous]
        earlier = tokens[previous - 1] if previous > 0 else ""
        if before in _TAGS:
            is_new = tokens[at + 1] == "{"
        elif before == "(":
            is_called = tuple(tokens[at + 1 : at + 3]) == (")", "(")
            is_function_pointer = follows_star and _is_type(earlier) and is_called
            is_new = is_function_pointer or bool(_DECLARING.fullmatch(earlier))
        elif before == ",":
            is_new = in_declaration_list and depth == 0
        else:
            is_multiplication = follows_star and (
                in_expression or earlier in (".", "->") or tokens[0] in ("if", "while")
            )
            is_new = _is_type(before) and not is_multiplication
            if is_new and depth == 0:
                in_declaration_list = True
        if is_new:
            yield token
