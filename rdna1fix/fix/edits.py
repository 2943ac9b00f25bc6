"""Plan edits to the owner's files: add an app's settings, or disable an override.

An override is disabled by giving its variable another name. A comment could empty a block or cut a
continued line. The new name is as long as the old one, so the file can be changed in place. Its
links, owner and mode stay, and no other byte moves.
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
from rdna1fix.probes.facts import Origin
from rdna1fix.probes.settings.assignments import is_script, script_of, settings_in
from rdna1fix.probes.settings.variables import OVERRIDE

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
    """One change to a file, with its text before and after.

    `syntax_check` is a command that reads such a file from standard input, and runs none of it.
    """

    path: Path
    before: str
    after: str
    syntax_check: tuple[str, ...] = ()
    kind: Literal["rename", "block", "setting"] = "rename"
    """A block of our lines goes at the end. A setting is the `key` of a JSON file."""
    key: str = ""

    @property
    def diff(self) -> list[str]:
        """Return a unified diff. It has no context, because nearby lines may hold secrets."""
        old, new, name = self.before.split("\n"), self.after.split("\n"), str(self.path)
        return list(difflib.unified_diff(old, new, name, name, n=0, lineterm=""))

    def check_syntax(self) -> None:
        """Refuse an edit that the file's own shell, if it is installed, would no longer read."""
        if not self.syntax_check or not shutil.which(self.syntax_check[0]):
            return
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.devnull}
        old = runner.run(self.syntax_check, accept=None, env=env, feed=self.before, timeout=60)
        new = runner.run(self.syntax_check, accept=None, env=env, feed=self.after, timeout=60)
        if new.code and not old.code:
            hint = f"{new.stderr.strip()}\nThe file is as it was. Make the change by hand."
            raise Refused(f"{self.syntax_check[0]} would not read the new {self.path}.", hint)


def read(path: Path) -> str:
    """Return a file's text in a form that encodes back to the same bytes. It may be absent."""
    if not path.exists():
        return ""
    return path.read_bytes().decode(errors="surrogateescape")


def _owners_lines(block: str) -> str:
    lines = block.splitlines(keepends=True)
    if _MARK in block:
        return "".join(line for line in lines if not line.rstrip().endswith(_MARK))
    return "".join(line for line in lines if not _UNMARKED.fullmatch(line.rstrip()))


def without_block(content: str) -> str:
    """Return the text without our block. Lines that the owner put inside the block stay."""
    if (block := _BLOCK.search(content)) is None:
        return content
    line_break, inside = block.groups()
    before = content[: block.start()]
    after = _owners_lines(inside) + content[block.end() :]
    if before and after and not before.endswith("\n"):
        return before + line_break + after
    return before + after


def with_block(path: Path, lines: Iterable[str]) -> FileEdit:
    """Return the edit that puts these lines at the end of a shell file.

    They replace any earlier block of ours.
    """
    before, ours = read(path), "".join(f"{line}{_MARK}\n" for line in lines)
    after = f"{without_block(before)}\n{BEGIN}\n{ours}{_END}\n"
    return FileEdit(path, before, after, syntax_check_of(""), "block")


def _json_setting(content: str, key: str) -> re.Match[str] | None:
    return re.search(rf'(\n *)?"{re.escape(key)}"\s*:\s*(true|false|null)(,?)', content)


def json_value_of(content: str, key: str) -> str:
    """Return a setting's value as the file spells it, or "" if the file lacks the setting."""
    setting = _json_setting(content, key)
    if not setting:
        return ""
    return setting[2]


def with_json_true(path: Path, key: str) -> FileEdit:
    """Return the edit that makes a JSON setting true. No other byte of the file changes."""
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
    has_comma = bool(setting[3])
    if not has_comma:  # it was the last setting, so the one before it must lose its comma
        before = re.sub(r",\s*\Z", "", before)
    return before + after


def syntax_check_of(path: str) -> tuple[str, ...]:
    """Return the command that checks the syntax of a shell file with this name."""
    return next(argv for name, argv in _SYNTAX_CHECKS.items() if re.search(name, path))


def may_edit(origin: Origin) -> bool:
    """Return whether the caller may write to the file that holds this setting."""
    return os.access(origin.line.path, os.W_OK)


def _names_to_change(origins: list[Origin], content: str) -> Iterator[int]:
    """Yield the offset of each name to change.

    These are the settings, and also the file's later uses of them, which must keep their values.
    """
    path, kind = origins[0].line.path, origins[0].kind
    wanted = {(origin.variable, origin.line.number) for origin in origins}
    uses = script_of(path, content).expansions if is_script(path, kind) else ()
    for at, origin in settings_in(path, kind, content).items():
        if (origin.variable, origin.line.number) in wanted:
            name = re.compile(rf"{origin.variable}\b")
            yield at
            yield from (use for use in uses if use > at and name.match(content, use))


def plan_edits(origins: Iterable[Origin]) -> tuple[FileEdit, ...]:
    """Return the edits that disable these settings, one for each file."""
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
        if after != before:
            edits.append(FileEdit(path, before, after, check))
    return tuple(edits)
