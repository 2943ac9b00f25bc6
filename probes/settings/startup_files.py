"""Find the files and lines that set an override."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import cast

from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import Origin, OriginKind
from rdna1fix.probes.settings.assignments import is_script, script_of, settings_in
from rdna1fix.probes.settings.variables import OVERRIDE
from rdna1fix.probes.system.personal_names import accounts
from rdna1fix.probes.tree import Tree

_MAX_FILES = 2000
_MAX_VALUES = 8

# `~` is each home folder, `%` its configuration folder, and `!` zsh's configuration folder.
# `@` is each Python environment in use.
_PLACES: dict[OriginKind, str] = {
    "shell": """
        ~/.profile ~/.bash_profile ~/.bash_login ~/.bashrc ~/.bash_aliases ~/.bashrc.d/*
        ~/.zshenv ~/.zprofile ~/.zshrc ~/.zlogin %/zsh/.zsh[er]* !/.z[slp]*[vcne] ~/.cshrc ~/.tcshrc
        ~/.xprofile ~/.xsessionrc %/plasma-workspace/env/*.sh %/uwsm/env*
        %/fish/config.fish %/fish/conf.d/*.fish %/fish/fish_variables
        /etc/profile /etc/profile.d/*sh /etc/bash.bashrc /etc/bashrc /etc/zsh/z* /etc/zshenv
        /etc/zprofile /etc/zshrc /etc/fish/config.fish /etc/fish/conf.d/*.fish
    """,
    "environment": """
        /etc/environment /etc/environment.d/*.conf /usr/lib/environment.d/*.conf
        %/environment.d/*.conf /etc/security/pam_env.conf ~/.pam_environment
        %/hypr/*.conf %/hypr/*/*.conf
    """,
    "systemd": """
        /etc/systemd/*.conf /etc/systemd/*.conf.d/*.conf
        /etc/systemd/system/*.service /etc/systemd/system/*.d/*.conf
        /etc/systemd/user/*.service /etc/systemd/user/*.d/*.conf
        /usr/lib/systemd/system/*llama*.service
        %/systemd/user/*.service %/systemd/user/*.d/*.conf
    """,
    "activation": """
        @/bin/activate @/bin/activate.fish @/bin/activate.csh @/bin/postactivate
        @/etc/conda/activate.d/* @/conda-meta/state
    """,
}
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"';&|])+"""
_INCLUDE = re.compile(rf"(?:(?<![^;&\s])(?:source|\.)[ \t]+|(?<!\S)EnvironmentFile=-?)({_WORD})")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")


@frozen
class _StartupFile:
    """A file that may set a variable.

    `via` has the file and offset of each `source` command that leads to it.
    """

    path: str
    kind: OriginKind
    home: str
    via: tuple[tuple[str, int], ...] = ()


def _expand(tree: Tree, base: str, pattern: str) -> list[str]:
    """Return the paths below `base` that fit a pattern, in which `*` is a wildcard."""
    paths = [base.rstrip("/")]
    for part in pattern.split("/"):
        if "*" in part:
            paths = [
                f"{p}/{name}" for p in paths for name in tree.names(p) if fnmatchcase(name, part)
            ]
        else:
            paths = [f"{p}/{part}" for p in paths]
    return paths


def _homes(tree: Tree, env: Mapping[str, str]) -> list[str]:
    """Return the home of the caller and of whoever ran sudo. Under --root, add all homes."""
    homes = [env.get("HOME", "")]
    if "SUDO_USER" in env:
        homes += [home for name, _, home in accounts(tree) if name == env["SUDO_USER"]]
    if not tree.live:
        homes += [*_expand(tree, "/home", "*"), "/root"]
    return [home for home in dict.fromkeys(homes) if home.startswith("/")]


def _values(word: str, content: str, known: Mapping[str, str], depth: int = 4) -> list[str]:
    """Return what a shell word may expand to, by the file's own assignments and loops."""
    word = re.sub(r"^(?:~|%h)(?=/)", "${HOME}", re.sub("[\"']", "", word))
    if not (used := _VARIABLE.search(word)):
        return [word]
    name = used[1] or used[2]
    default = used[3]
    assigned = []
    if f"{name}=" in content:
        assigned += re.findall(rf"\b{name}=({_WORD})", content)
    for listed in re.findall(rf"for {name} in ([^;\n]+)", content):
        assigned += re.findall(_WORD, listed)
    if name in known:
        assigned = [known[name]]
        depth += 1  # A known value holds no variable, so it cannot lead to a loop.
    if not depth:
        return []
    values = [value for value in assigned or [default] if value]
    expansions = []
    for value in values[:_MAX_VALUES]:
        expanded = word[: used.start()] + value + word[used.end() :]
        expansions += _values(expanded, content, known, depth - 1)
    return expansions


def _places(home: str, env: Mapping[str, str]) -> dict[str, str]:
    names = ("XDG_CONFIG_HOME", "ZDOTDIR")
    plain = {name: env[name] for name in names if name in env and "$" not in env[name]}
    return plain | {"HOME": home.replace("$", "")}


def _candidates(tree: Tree, env: Mapping[str, str], python: str | None) -> Iterator[_StartupFile]:
    homes = _homes(tree, env)
    prefixes = [env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX")]
    if python:
        prefixes.append(os.path.dirname(os.path.dirname(python)))
    configs = [env.get("XDG_CONFIG_HOME"), *(f"{home}/.config" for home in homes)]
    zsh = [
        folder
        for home in homes
        for file in (f"{home}/.zshenv", "/etc/zsh/zshenv", "/etc/zshenv")
        for folder in _values("$ZDOTDIR", tree.text(file) or "", _places(home, env))
    ]
    bases = {"~": homes, "%": configs, "!": zsh, "@": prefixes, "": ["/"]}
    for kind, places in _PLACES.items():
        for place in places.split():
            anchor, pattern = place.split("/", 1)
            for base in filter(None, cast(Sequence[str | None], bases[anchor])):
                home = base if anchor == "~" else env.get("HOME", "")
                yield from (_StartupFile(path, kind, home) for path in _expand(tree, base, pattern))


def _included(
    tree: Tree, file: _StartupFile, content: str, env: Mapping[str, str]
) -> Iterator[_StartupFile]:
    """Yield the files that this one may read in, if their names are known without running it."""
    if "source" not in content and ". " not in content and "EnvironmentFile" not in content:
        return
    for match in _INCLUDE.finditer(content):
        line_start = content.rfind("\n", 0, match.start()) + 1
        if content[line_start : match.start()].lstrip().startswith("#"):
            continue
        via = (*file.via, (file.path, match.start()))
        for name in _values(match[1], content, _places(file.home, env)):
            if name.startswith("/") and "\0" not in name:
                for path in _expand(tree, "/", name[1:]):
                    yield replace(file, path=path, via=via)


def _is_read_at_login(tree: Tree, file: _StartupFile) -> bool:
    """Return whether a shell reads this file when it starts, and not only in an alias or function.

    Parsing is slow, so call this only for a file that names the override.
    """
    return all(
        any(words[0].at == at for words in script_of(path, tree.text(path) or "").commands)
        for path, at in file.via
        if is_script(path, file.kind)
    )


def probe_origins(tree: Tree, env: Mapping[str, str], python: str | None) -> tuple[Origin, ...]:
    """Return every override in shell files, environment files, units and activation scripts."""
    known_gaps = len(tree.gaps)
    queue = list(_candidates(tree, env, python))
    seen: set[str] = set()
    origins: list[Origin] = []
    for file in queue:  # The queue grows when a file reads in others.
        path = file.path
        if len(seen) >= _MAX_FILES or not tree.exists(path) or tree.resolve(path) in seen:
            continue
        content = tree.text(path) or ""
        if OVERRIDE in content:
            if not _is_read_at_login(tree, file):
                continue
            origins += settings_in(path, file.kind, content).values()
        seen.add(tree.resolve(path))
        queue += _included(tree, file, content, env)
    del tree.gaps[known_gaps:]  # most of these files have nothing to do with us
    return tuple(origins)
