"""Convert frozen dataclasses to JSON values and back, and check the values against their types.

Fields may be str, int, float, bool, None, Path, Literal, Enum, `X | None`, `tuple[X, ...]`,
`Mapping[str, X]` and other such dataclasses. A missing key takes the field's default, and an
unknown key is ignored. So a format can gain fields without a new version.
"""

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePath
from typing import Any, Literal, TypeVar, cast

T = TypeVar("T")

_NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_LARGEST = 1 << 64


class Mismatch(ValueError):
    """A JSON value does not have the type of its field."""


def to_json(value: object) -> Any:
    """Return the value as dicts, lists and scalars."""
    if dataclasses.is_dataclass(value):
        stored = (f.name for f in dataclasses.fields(value) if f.metadata.get("stored", True))
        return {name: to_json(getattr(value, name)) for name in stored}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, PurePath):
        return str(value)
    return value


def each_text(value: object, change: Callable[[str], str], but: Collection[str] = ()) -> Any:
    """Apply `change` to each string in a JSON value, except below the keys in `but`."""
    if isinstance(value, dict):
        return {k: v if k in but else each_text(v, change, but) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(item, change, but) for item in value]
    if isinstance(value, str):
        return change(value)
    return value


def from_json(kind: type[T], value: object) -> T:
    """Build a `kind` from a JSON value, or raise `Mismatch` with the place that is wrong."""
    return cast(T, _read(kind, value, ""))


def _read(kind: Any, value: object, where: str) -> object:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        (present,) = (choice for choice in arguments if choice is not type(None))
        return None if value is None else _read(present, value, where)
    if origin is Literal:
        return _choice({choice: choice for choice in arguments}, value, where)
    if origin is tuple:
        if not isinstance(value, list):
            raise _mismatch(where, "a list")
        return tuple(_read(arguments[0], item, f"{where}[{n}]") for n, item in enumerate(value))
    if origin in (Mapping, dict):
        entries = _object(value, where).items()
        return {key: _read(arguments[1], item, f"{where}.{key}") for key, item in entries}
    if dataclasses.is_dataclass(kind):
        return _record(kind, _object(value, where), where)
    if issubclass(kind, enum.Enum):
        return _choice({member.value: member for member in kind}, value, where)
    if kind is Path:
        return Path(cast(str, _read(str, value, where)))
    if type(value) is int and abs(value) >= _LARGEST:
        raise _mismatch(where, "a smaller number")
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind:
        raise _mismatch(where, _NOUNS[kind])
    return value


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _record(kind: Any, entries: dict[str, object], where: str) -> object:
    values = {}
    for field in dataclasses.fields(kind):
        place = f"{where}.{field.name}".lstrip(".")
        if field.name in entries and field.metadata.get("stored", True):
            values[field.name] = _read(_hints(kind)[field.name], entries[field.name], place)
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise Mismatch(f"{place} is missing")
    return kind(**values)


def _object(value: object, where: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise _mismatch(where, "an object")
    return value


def _choice(choices: Mapping[Any, object], value: object, where: str) -> object:
    if isinstance(value, str | int) and value in choices:
        return choices[value]
    raise _mismatch(where, "one of " + ", ".join(map(str, choices)))


def _mismatch(where: str, wanted: str) -> Mismatch:
    return Mismatch(f"{where or 'the top level'} should be {wanted}")
