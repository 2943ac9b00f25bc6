"""Place an edit by the shape of the code around it, whatever the kernel's version."""

import re

from rdna1fix.builder import ctext
from rdna1fix.builder.diffs import Conflict
from rdna1fix.builder.recipe import Edit


class NoAnchor(Conflict):
    """The file has nothing of the shape that the edit looks for."""


def place(edit: Edit, text: str) -> str:
    """Make an edit in a file's text, and return the new text.

    Raises `Conflict` if there is any doubt about the place.
    """
    code = ctext.code(text)
    if edit.inside:
        start, end = _body(edit, code)
        where = f"{edit.inside}() in {edit.file}"
    else:
        start, end = 0, len(code)
        where = edit.file
    found = list(re.compile(edit.anchor, re.M).finditer(code, start, end))
    if not found:
        raise NoAnchor(f"{where} has no place for the {edit.name}")
    if len(found) > 1:
        raise Conflict(f"{where} has {len(found)} places for the {edit.name}")
    (match,) = found
    if edit.inside and not _unconditional(code[start : match.start()]):
        raise Conflict(f"the place for the {edit.name} in {where} is under a condition")
    if edit.never_later and (later := re.search(edit.never_later, code[match.end() : end])):
        raise Conflict(f"{where} has `{later[0].strip()}` after the place for the {edit.name}")
    return _put(edit, text, code, match)


def _body(edit: Edit, code: str) -> tuple[int, int]:
    """Return the span between the braces of the function that the edit must be inside."""
    pattern = rf"^(?=\w)[^\n;(]*\b{edit.inside}\([^;{{]*\)\s*\{{(.*?)^\}}"
    bodies = list(re.finditer(pattern, code, re.M | re.S))
    if len(bodies) != 1:
        raise Conflict(f"{edit.file} defines {edit.inside}() {len(bodies)} times")
    return bodies[0].span(1)


def _unconditional(before: str) -> bool:
    """Return whether the next statement is outside every block, `if` and `#if`.

    `before` is the function's body up to that statement.
    """
    open_conditions = len(re.findall(r"^\s*#\s*if", before, re.M))
    open_conditions -= len(re.findall(r"^\s*#\s*endif", before, re.M))
    last_character = re.sub(r"^\s*#.*", "", before, flags=re.M).rstrip()[-1:]
    starts_a_statement = last_character in ("", ";", "}")
    is_in_a_block = before.count("{") != before.count("}")
    return open_conditions == 0 and not is_in_a_block and starts_a_statement


def _put(edit: Edit, text: str, code: str, match: re.Match[str]) -> str:
    """Put the edit's text before, after or in place of the lines that the anchor matched."""

    def text_of_group(reference: re.Match[str]) -> str:
        first, last = match.span(reference[1])
        return text[first:last]

    start = code.rfind("\n", 0, match.start()) + 1
    newline = text.find("\n", match.end())
    end = len(text) if newline == -1 else newline + 1
    if edit.place == "after":
        return text[:end] + edit.text + text[end:]
    if edit.place == "replace":
        return text[:start] + re.sub(r"\\g<(\w+)>", text_of_group, edit.text) + text[end:]
    if text[:start].endswith("*/\n"):  # Keep a comment next to the code that it describes.
        comment_start = text.rfind("\n/*", 0, start) + 1
        if not code[comment_start:start].strip():
            start = comment_start
    return text[:start] + edit.text + text[start:]
