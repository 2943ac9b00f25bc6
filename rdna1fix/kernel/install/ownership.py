"""Whether root may run what lies at a path."""

from pathlib import Path

from rdna1fix.dkms_templates.builder.target import Kernel


def only_root_writes(path: Path) -> bool:
    """Whether a path, what it links to and all their folders are root's alone."""
    places = {each for end in (path, path.resolve()) for each in (end, *end.parents)}
    facts = (place.stat() for place in places if place.exists())
    return all(fact.st_uid == 0 and not fact.st_mode & 0o022 for fact in facts)


def open_headers(kernel: str) -> Path | None:
    """The headers' folder, if a user can change it: a build runs their Makefiles and scripts."""
    target = Kernel(kernel)
    for folder in (target.headers, target.top):
        if not all(only_root_writes(folder / part) for part in ("Makefile", "scripts", "include")):
            return folder.resolve()
    return None
