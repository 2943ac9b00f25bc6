"""The shape of the code base: imports flow one way, and one place starts programs or prints."""

import ast
import os
import re
from pathlib import Path

from rdna1fix.resources import PACKAGE

# Each may import from those before it. All other modules are the foundation.
LAYERS = [
    "builder",
    "faults",
    "distros",
    "probes",
    "diagnosis",
    "profiles",
    "smoke",
    "check",
    "llm",
    "kernel",
    "install",
    "trial",
    "fix",
    "report",
    "cli",
]
# These are programs of their own, run by another Python.
PROGRAMS = {"smoke/worker.py", "smoke/rocm_worker.py", "builder/main.py", "fix/importer.py"}
WITHOUT_LOG = {
    "probes/python/overlay.py",
    "smoke/worker.py",
    "smoke/rocm_worker.py",
    "fix/importer.py",
    "profiles/hook.py",
    "cli/debug_log.py",
}

SOURCES = {
    str(path.relative_to(PACKAGE)): ast.parse(path.read_text())
    for folder, _, names in os.walk(PACKAGE, followlinks=True)
    for path in (Path(folder, name) for name in names)
    if path.suffix == ".py" and path.parent != PACKAGE / "__pycache__"
}


def layer(name):
    return LAYERS.index(name) if name in LAYERS else -1


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def callers(*functions):
    return {
        name
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in functions
    }


def test_no_import_runs_against_the_flow():
    backwards = [
        (name, module)
        for name, tree in SOURCES.items()
        if name not in ("__init__.py", "__main__.py")
        for module in imported(tree)
        if module.startswith("rdna1fix.")
        and layer(module.split(".")[1]) > layer(name.split("/")[0])
    ]
    assert backwards == []


def test_one_runner_starts_every_program():
    starters = ("run", "Popen", "call", "check_call", "check_output")
    ways = [*(f"subprocess.{name}" for name in starters), "os.system", "os.popen", "os.execvpe"]
    assert callers(*ways) == {"runner.py"}


def test_only_the_command_line_prints_or_exits():
    speakers = callers("print", "click.echo", "sys.exit") - PROGRAMS
    assert {name.split("/")[0] for name in speakers} == {"cli"}


def test_no_exception_is_swallowed_without_a_line_in_the_debug_log():
    """A handler must raise, or use the error, or log it. Code in another Python has no log."""
    ours = {name: tree for name, tree in SOURCES.items() if name not in WITHOUT_LOG}
    ours = {name: tree for name, tree in ours.items() if "/inside/" not in name}
    silent = [
        (name, node.lineno)
        for name, tree in ours.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ExceptHandler) and not node.name
        if not re.search(r"\braise\b|debug\.swallowed", ast.unparse(node))
    ]
    assert silent == [] and not callers("contextlib.suppress") & ours.keys()


def test_no_two_classes_share_a_name():
    names = [
        node.name.lstrip("_")
        for tree in SOURCES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    ]
    assert sorted(names) == sorted(set(names))


def test_a_record_is_declared_in_one_way():
    """What runs in the owner's Python cannot import ours."""
    other_ways = {"typing.NamedTuple", "collections.namedtuple"}
    users = {name for name, tree in SOURCES.items() if other_ways & set(imported(tree))}
    assert users | callers("dataclass") == {
        "smoke/workloads.py",
        "smoke/rocm_calls.py",
        "smoke/rocm_reference.py",
        "smoke/rocm_workloads.py",
        "check/inside/card.py",
        "check/inside/pieces.py",
        "check/inside/repeats.py",
        "check/inside/twins.py",
        "check/inside/compare.py",
    }


def test_guards_and_views_start_no_process():
    judges = [name for name in SOURCES if name.endswith("guards.py") or name.startswith("report/")]
    forbidden = {"rdna1fix.install.tools", "rdna1fix.install.permits", "rdna1fix.probes.tree.Tree"}
    assert not [name for name in judges if forbidden & set(imported(SOURCES[name]))]
    assert not set(judges) & callers("runner.run", "runner.start", "runner.stream")
