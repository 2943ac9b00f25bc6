"""Find the files and lines that set an override."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from rdna1fix.probes.environment import OVERRIDE, OVERRIDE_PATTERN
from rdna1fix.probes.facts import Line, Origin, OriginKind
from rdna1fix.probes.people import accounts
from rdna1fix.probes.tree import Tree

_MAX_FILES = 2000

# `~` is each home, `%` its configuration folder, and `@` each Python environment in use.
_PLACES: dict[OriginKind, str] = {
    "shell": """
        ~/.profile ~/.bash_profile ~/.bash_login ~/.bashrc ~/.bash_aliases ~/.bashrc.d/*
        ~/.zshenv ~/.zprofile ~/.zshrc ~/.zlogin %/zsh/.zsh[er]* ~/.cshrc ~/.tcshrc
        ~/.xprofile ~/.xsessionrc %/plasma-workspace/env/*.sh
        %/fish/config.fish %/fish/conf.d/*.fish %/fish/fish_variables
        /etc/profile /etc/profile.d/*sh /etc/bash.bashrc /etc/bashrc /etc/zsh/z* /etc/zshenv
        /etc/zprofile /etc/zshrc /etc/fish/config.fish /etc/fish/conf.d/*.fish
    """,
    "environment": """
        /etc/environment /etc/environment.d/*.conf /usr/lib/environment.d/*.conf
        %/environment.d/*.conf /etc/security/pam_env.conf ~/.pam_environment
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
_NAME = rf"(?P<name>{OVERRIDE_PATTERN})"
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s"';}]*)"""
_ASSIGNMENTS = (
    rf"(?<![\w$]){_NAME}(?::?=|\s+(?:DEFAULT|OVERRIDE)=){_VALUE}",  # sh, systemd, PAM
    rf"\b(?:setenv|set(?:\s+(?!-\w*[eq]|--erase|--query)-[\w-]+)*)\s+{_NAME}\s+{_VALUE}",
    rf"^SETUVAR .*?{_NAME}:{_VALUE}",  # fish's universal variables
    rf'"{_NAME}"\s*:\s*{_VALUE}',  # conda env config vars
)
_INCLUDE = r"""(?m)^(?:[^#\n]*?[;&\s])?(?:(?:source|\.)[ \t]+|EnvironmentFile=-?)["']?([^\s"';]+)"""


def _expand(tree: Tree, base: str, pattern: str) -> list[str]:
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
    """The caller's home, that of whoever ran sudo, and all of a machine that is not this one."""
    homes = [env.get("HOME", "")]
    if "SUDO_USER" in env:
        homes += [home for name, _, home in accounts(tree) if name == env["SUDO_USER"]]
    if not tree.live:
        homes += [*_expand(tree, "/home", "*"), "/root"]
    return [home for home in dict.fromkeys(homes) if home.startswith("/")]


def _candidates(
    tree: Tree, env: Mapping[str, str], python: str | None
) -> Iterator[tuple[str, OriginKind, str]]:
    """Each file that may set a variable, with its kind and the home that it belongs to."""
    homes = _homes(tree, env)
    prefixes = [env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX")]
    prefixes.append(python and os.path.dirname(os.path.dirname(python)))
    configs = [env.get("XDG_CONFIG_HOME"), *(f"{home}/.config" for home in homes)]
    bases: dict[str, Sequence[str | None]] = {"~": homes, "%": configs, "@": prefixes, "": ["/"]}
    for kind, places in _PLACES.items():
        for place in places.split():
            anchor, pattern = place.split("/", 1)
            for base in filter(None, bases[anchor]):
                home = base if anchor == "~" else env.get("HOME", "")
                yield from ((path, kind, home) for path in _expand(tree, base, pattern))


def without_comment(line: str) -> str:
    """A line up to the `#` that starts a word outside quotes; nothing of a `;` comment."""
    if line.lstrip().startswith(";"):
        return ""
    for match in re.finditer(r""""[^"]*"|'[^']*'|(?<!\S)#""", line):
        if match[0] == "#":
            return line[: match.start()]
    return line


def _settings(path: str, kind: OriginKind, content: str) -> Iterator[Origin]:
    for number, line in enumerate(content.split("\n"), 1):
        if OVERRIDE not in line:
            continue
        for pattern in _ASSIGNMENTS:
            for match in re.finditer(pattern, without_comment(line)):
                value = match["value"].strip("\"'").replace("\\x2e", ".")
                yield Origin(match["name"], value, kind, Line(path, number, match[0]))


def _included(content: str, home: str) -> Iterator[str]:
    """The files that this one reads in, where their names can be known without running it."""
    for name in re.findall(_INCLUDE, content):
        path = re.sub(r"^(~|\$HOME|\$\{HOME\}|%h)(?=/)", lambda _: home, name)
        if path.startswith("/") and "$" not in path and "\0" not in path:
            yield path


def probe_origins(tree: Tree, env: Mapping[str, str], python: str | None) -> tuple[Origin, ...]:
    """Every setting in profiles, environment files, units and activation scripts."""
    known_gaps = len(tree.gaps)
    queue = list(_candidates(tree, env, python))
    seen: set[str] = set()
    origins: list[Origin] = []
    for path, kind, home in queue:  # grows as files name others
        if len(seen) >= _MAX_FILES or not tree.exists(path) or tree.resolve(path) in seen:
            continue
        seen.add(tree.resolve(path))
        content = tree.text(path) or ""
        if OVERRIDE in content:
            origins += _settings(path, kind, content)
        queue += ((name, kind, home) for name in _included(content, home))
    del tree.gaps[known_gaps:]  # most of these files have nothing to do with us
    return tuple(origins)
