"""Edits to an owner's files: an app's settings, or a disabled override.

An override is disabled by giving its variable another name.
A comment could empty a block or cut a continued line. The new name is as long as the old, so the
file is changed in place, where its links, owner and mode stay and no other byte moves.
"""

import difflib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from rdna1fix import runner
from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE
from rdna1fix.probes.facts import Origin
from rdna1fix.probes.settings import is_script, script_of, settings_in

DISABLED = "RDNA1FIX_OFF_GFX_VERSION"
BEGIN = "# Added by rdna1fix. `rdna1fix rollback` removes these lines."
_END = "# End of rdna1fix's lines."
_MARK = " # rdna1fix"
#: The line break before the block is ours too. An editor may have changed each one.
_BLOCK = re.compile(
    rf"(\r?\n|\A){re.escape(BEGIN)}[ \t]*\r?\n(.*?){re.escape(_END)}[ \t]*(?:\r?\n|\Z)", re.S
)
#: Release 3a3aa62 did not mark its lines, but ended each with a semicolon.
_UNMARKED = re.compile(r"(?:export \w+=.*|unset [\w ]+);")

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
    kind: Literal["rename", "block", "setting"] = "rename"
    """A block of our lines goes at the end. A setting is the `key` of a JSON file."""
    key: str = ""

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


def _owners_lines(block: str) -> str:
    lines = block.splitlines(keepends=True)
    if _MARK in block:
        return "".join(line for line in lines if not line.rstrip().endswith(_MARK))
    return "".join(line for line in lines if not _UNMARKED.fullmatch(line.rstrip()))


def without_block(content: str) -> str:
    """Lines that the owner has put inside the block stay."""
    if (block := _BLOCK.search(content)) is None:
        return content
    before, after = content[: block.start()], _owners_lines(block[2]) + content[block.end() :]
    return before + (block[1] if after and before[-1:] not in ("", "\n") else "") + after


def with_block(path: Path, lines: Iterable[str]) -> FileEdit:
    """For a shell file. Any earlier block of ours goes."""
    before, ours = read(path), "".join(f"{line}{_MARK}\n" for line in lines)
    after = f"{without_block(before)}\n{BEGIN}\n{ours}{_END}\n"
    return FileEdit(path, before, after, syntax_check_of(""), "block")


def _json_setting(content: str, key: str) -> re.Match[str] | None:
    return re.search(rf'(\n *)?"{re.escape(key)}"\s*:\s*(true|false|null)(,?)', content)


def json_value_of(content: str, key: str) -> str:
    """As the file spells it. Empty if it has no such setting."""
    return setting[2] if (setting := _json_setting(content, key)) else ""


def with_json_true(path: Path, key: str) -> FileEdit:
    """No other byte of the file changes."""
    before = read(path)
    if setting := _json_setting(before, key):
        after = f"{before[: setting.start(2)]}true{before[setting.end(2) :]}"
    else:
        start, brace, rest = (before or "{\n}\n").partition("{")
        comma = "" if rest.strip() == "}" else ","
        after = f'{start}{brace}\n  "{key}": true{comma}{rest}'
    try:
        json.loads(after.removeprefix("\ufeff"))
    except ValueError as error:
        raise NoVerdict(f"{path} is not JSON: {error}.", "Repair it and run this again.") from error
    return FileEdit(path, before, after, kind="setting", key=key)


def with_json_restored(content: str, key: str, old_value: str) -> str:
    """Undo `with_json_true`, even if the app has written the file anew since."""
    setting = _json_setting(content, key)
    if setting is None or setting[2] != "true":
        return content
    if old_value:
        return content[: setting.start(2)] + old_value + content[setting.end(2) :]
    before, after = content[: setting.start()], content[setting.end() :]
    return (before if setting[3] else re.sub(r",\s*\Z", "", before)) + after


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
