"""Find the overrides that a project's Jupyter notebooks set."""

import json
import re
from collections.abc import Iterator
from os.path import join

from rdna1fix import debug
from rdna1fix.probes.facts import Line, Origin
from rdna1fix.probes.settings.variables import OVERRIDE_PATTERN
from rdna1fix.probes.tree import Tree

_MOST_NOTEBOOKS, _MOST_BYTES = 50, 64 << 20
_NAME = rf"(?P<name>{OVERRIDE_PATTERN})"
#: `!export` is not here, as it reaches only a shell of its own.
_SETTINGS = (
    rf"""%(?:set_)?env +{_NAME}(?: *= *| +)(?P<value>\S+)""",
    rf"""(?:\w+\.)?environ\[ *["']{_NAME}["'] *\] *= *["'](?P<value>[^"']*)["']""",
    rf"""(?:\w+\.)?(?:putenv|environ\.setdefault)\( *["']{_NAME}["'] *, *["'](?P<value>[^"']*)["'] *\)""",  # noqa: E501
)


def _code_of(content: bytes) -> Iterator[str]:
    """Yield the lines of a notebook's code cells. Text and saved output set nothing."""
    with debug.ignoring(ValueError, TypeError, KeyError, RecursionError):
        for cell in json.loads(content)["cells"]:
            if cell["cell_type"] == "code":
                yield from "".join(cell["source"]).splitlines()


def _in_notebook(path: str) -> Iterator[Origin]:
    content = Tree().data(path, limit=_MOST_BYTES) or b""
    for line in _code_of(content):
        for pattern in _SETTINGS:
            if found := re.match(pattern, line.strip()):
                before = content.partition(json.dumps(found[0])[1:-1].encode())[0]
                place = Line(path, before.count(b"\n") + 1, found[0])
                yield Origin(found["name"], found["value"], "app", place)


def overrides_in_notebooks(folder: str) -> list[Origin]:
    """Return the overrides in the notebooks of this folder and of those directly below it."""
    tree = Tree()
    below = [join(folder, name) for name in tree.names(folder) if not name.startswith(".")]
    paths = [*below, *(join(one, name) for one in below for name in tree.names(one))]
    notebooks = [path for path in paths if path.endswith(".ipynb")][:_MOST_NOTEBOOKS]
    return [origin for path in notebooks for origin in _in_notebook(path)]
