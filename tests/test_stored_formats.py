"""What an earlier release stored still opens whole.

tests/stored has a made-up sample of each version of each format, with every field set. A sample is
never changed. Where a later release wrote more in the same version, its sample has that commit in
its name. `python -m tests.test_stored_formats` writes those that are missing.
"""

import dataclasses
import importlib
import json
import pkgutil
import typing
from collections.abc import Mapping
from pathlib import Path

import pytest

import rdna1fix
from rdna1fix.storage import Format

STORED = Path(__file__).with_name("stored")
FORMATS = {
    value.name: value
    for module in pkgutil.walk_packages(rdna1fix.__path__, "rdna1fix.")
    if ".inside." not in module.name  # these need PyTorch
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(value, Format)
}


def sample(kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{field.name: sample(hints[field.name]) for field in dataclasses.fields(kind)})
    if origin is typing.Literal:
        return arguments[-1]
    if origin is tuple:
        return (sample(arguments[0]),)
    if origin in (Mapping, dict):
        return {"name": sample(arguments[1])}
    if origin:  # X | None
        return sample(arguments[0])
    return {str: "text", int: 7, float: 1.5, bool: True, Path: Path("/a/path")}[kind]


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, item in items for leaf in leaves(item, f"{path}/{key}")}


def sample_path(form):
    return STORED / f"{form.name}-{form.version}.json"


def test_every_format_has_a_sample():
    assert len(FORMATS) > 10
    assert [form.name for form in FORMATS.values() if not sample_path(form).exists()] == []


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_it_opens_with_nothing_lost(path):
    form = FORMATS[path.stem.rpartition("-")[0]]
    again = json.loads(form.dumps(form.load(path)))
    assert leaves(json.loads(path.read_text())) <= leaves(again)


if __name__ == "__main__":
    for form in FORMATS.values():
        if not sample_path(form).exists():
            form.save(sample_path(form), sample(form.kind))
