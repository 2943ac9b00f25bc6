"""`@frozen`, the one way to declare a record: a frozen dataclass that is quick to define.

`dataclass(frozen=True)` compiles six methods for every class, which for the eighty classes of
`probes` and `diagnosis` would add half to the time of `diagnose`. Our records share one set.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # `typing` has it only from Python 3.11

    def dataclass_transform(**_: object) -> Any:
        return lambda decorator: decorator


def _init(self: Any, /, *values: object, **named: object) -> None:
    places, defaults, factories = self._layout
    own = self.__dict__
    own.update(defaults)
    own.update(zip(places, values, strict=False), **named)
    for name in factories.keys() - own.keys():
        own[name] = factories[name]()
    if own.keys() != self.__dataclass_fields__.keys() or len(values) > len(places):
        raise TypeError(f"{type(self).__name__} takes {', '.join(self.__dataclass_fields__)}")
    self.__post_init__()


def _refuse(self: Any, name: str, value: object = None) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change field {name!r}")


def _values(self: Any) -> tuple[object, ...]:
    return tuple(map(self.__dict__.get, self.__dataclass_fields__))


def _equal(self: Any, other: Any) -> Any:
    return _values(self) == _values(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(_values(self))


def _show(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in dataclasses.fields(self) if f.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


_SHARED = dict(
    __init__=_init,
    __setattr__=_refuse,
    __delattr__=_refuse,
    __eq__=_equal,
    __hash__=_hash,
    __repr__=_show,
)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work one out
    record: Any = dataclasses.dataclass(cls, init=False, repr=False, eq=False)
    fields, missing = dataclasses.fields(record), dataclasses.MISSING
    record._layout = (
        [one.name for one in fields if not one.kw_only],
        {one.name: one.default for one in fields if one.default is not missing},
        {one.name: one.default_factory for one in fields if one.default_factory is not missing},
    )
    record.__post_init__ = getattr(cls, "__post_init__", lambda self: None)
    for name, method in _SHARED.items():
        setattr(cls, name, method)
    return cls
