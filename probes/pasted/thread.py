"""Keep the owners in a pasted thread apart. The diagnosis is for the one who began it."""

import re
from itertools import pairwise

from rdna1fix.probes.pasted.gpus import is_about_rdna1

#: The line that begins a comment, as GitHub, its exports and forums write it.
_NEW_COMMENT = re.compile(
    r"(?m)^[#*@ ]{0,9}(?P<author>[\w.-]{1,40})\** "
    r"(?:commented\b.{0,60}|\u00b7 (?:comment|description)\b.{0,60}"
    r"|(?:wrote|replied|said): {0,9})$"
)


def without_other_owners(text: str) -> str:
    """Return the text with empty lines in place of each comment about another family's card.

    The errors, settings and system in such a comment are not those of the RDNA1 card's owner.
    """
    heads = list(_NEW_COMMENT.finditer(text))
    authors = [None, *(head["author"] for head in heads)]
    starts = [0, *(head.start() for head in heads), len(text)]
    posts = [text[start:end] for start, end in pairwise(starts)]
    first = next((n for n, post in enumerate(posts) if is_about_rdna1(post) is not None), None)
    if not heads or first is None or not is_about_rdna1(posts[first]):
        return text
    for number in range(first + 1, len(posts)):
        if authors[number] != authors[first] and is_about_rdna1(posts[number]) is False:
            posts[number] = "\n" * posts[number].count("\n")
    return "".join(posts)
