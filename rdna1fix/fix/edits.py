"""Edits to an owner's files: a block of lines in an app's settings, or a disabled override.

An override is disabled by giving its variable another name.
A comment could empty a block or cut a continued line. The new name is as long as the old, so the
file is changed in place, where its links, owner and mode stay and no other byte moves.
"""

import difflib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from rdna1fix import runner
from rdna1fix.errors import Refused
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE
from rdna1fix.probes.facts import Origin
from rdna1fix.probes.settings import is_script, script_of, settings_in

DISABLED = "RDNA1FIX_OFF_GFX_VERSION"
_BEGIN = "\n# Added by rdna1fix. `rdna1fix rollback` removes these lines.\n"
_END = "# End of rdna1fix's lines.\n"

#: Each shell's check of its syntax, by a part of the names of its files. Any other is bash's.
_SYNTAX_CHECKS = {
    r"\.fish$": ("fish", "--no-config", "--no-execute"),
    r"zsh|/\.?z(?:profile|login)$": ("zsh", "-f", "-n"),
    r"csh(?:rc)?$": ("tcsh", "-f", "-n"),
    "": ("bash", "-O", "extglob", "-n"),
}


@frozen
class FileEdit:
    """`syntax_check` reads such a file from standard input, and runs nothing of it."""

    path: Path
    before: str
    after: str
    syntax_check: tuple[str, ...] = ()
    adds: bool = False
    """It puts our block of lines at the end, and may make the file."""

    @property
    def diff(self) -> list[str]:
        """A unified diff. It has no context, for the lines around may hold secrets."""
        old, new, name = self.before.split("\n"), self.after.split("\n"), str(self.path)
        return list(difflib.unified_diff(old, new, name, name, n=0, lineterm=""))

    def check_syntax(self) -> None:
        """Refuse an edit that the file's own shell, if it is installed, would no longer read."""
        if self.syntax_check and shutil.which(self.syntax_check[0]):
            env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.devnull}
            was, now = (
                runner.run(self.syntax_check, accept=None, env=env, feed=text, timeout=60)
                for text in (self.before, self.after)
            )
            if now.code and not was.code:
                hint = f"{now.stderr.strip()}\nThe file is as it was. Make the change by hand."
                raise Refused(f"{self.syntax_check[0]} would not read the new {self.path}.", hint)


def read(path: Path) -> str:
    """A file's text, from which its very bytes can be written back."""
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""


def without_block(content: str) -> str:
    before, begin, rest = content.partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not (begin and end):
        return content
    return before + ("\n" if after and before[-1:] not in ("", "\n") else "") + after


def with_block(path: Path, lines: Iterable[str]) -> FileEdit:
    """For a shell file. Any earlier block of ours goes."""
    before, block = read(path), "".join(f"{line}\n" for line in lines)
    after = without_block(before) + _BEGIN + block + _END
    return FileEdit(path, before, after, syntax_check_of(""), adds=True)


def syntax_check_of(path: str) -> tuple[str, ...]:
    return next(argv for name, argv in _SYNTAX_CHECKS.items() if re.search(name, path))


def may_edit(origin: Origin) -> bool:
    return os.access(origin.line.path, os.W_OK)


def _names_to_change(origins: list[Origin], content: str) -> Iterator[int]:
    """The settings, and the file's later uses of them, which must keep their values."""
    path, kind = origins[0].line.path, origins[0].kind
    wanted = {(origin.variable, origin.line.number) for origin in origins}
    uses = script_of(path, content).expansions if is_script(path, kind) else ()
    for at, origin in settings_in(path, kind, content).items():
        if (origin.variable, origin.line.number) in wanted:
            name = re.compile(rf"{origin.variable}\b")
            yield from (at, *(use for use in uses if use > at and name.match(content, use)))


def plan_edits(origins: Iterable[Origin]) -> tuple[FileEdit, ...]:
    """What would disable these settings."""
    by_file: dict[Path, list[Origin]] = {}
    for origin in origins:
        by_file.setdefault(Path(origin.line.path).resolve(), []).append(origin)
    edits = []
    for path, settings in by_file.items():
        before = after = read(path)
        for at in _names_to_change(settings, before):
            after = after[:at] + DISABLED + after[at + len(OVERRIDE) :]
        name, kind = settings[0].line.path, settings[0].kind
        check = syntax_check_of(name) if is_script(name, kind) else ()
        edits += [FileEdit(path, before, after, check)] if after != before else []
    return tuple(edits)
