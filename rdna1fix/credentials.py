"""Take passwords and tokens out of text that is about to be shown or stored."""

import re

HIDDEN = "****"

#: How the name of a secret ends, as in `--hf_token`, `apiKey` or `AWS_SECRET_ACCESS_KEY`.
_NAME_END = (
    r"(?:(?i:pass(?:word|wd|phrase)|secret|token|credentials?"
    r"|(?:api|access|secret|private|license|wandb|auth)[_ -]?key)|(?<![a-z])auth|_KEY|_PASS|_PWD)"
)
#: What stands before `token` where it is a piece of a language model's text.
_OF_A_MODEL = re.compile(
    r"(?i)(?<![a-z])(?:pad|eos|bos|unk|sep|mask|cls|eo[tgm]|lf|pre|suf|mid|rep|placeholder"
    r"|initializer|special|control|unexpected|per|next|single|first|last|each|one)[ _-]$"
)
_NO_SECRET = re.compile(r"(?i)(?:true|false|none|null)\W*")
_QUOTE = r"""\\{0,3}["'\u2018\u2019\u201c\u201d]"""
#: A value in quotes may have blanks, and may be cut off at the end of the line.
_VALUE = (
    rf"(?:(?P<quote>[bfr]?(?P<mark>{_QUOTE})))?"
    r"""(?P<value>(?(quote)(?:(?!(?P=mark))(?:\\.|[^\n\u2019\u201d])){1,2000}|[^\s"']{1,2000}))"""
)
#: The bounds keep the time linear, even for a very long word.
_NAMED = re.compile(
    rf"(?P<name>{_NAME_END})(?P<between>"
    rf"(?:{_QUOTE})?\]?(?:: ?str)?[ \t]{{0,40}}(?:=>|:=|=(?!=)|:(?!:))[ \t]{{0,40}}"
    rf"|{_QUOTE}, ?(?={_QUOTE})|[ \t]{{1,9}}(?!-)){_VALUE}"
)
#: Only after these does a blank or a comma lead from a name to its value.
_TAKES_A_VALUE = re.compile(
    r"(?:(?<![\w-])--?[\w-]{0,40}|\b(?:setenv|setx|ENV|set -\w{1,4}) \w{0,40}"
    r"""|(?:putenv|setdefault)\(["']\w{0,40})$"""
)
#: What leads to a secret that has no name, and the secret.
_OTHERS = re.compile(
    r"(?P<address>://)(?:[^\s/?#]{1,2000}|[^\s/:]{1,200}:(?!\d+[/\s])\S{1,2000})(?=@[\w\[])"
    r"|(?P<proxy>(?i:proxy)[=: ] ?[\"']?)(?!\w+://)[^\s/:]{1,200}:\S{1,2000}(?=@\w)"
    r"|(?P<query>[?&][\w-]{0,40}(?i:token|key|secret|passw\w*|auth|sig\w*|credential)=)"
    r"""[^\s"'\\&]{1,2000}"""
    r"|(?P<header>\b[Bb]earer |(?i:Authorization[\"']?: ?[\"']?(?:Basic|Token) ))[\w.~+/=-]{6,2000}"
    r"|(?P<cookie>\bCookie[\"']?: [\"']?)[^\n\"']{1,2000}"
    r"|(?P<user>\b(?:curl|wget) [^\n]{0,200}?(?:-u|--user)[ =][\"']?[^\s:]{1,200}:)[^\s\"']{1,2000}"
    r"|(?P<login>\bwandb login | -hft |\blogin\((?:key ?= ?)?[\"'])[\w-]{6,2000}"
    r"|(?P<conda>(?<=\w)/t/)[\w-]{16,200}"
    r"|(?P<known>\b)(?:(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-|sk-|xox[abp]-|AIza)[\w-]{20,400}"
    r"|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,2000}\.[\w.-]{16,4000})"
)


def _holds_a_secret(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - 60, 0) : match.start()]
    if match["name"].lower() == "token" and _OF_A_MODEL.search(before):
        return False
    if _NO_SECRET.fullmatch(match["value"]):
        return False
    is_assigned = "=" in match["between"] or ":" in match["between"]
    return is_assigned or _TAKES_A_VALUE.search(before) is not None


def without_secrets(text: str) -> str:
    """Return the text with `HIDDEN` in place of each secret."""
    text = _OTHERS.sub(lambda match: match[match.lastgroup or 0] + HIDDEN, text)
    pieces, copied, searched = [], 0, 0
    while match := _NAMED.search(text, searched):
        searched = match.end("name")  # what seemed to be a value may be the next name
        if _holds_a_secret(match):
            pieces += [text[copied : match.start("value")], HIDDEN]
            copied = searched = match.end()
    return "".join([*pieces, text[copied:]])
