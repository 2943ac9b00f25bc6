"""Read the folder of an app or a project: its Python, and the variables that it runs under."""

import os
import re
import shutil
import string
from collections.abc import Mapping, Sequence
from os.path import basename, dirname, join

from rdna1fix.errors import BadInput
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.programs import apps
from rdna1fix.probes.python.executables import has_torch, python_of
from rdna1fix.probes.settings.assignments import assignments, script_of
from rdna1fix.probes.settings.notebooks import overrides_in_notebooks
from rdna1fix.probes.settings.variables import (
    NO_OVERRIDE,
    OVERRIDE,
    find_python,
    is_override,
    relevant,
)
from rdna1fix.probes.software.apps import SPOOF, App, Project
from rdna1fix.probes.tree import Tree

_VENVS = (".venv", "venv", "env", ".conda", ".")


def _after(path: str, env: Mapping[str, str]) -> tuple[dict[str, str], list[Origin]]:
    """Return the variables after a shell has read this file, and its overrides.

    Every branch of the script counts as taken.
    """
    content = Tree().text(path) or ""
    result = dict(env)
    origins = []
    for words in script_of(path, content).commands:
        if words[0].raw == "unset":
            for word in words[1:]:
                result.pop(word.text, None)
        for at, name, value, shown in assignments(words):
            value = re.sub(r"^~(?=/)", "${HOME}", value)
            known = {"SCRIPT_DIR": dirname(path), **result}
            result[name] = string.Template(value).safe_substitute(known)
            if is_override(name):
                line = Line(path, content.count("\n", 0, at) + 1, shown)
                origins.append(Origin(name, result[name], "app", line))
    return result, [origin for origin in origins if origin.variable in result]


def _launchers_setting(folder: str, app: App, env: Mapping[str, str]) -> Origin | None:
    """Return the line in which the app's launcher sets the override, if it will do so."""
    if not app.launcher or NO_OVERRIDE in env:
        return None
    if not app.always and (OVERRIDE in env or env.get("TORCH_COMMAND")):
        return None
    path = join(folder, app.launcher)
    content = Tree().text(path) or ""
    match = re.search(app.sets, content)
    if not content or not match:
        return None
    line = Line(path, content.count("\n", 0, match.start(1)) + 1, match[1].strip())
    return Origin(OVERRIDE, SPOOF, "app", line)


def _find_python(
    folder: str, venvs: Sequence[str], env: Mapping[str, str], program: str | None
) -> str | None:
    """Return the project's Python.

    A Python that the command gives by its path is always taken. Otherwise try the command's, the
    folder's own and the active one, and prefer one with PyTorch.
    """
    own = [os.path.abspath(join(folder, venv, "bin/python")) for venv in venvs]
    own = [python for python in own if os.path.isfile(python)]
    named = None
    if program and (found := shutil.which(program, path=env.get("PATH"))):
        named = python_of(found, env)
        if named and "/" in program and basename(named) == basename(program):
            return named
    pythons = [python for python in (named, *own, find_python(None, env)) if python]
    for python in pythons:
        if has_torch(python, env):
            return python
    return next(iter(pythons), None)


def _has(marks: Sequence[str], folder: str, python: str | None) -> bool:
    """Return whether all these paths exist. One in `bin/` belongs to the Python's environment."""
    prefix = dirname(dirname(python)) if python else folder
    for mark in marks:
        base = prefix if mark.startswith("bin/") else folder
        if not os.path.exists(join(base, mark)):
            return False
    return True


def read_project(folder: str, env: Mapping[str, str], program: str | None = None) -> Project:
    """Read a project's folder, without running anything in it.

    `program` is the first word of the owner's command.
    """
    if not os.path.isdir(folder):
        raise BadInput(f"{folder} is not a folder.", "Name the folder that your app starts from.")
    folder = os.path.realpath(folder)
    app = next((one for one in apps() if _has(one.marks, folder, None)), None)
    after = env
    origins: list[Origin] = []
    if app and app.settings:
        after, origins = _after(join(folder, app.settings), env)
    venvs = [after.get("venv_dir"), after.get("UV_PROJECT_ENVIRONMENT")]
    if app:
        venvs += app.venvs
    python = _find_python(folder, [*filter(None, venvs), *_VENVS], env, program)
    app = app or next((one for one in apps() if _has(one.marks, folder, python)), None)

    from rdna1fix.probes.settings import compose  # It takes 14 ms to import, because of YAML.

    files = compose.files_in(folder)
    in_container = compose.overrides(folder, files, env)
    elsewhere = (*in_container, *overrides_in_notebooks(folder))
    variables = relevant(after) | {origin.variable: origin.value for origin in elsewhere}
    return Project(
        folder,
        python,
        app,
        variables,
        (*origins, *elsewhere),
        _launchers_setting(folder, app, after) if app else None,
        uses_uv=os.path.exists(join(folder, "uv.lock")) or program == "uv",
        compose_file=files[0] if files else None,
    )
