"""Read what the writer of a post says in words: their system, program and problem."""

import re

from rdna1fix.probes.facts import Complaint, Platform
from rdna1fix.probes.programs import named_in

_PROSE_AT_AN_END = 20_000
_PLATFORMS: dict[Platform, str] = {
    "wsl": r"WSL ?2?|Docker Desktop (?:on|for) Windows",
    "windows": r"(?<!context )(?<!sliding )(?<!terminal )Windows|Win ?1[01]|Adrenalin|HIP SDK"
    r"|PowerShell|DirectML|(?<=\w\.)(?:bat|ps1)",
    "macos": r"mac ?OS|OS ?X|MacBook|iMac|Mac|Hackintosh|MoltenVK",
    "linux": r"Linux|[KXL]?ubuntu|Debian|Fedora|Manjaro|NixOS|openSUSE|Gentoo|Pop!?_?OS|CachyOS"
    r"|EndeavourOS|Bazzite|Proxmox|(?-i:Arch|Mint)",
}
#: The answer to a form's question, on the same line or the next one that has text.
_FORM = re.compile(
    r"(?im)(?:^[\s#*|-]{0,9}(?:host |which )?(?:OS|operating systems?|platform|system)\b"
    r"|^#{1,6} .{0,40}operating system.{0,40}$)[\s:*|?]{1,12}(.{1,80})"
)
#: Words about a program or a system that is not the one with the trouble.
_ASIDE = re.compile(
    r"(?i)\b(?:work(?:s|ed)|runs? fine|ran fine|is fine|was fine|no problems?)"
    r"(?: \w+){0,2} (?:on|in|under|with) [\w.-]{1,30}"
    r"|\b(?:(?:on|in|under) )?[\w.-]{1,30}(?: 1[01])?,?(?: it| everything)?"
    r" (?:work(?:s|ed)|runs|ran|is|was) (?:fine|well|great|ok)\b(?! (?:on|in|under|with) )"
    r"|\b[\w.-]{1,30} supports (?:this|my|the) (?:card|GPU)"
    r"|\b(?:(?:moved|switched|came|coming|migrated) from|instead of|unlike|not(?: on| in| using)?"
    r"|no|without) [\w.-]{1,30}"
)
_COMPLAINTS: dict[Complaint, str] = {
    "no-avx": r"\b(?:no|without|lacks?|n't (?:have|support)|not (?:have|support)|non)[ -]AVX",
    "out-of-memory": r"\bout of (?:video |GPU )?(?:memory|VRAM)|\bOOM\b|not enough (?:memory|VRAM)",
    "wrong-output": r"\b(?:gibberish|nonsense|garbage(?! collect)|garbled|incoherent|NaNs?"
    r"|random (?:characters|symbols)|(?:black|grey|gray) (?:images?|pictures?|squares?|output))\b"
    r"|\b(?:images?|pictures?|output) (?:\w+ ){1,3}(?:black|grey|gray|noise)\b",
}


def writers_part(text: str) -> str:
    """Return the part of a post that may have the writer's own words.

    In a long post that is its beginning and its end, because the middle is logs.
    """
    if len(text) <= 2 * _PROSE_AT_AN_END:
        return text
    return f"{text[:_PROSE_AT_AN_END]}\n{text[-_PROSE_AT_AN_END:]}"


def _platforms_in(text: str) -> list[Platform]:
    found = [name for name, way in _PLATFORMS.items() if re.search(rf"(?i)\b(?:{way})\b", text)]
    return ["wsl"] if "wsl" in found else found


def stated_platform(text: str) -> Platform | None:
    """Return the operating system in the first field of a form that names exactly one."""
    answers = (_platforms_in(field[1]) for field in _FORM.finditer(text))
    return next((found[0] for found in answers if len(found) == 1), None)


def spoken_platforms(text: str) -> tuple[Platform, ...]:
    """Return the operating systems that the post names, except those where all is well."""
    return tuple(_platforms_in(_ASIDE.sub(" ", text)))


def spoken_programs(text: str, has_output: bool) -> tuple[str, ...]:
    """Return the programs that the post names, except those that it says work well.

    Those count too if the post has no other name and no program's output.
    """
    troubled = named_in(_ASIDE.sub(" ", text))
    if troubled or has_output:
        return troubled
    return named_in(text)


def complaint_in(text: str) -> Complaint | None:
    """Return what the writer says is wrong, for the problems that have no error message."""
    return next((name for name, way in _COMPLAINTS.items() if re.search(way, text, re.I)), None)
