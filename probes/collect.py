"""Run all the probes, and put their facts together in one `Machine`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rdna1fix.errors import BadInput
from rdna1fix.faults import LogEvent
from rdna1fix.probes.facts import Driver, Environment, Origin, System
from rdna1fix.probes.hardware.device_nodes import probe_devices
from rdna1fix.probes.hardware.kfd import probe_kfd
from rdna1fix.probes.hardware.pci import probe_pci
from rdna1fix.probes.logs.past_tests import probe_freezes, probe_refused_queue
from rdna1fix.probes.logs.reading import probe_kernel_log, read_files
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.programs import named_in
from rdna1fix.probes.settings.startup_files import probe_origins
from rdna1fix.probes.settings.variables import process_environment, relevant
from rdna1fix.probes.software.apps import Project
from rdna1fix.probes.software.ollama import probe_journal, probe_service
from rdna1fix.probes.software.stack import Stack, probe_stack
from rdna1fix.probes.system.driver import probe_driver
from rdna1fix.probes.system.kernel_modules import ModuleState, probe_modules
from rdna1fix.probes.system.os_release import probe_system
from rdna1fix.probes.tree import Tree

T = TypeVar("T")
U = TypeVar("U")

#: The cards that lspci calls "Navi 1x", by which launchers know them.
_NAVI_1 = range(0x7310, 0x7370)


def _attempt(tree: Tree, subject: str, probe: Callable[[], T], nothing: U) -> T | U:
    """Run a probe. If it fails, note a gap and return `nothing`, so that the others still run."""
    try:
        return probe()
    except PermissionError as error:
        tree.note(str(error.filename or subject), "not-permitted")
    except (OSError, ValueError, LookupError, ArithmeticError) as error:
        tree.note(subject, "unparsable", str(error))
    return nothing


def _tree(root: Path | str | None) -> Tree:
    tree = Tree(None if root is None else Path(root))
    if not tree.live and not any(map(tree.exists, ("/sys", "/proc", "/dev", "/etc"))):
        raise BadInput(
            f"{root} is not a machine's root. It has no sys, proc, dev or etc.",
            "Name the folder that contains those folders.",
        )
    return tree


def _hardware(tree: Tree, env: Mapping[str, str]) -> Machine:
    pci = _attempt(tree, "PCI devices", lambda: probe_pci(tree), ())
    nodes = _attempt(tree, "KFD topology", lambda: probe_kfd(tree), ())
    in_kfd = any(node.denied or node.properties.get("simd_count") for node in nodes)
    minors = [node.properties.get("drm_render_minor") for node in nodes]
    minors += [device.render_minor for device in pci]
    return Machine(
        system=_attempt(tree, "system", lambda: probe_system(tree), System()),
        driver=_attempt(tree, "driver", lambda: probe_driver(tree, in_kfd), Driver()),
        pci=pci,
        nodes=nodes,
        devices=_attempt(tree, "/dev", lambda: probe_devices(tree, set(filter(None, minors))), ()),
        environment=Environment(relevant(env)),
        gaps=tuple(dict.fromkeys(tree.gaps)),
    )


def _log_events(tree: Tree, logs: Sequence[str], with_kernel_log: bool) -> tuple[LogEvent, ...]:
    events = read_files(logs)
    if with_kernel_log:
        events += probe_kernel_log(tree)
    return events


def _programs(tree: Tree, pid: int | None, project: Project | None) -> tuple[str, ...]:
    """Return the programs named by a process's command, an app's folder or a compose file."""
    if not (pid or project):
        return ()
    if project is None:  # later words, such as a model's path, may name another program
        command = (tree.text(f"/proc/{pid}/cmdline") or "").split("\0")[:2]
        return named_in(" ".join(command))
    if project.app:
        return named_in(project.app.name)
    if not project.compose_file:
        return ()
    compose = Tree().text(project.compose_file) or ""
    return named_in(" ".join(re.findall(r"(?m)^[ \t]*image:(.*)", compose)))


def collect_hardware(
    root: Path | str | None = None, *, env: Mapping[str, str] | None = None
) -> Machine:
    """Read only the system, the driver, the GPUs and the variables."""
    return _hardware(_tree(root), os.environ if env is None else env)


def collect(
    root: Path | str | None = None,
    *,
    env: Mapping[str, str] | None = None,
    python: str | None = None,
    pid: int | None = None,
    logs: Sequence[str] = (),
    project: Project | None = None,
) -> Machine:
    """Read a machine: this one, or the one below `root`. No GPU work is started.

    `env` stands in for the caller's variables, `python` names the interpreter to inspect, `pid`
    takes both from a running process, and `logs` are files to search for known errors.
    """
    tree = _tree(root)
    callers_env = os.environ if env is None else env
    variables = callers_env
    if pid is not None:
        variables = process_environment(tree, pid)
    machine = _hardware(tree, variables)

    project_origins: list[Origin] = []
    if project:
        navi_1 = any(device.device_id in _NAVI_1 for device in machine.pci)
        variables = project.environment(callers_env, navi_1)
        python = python or project.python
        project_origins += project.origins
        if project.launcher and navi_1:
            project_origins.append(project.launcher)
    stack = _attempt(tree, "Python", lambda: probe_stack(tree, variables, python, pid), Stack())
    whole_env = {**callers_env, **variables}
    if stack.link:  # A link also removes the overrides that the project sets.
        variables = stack.link.applied_to(variables)
        project_origins = []
    origins = _attempt(tree, "profiles", lambda: probe_origins(tree, whole_env, stack.python), ())

    refused_queue = _attempt(
        tree,
        "test results",
        lambda: probe_refused_queue(tree, callers_env, stack.python, machine.system.kernel),
        (),
    )
    has_live_gpu = tree.live and bool(machine.pci)
    events = _log_events(tree, logs, has_live_gpu) + refused_queue
    ollama = _attempt(tree, "ollama", lambda: probe_service(tree, callers_env), None)
    if project or python or pid:  # The owner asks about another program.
        ollama = None
    if ollama and has_live_gpu:
        events += probe_journal(tree, ollama)
    programs = _attempt(tree, "the program", lambda: _programs(tree, pid, project), ())
    return replace(
        machine,
        environment=Environment(relevant(variables), (*project_origins, *origins), pid, programs),
        ollama=ollama,
        project=project,
        stack=stack,
        logs=len(set(logs)),
        log_events=events,
        modules=_attempt(tree, "DKMS", lambda: probe_modules(tree, machine.system), ModuleState()),
        freezes=_attempt(tree, "test marks", lambda: probe_freezes(tree, callers_env), ()),
        gaps=tuple(dict.fromkeys(tree.gaps)),
    )
