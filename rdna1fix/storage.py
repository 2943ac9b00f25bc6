"""Find our folders, and write and read files so that they survive a power cut."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from rdna1fix import codec, debug, text
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen

T = TypeVar("T")

MAX_RECORD_BYTES = 32 << 20
MAX_RECORD_VALUES = 1_000_000
DRAFT_SUFFIX = ".rdna1fix-new"


def home(env: Mapping[str, str] = os.environ) -> Path:
    """Return the home folder of the user with this environment."""
    return Path(env.get("HOME") or os.path.expanduser("~"))


def _xdg(variable: str, default: str, env: Mapping[str, str]) -> Path:
    chosen = env.get(variable, "")
    if os.path.isabs(chosen):
        return Path(chosen) / "rdna1fix"
    return home(env) / default / "rdna1fix"


def config_dir(env: Mapping[str, str] = os.environ) -> Path:
    """Return our folder for what the user chose to keep."""
    return _xdg("XDG_CONFIG_HOME", ".config", env)


def state_dir(env: Mapping[str, str] = os.environ) -> Path:
    """Return our folder for journals and logs."""
    return _xdg("XDG_STATE_HOME", ".local/state", env)


def data_dir(env: Mapping[str, str] = os.environ) -> Path:
    """Return our folder for what the user's programs run from."""
    return _xdg("XDG_DATA_HOME", ".local/share", env)


def cache_dir(env: Mapping[str, str] = os.environ) -> Path:
    """Return our folder for what can be made again."""
    return _xdg("XDG_CACHE_HOME", ".cache", env)


def sync_dir(folder: Path) -> None:
    """Write a folder's entries to disk, so that a new name or a removal survives a power cut."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _give_to_owner_of(descriptor: int, folder: Path) -> None:
    """If root has made this file in a user's folder, give it to that user."""
    if os.geteuid() == 0 and (owner := folder.stat()).st_uid != 0:
        with debug.ignoring(PermissionError):
            os.fchown(descriptor, owner.st_uid, owner.st_gid)


def make_dirs(folder: Path) -> None:
    """Create a folder and its parents durably, writable by their owner alone."""
    if not folder.is_dir():
        make_dirs(folder.parent)
        folder.mkdir(mode=0o755, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            _give_to_owner_of(descriptor, folder.parent)
        finally:
            os.close(descriptor)
        sync_dir(folder.parent)


def draft_of(path: Path) -> Path:
    """Return the temporary name under which a file is written before it is renamed."""
    return path.with_name(f".{path.name}{DRAFT_SUFFIX}")


def write_synced(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Replace a file so that, after a power cut, it has either the old or the new content."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    make_dirs(path.parent)
    draft = draft_of(path)
    try:
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            _give_to_owner_of(file.fileno(), path.parent)
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except BaseException as error:
        with debug.ignoring(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)
        raise
    sync_dir(path.parent)


def remove_synced(path: Path) -> None:
    """Remove a file if it exists, and write the removal to disk."""
    with debug.ignoring(FileNotFoundError):
        path.unlink()
        sync_dir(path.parent)


@frozen
class Format(Generic[T]):
    """A versioned JSON file that holds one frozen dataclass.

    `remedy` tells the user what to do with a file that cannot be read. `migrations` turn the
    document of each earlier version into that of the next.
    """

    name: str
    version: int
    kind: type[T]
    remedy: str
    migrations: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = ()

    def dumps(self, record: T) -> str:
        """Return a record as JSON text, with the name and version of the format."""
        head = {"format": f"rdna1fix-{self.name}", "schema": self.version}
        return json.dumps(head | codec.to_json(record), indent=1) + "\n"

    def save(self, path: Path, record: T, mode: int = 0o644) -> None:
        """Write a record to a file, safely against a power cut."""
        write_synced(path, self.dumps(record), mode)

    def load(self, path: Path) -> T:
        """Read a record from a file, or raise `BadInput` with the reason."""
        try:
            with path.open("rb") as file:
                data = file.read(MAX_RECORD_BYTES + 1)
        except OSError as error:
            raise self._unusable(path, error.strerror or str(error)) from error
        return self.loads(data, path)

    def loads(self, data: bytes, path: Path | str) -> T:
        """Read a record from a file's bytes, in whatever encoding an editor left them."""
        if len(data) > MAX_RECORD_BYTES:
            raise self._unusable(path, f"it is larger than {text.size(MAX_RECORD_BYTES)}")
        # A parsed value takes far more memory than its text, so limit their number too.
        value_count = data.count(b",") + data.count(b"[") + data.count(b"{")
        if value_count > MAX_RECORD_VALUES:
            raise self._unusable(path, f"it holds more than {MAX_RECORD_VALUES:,} values")
        try:
            document = json.loads(data.decode(text.encoding_of(data), text.WINDOWS))
        except RecursionError:
            raise self._unusable(path, "it is nested too deeply") from None
        except ValueError as error:
            raise self._unusable(path, f"it is cut short or is not JSON ({error})") from error
        if not isinstance(document, dict) or document.get("format") != f"rdna1fix-{self.name}":
            raise self._unusable(path, f"it is not an rdna1fix {self.name}")
        version = document.get("schema")
        if type(version) is not int or version < 1:
            raise self._unusable(path, "it has no valid schema number")
        if version > self.version:
            raise BadInput(
                f"The {self.name} {path} is from a newer rdna1fix: it has schema {version}, "
                f"and this release reads up to {self.version}.",
                "Upgrade rdna1fix to read it.",
            )
        for migrate in self.migrations[version - 1 :]:
            document = migrate(document)
        try:
            return codec.from_json(self.kind, document)
        except codec.Mismatch as error:
            raise self._unusable(path, str(error)) from error

    def _unusable(self, path: Path | str, cause: str) -> BadInput:
        return BadInput(f"Cannot use the {self.name} {path}: {cause}.", self.remedy)
