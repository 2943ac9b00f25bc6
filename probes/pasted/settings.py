"""Find the variables that a pasted text sets, in the form of any shell or file of settings."""

import re

_NAME = r"(?:HSA|MIOPEN|HIP|ROCR|CUDA|OLLAMA)_\w{3,60}"
_VALUE = r"\"[^\"\n]{0,99}\"|'[^'\n]{0,99}'|[\w.,-]{1,99}"
_UNSET = (
    r"unset(?:env)?|set -[glU]?e[glU]?|set --erase|env -u|Remove-Item Env:\\?|UnsetEnvironment="
)
#: fish, csh, Windows, Dockerfiles and notebooks put a blank between the name and the value.
_WITH_A_BLANK = r"set(?: --?\w{1,9}){1,3}|setenv|setx(?: /[mM])?|ENV|%env"
_BETWEEN = (
    r"=|:(?=[\w-])"  # a shell; ollama's log
    r"|['\"]?\]? ?[=:] {0,3}(?=['\"]|-?\d)"  # PowerShell, Python, Nix, YAML and JSON
    r"|['\"], ?(?=['\"]\d)"  # a call, such as os.putenv
)
_SETTING = re.compile(
    rf"(?<!\w)(?:(?:{_UNSET}) ?(?P<unset>[A-Z_0-9 ]{{5,200}})"
    rf"|(?P<blank>(?:{_WITH_A_BLANK}) )?(?P<name>{_NAME})(?(blank)[ =]|(?:{_BETWEEN}))"
    rf"(?P<value>{_VALUE}))"
)
#: What stands before a setting that is only spoken of, or that an error message suggests.
_NOT_IN_FORCE = re.compile(
    r"(?i)^\s*(?:#|::|rem\b)\s*(?:export |set |- |\$env:|os\.environ\[.)?$"
    r"|(?:\b(?:without|unset\w*|remov\w+|delet\w+|no longer"
    r"|should (?:I|be)|do I|try|consider|suggests?|recommends?|says?|said)"
    r"|(?:\bnot|n't|\bnever) (?:set|us|export|tri|ha[vd]|need)\w*)\b[^.,;!\n]{0,30}$"
)


def find_settings(text: str) -> dict[str, tuple[str, int]]:
    """Return the last value of each variable, and its offset in the text."""
    found: dict[str, tuple[str, int]] = {}
    for match in _SETTING.finditer(text):
        before = text[max(match.start() - 80, 0) : match.start()].rpartition("\n")[2]
        if _NOT_IN_FORCE.search(before):
            continue
        for name in (match["unset"] or "").split():
            found.pop(name, None)
        if match["name"]:
            found[match["name"]] = match["value"].rstrip(".,").strip("\"'"), match.start()
    return found
