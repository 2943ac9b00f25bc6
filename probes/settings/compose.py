"""Read compose files: their services, and where those get the override."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from os.path import join

import yaml

from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.settings.variables import OVERRIDE_PATTERN, is_override
from rdna1fix.probes.tree import Tree
from rdna1fix.text import encoding_of

_REFERENCE = re.compile(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))")
_IN_DOCKERFILE = rf"""(?m)^(?![ \t]*(?:#|RUN|ARG)).*?\b({OVERRIDE_PATTERN})[= ] *["']?([^\s"']*)"""
_IN_ENV_FILE = r"""(?m)^[ \t]*(?:export +)?(\w+) *= *["']?([^\s"']*)"""


def files_in(folder: str) -> list[str]:
    """Return the compose files that `docker compose` reads by default, in its order."""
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
    """Return the items of a list. A single value counts as a list of one."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    if node is None:
        return []
    return [node]


def _resolved(written: object, env: Mapping[str, str]) -> str:
    """Fill in `$NAME`, `${NAME}` and `${NAME:-default}`."""
    return _REFERENCE.sub(lambda m: env.get(m[1] or m[3]) or m[2] or "", str(written))


def _environment(path: str, node: yaml.Node | None, env: Mapping[str, str]) -> Iterator[Origin]:
    """Yield the variables that have a value. A name without one takes the caller's value."""
    pairs = [(name, one.value, one) for name, one in _entries(node).items()]
    for one in _items(node):
        if isinstance(one.value, str) and "=" in one.value:
            name, _, written = one.value.partition("=")
            pairs.append((name, written, one))
    for name, written, place in pairs:
        if isinstance(written, str) and not place.tag.endswith((":null", "!reset")):
            line = Line(path, place.start_mark.line + 1, f"{name}={written}")
            yield Origin(name, _resolved(written, env), "app", line)


def _variables(
    folder: str, path: str, parts: Mapping[str, yaml.Node], env: Mapping[str, str]
) -> Iterator[Origin]:
    for item in _items(parts.get("env_file")):
        yield from _settings(join(folder, _entries(item).get("path", item).value), _IN_ENV_FILE)
    yield from _environment(path, parts.get("environment"), env)


def _services(path: str) -> dict[str, dict[str, yaml.Node]]:
    services = _entries(_entries(yaml.compose(_text(path))).get("services"))
    return {name: _entries(node) for name, node in services.items()}


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, RecursionError, TypeError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "").split()[:40])
        hint = "Repair the file. `docker compose config` checks it."
        raise BadInput(f"Cannot read {path} as a compose file: {cause}", hint) from None


def with_dotenv(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that compose itself reads: the caller's, and those of `.env`."""
    defaults = {one.variable: one.value for one in _settings(join(folder, ".env"), _IN_ENV_FILE)}
    return {**defaults, **env}


def overrides(folder: str, files: Sequence[str], env: Mapping[str, str]) -> list[Origin]:
    """Return the places that set the override for the services of these files.

    The Dockerfile comes first, because a service's own settings replace those of its image.
    """
    if not files:
        return []
    found = list(_settings(join(folder, "Dockerfile"), _IN_DOCKERFILE))
    env = with_dotenv(folder, env)
    for path in files:
        with _reading(path):
            for parts in _services(path).values():
                found += _variables(folder, path, parts, env)
    return [origin for origin in found if is_override(origin.variable) and origin.value]


@frozen
class ComposeService:
    """A service, as all its files together describe it. `command` begins with the entry point."""

    name: str
    image: str = ""
    dockerfile: str = ""
    """The text of its Dockerfile, if it is built."""
    is_built: bool = False
    command: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    devices: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    wants_nvidia: bool = False


def _words(node: yaml.Node | None, env: Mapping[str, str]) -> list[str]:
    return [_resolved(one.value, env) for one in _items(node) if isinstance(one, yaml.ScalarNode)]


def _dockerfile(folder: str, build: yaml.Node, env: Mapping[str, str]) -> str:
    parts = _entries(build)
    context = _words(parts.get("context", build), env)
    name = _words(parts.get("dockerfile"), env) or ["Dockerfile"]
    return _text(join(folder, *context, *name))


def _wants_nvidia(parts: Mapping[str, yaml.Node]) -> bool:
    reserved = _entries(_entries(parts.get("deploy")).get("resources")).get("reservations")
    is_its_runtime = _words(parts.get("runtime"), {}) == ["nvidia"]
    return is_its_runtime or "gpus" in parts or "devices" in _entries(reserved)


def _extended(
    service: ComposeService,
    folder: str,
    path: str,
    parts: Mapping[str, yaml.Node],
    env: Mapping[str, str],
) -> ComposeService:
    """Add to a service the parts that the file at `path` gives it."""
    if base := parts.get("extends"):
        other = _words(_entries(base).get("file"), env)
        other_path = join(os.path.dirname(path), *other) if other else path
        other_key = "".join(_words(_entries(base).get("service", base), env))
        inherited = _services(other_path).get(other_key, {})
        service = _extended(service, os.path.dirname(other_path), other_path, inherited, env)
    if build := parts.get("build"):
        service = replace(service, is_built=True, dockerfile=_dockerfile(folder, build, env))
    command = _words(parts.get("entrypoint"), env) + _words(parts.get("command"), env)
    variables = {one.variable: one.value for one in _variables(folder, path, parts, env)}
    return replace(
        service,
        image="".join(_words(parts.get("image"), env)) or service.image,
        command=" ".join(command) or service.command,
        variables={**service.variables, **variables},
        devices=(*service.devices, *_words(parts.get("devices"), env)),
        groups=(*service.groups, *_words(parts.get("group_add"), env)),
        wants_nvidia=service.wants_nvidia or _wants_nvidia(parts),
    )


def read_services(files: Sequence[str], env: Mapping[str, str]) -> list[ComposeService]:
    """Read the services of these files. A later file adds to an earlier one."""
    services: dict[str, ComposeService] = {}
    for path in files:
        with _reading(path):
            for name, parts in _services(path).items():
                so_far = services.get(name, ComposeService(name))
                services[name] = _extended(so_far, os.path.dirname(files[0]), path, parts, env)
    return list(services.values())
