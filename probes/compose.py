"""Where a compose file, its files of variables or its Dockerfile set the override."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from os.path import join

import yaml

from rdna1fix.errors import BadInput
from rdna1fix.probes.environment import OVERRIDE_PATTERN, is_override
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.tree import Tree
from rdna1fix.text import encoding_of, regex

_REFERENCE = regex(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))")
_IN_DOCKERFILE = rf"""(?m)^(?![ \t]*(?:#|RUN|ARG)).*?\b({OVERRIDE_PATTERN})[= ] *["']?([^\s"']*)"""
_IN_ENV_FILE = r"""(?m)^[ \t]*(?:export +)?(\w+) *= *["']?([^\s"']*)"""


def files_in(folder: str) -> list[str]:
    """Those that compose reads unasked, in its order."""
    stems = [start + end for end in ("", ".override") for start in ("compose", "docker-compose")]
    paths = (join(folder, stem + suffix) for stem in stems for suffix in (".yaml", ".yml"))
    return list(filter(os.path.isfile, paths))


def _text(path: str) -> str:
    data = Tree().data(path) or b""
    return data.decode(encoding_of(data), errors="replace")


def _settings(path: str, pattern: str) -> Iterator[Origin]:
    content = _text(path)
    for found in re.finditer(pattern, content):
        line = Line(path, content.count("\n", 0, found.start(1)) + 1, f"{found[1]}={found[2]}")
        yield Origin(found[1], found[2], "app", line)


def _entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return {}
    yaml.SafeLoader("").flatten_mapping(node)
    return {str(key.value): value for key, value in node.value}


def _items(node: yaml.Node | None) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else [node] if node else []


def _environment(path: str, node: yaml.Node | None, env: Mapping[str, str]) -> Iterator[Origin]:
    """A name without a value takes the caller's."""
    pairs = [(name, one.value, one) for name, one in _entries(node).items()]
    pairs += [(*str(one.value).partition("=")[::2], one) for one in _items(node)]
    for name, written, place in pairs:
        if is_override(name) and written and not place.tag.endswith((":null", "!reset")):
            value = _REFERENCE.sub(lambda m: env.get(m[1] or m[3]) or m[2] or "", str(written))
            line = Line(path, place.start_mark.line + 1, f"{name}={written}")
            yield Origin(name, value, "app", line)


def _in_file(folder: str, path: str, env: Mapping[str, str]) -> Iterator[Origin]:
    for service in _entries(_entries(yaml.compose(_text(path))).get("services")).values():
        parts = _entries(service)
        for item in _items(parts.get("env_file")):
            yield from _settings(join(folder, _entries(item).get("path", item).value), _IN_ENV_FILE)
        yield from _environment(path, parts.get("environment"), env)


def overrides(folder: str, files: Sequence[str], env: Mapping[str, str]) -> list[Origin]:
    """The image's first, for a service's own settings replace those."""
    defaults = {one.variable: one.value for one in _settings(join(folder, ".env"), _IN_ENV_FILE)}
    found = list(_settings(join(folder, "Dockerfile"), _IN_DOCKERFILE)) if files else []
    for path in files:
        try:
            found += _in_file(folder, path, {**defaults, **env})
        except (yaml.YAMLError, RecursionError, TypeError) as error:
            cause = " ".join(str(error).replace('in "<unicode string>", ', "").split()[:40])
            hint = "Repair it; `docker compose config` checks it."
            raise BadInput(f"Cannot read {path} as a compose file: {cause}", hint) from None
    return [origin for origin in found if is_override(origin.variable)]
