"""Fit a profile to a project or an app: its launcher, fp16, and its requirements."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import runner, storage
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.fix.edits import FileEdit, with_block, with_json_true
from rdna1fix.fix.own_venvs import is_ours
from rdna1fix.fix.packages import requirements
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.executables import is_an_environment, prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.settings.variables import NEW_PYTHON, NO_OVERRIDE, OLD_PREFIX, OVERRIDE
from rdna1fix.probes.software.apps import App, Project
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.shells import env_text
from rdna1fix.progress import WatchingUser
from rdna1fix.smoke.preparation import DiagnosedPlan, plan_for_other_work
from rdna1fix.smoke.results import Report
from rdna1fix.smoke.workflow import run_and_explain


def for_project(profile: Profile, project: Project) -> Profile:
    """Return the profile, with the variables that this project needs.

    They give the program the profile's Python and no override, whatever its launcher does.
    """
    setup, prefix = profile.setup, prefix_of(profile.setup.python)
    old = prefix_of(profile.replaces or setup.python)
    added = {} if OVERRIDE in setup.variables else {NO_OVERRIDE: "1"}
    if old != prefix and is_an_environment(old):
        added |= {OLD_PREFIX: old, NEW_PYTHON: setup.python}
    if project.uses_uv:  # without consent, the environment is only read
        added["UV_NO_SYNC"] = "1"
    unset = tuple(name for name in setup.unset if name not in added)
    app = project.app
    if app and app.settings:
        torch = shlex.join(profile.torch_from or ("torch", "torchvision"))
        added["TORCH_COMMAND"] = app.torch_command + torch
        if Path(prefix, "pyvenv.cfg").exists():
            added["venv_dir"] = os.path.dirname(os.path.dirname(setup.python))
            unset = tuple(sorted({*unset, "VIRTUAL_ENV"}))  # or it would take any Python on PATH
    setup = replace(setup, variables={**setup.variables, **added}, unset=unset)
    return replace(profile, setup=setup, project=project.folder, app=app.name if app else "")


def test_fp16(plan: DiagnosedPlan, user: WatchingUser) -> Report | None:
    """Run the whole smoke test, to learn whether fp16 is right.

    Return None without a test under an override, or if this test has harmed the card before.
    """
    whole = replace(
        plan_for_other_work(plan, "whole"), options=replace(plan.options, verdict_only=False)
    )
    note = storage.state_dir(plan.env) / f"fix/harmed-by-{whole.combination}"
    if OVERRIDE in plan.variables or whole.freeze or note.exists():
        return None
    with user.progress() as update:
        report = run_and_explain(whole, update)
    if report.card_lost:
        storage.write_synced(note, "")
    return report


def runs_in_its_own_environment(profile: Profile) -> bool:
    """Return whether the owner's usual command starts the program with the fix."""
    return bool(profile.link) and not is_ours(prefix_of(profile.setup.python))


def launchers_edit(app: App, profile: Profile, env: Mapping[str, str]) -> FileEdit:
    """Return the edit that puts the profile into the settings of an app's launcher."""
    if runs_in_its_own_environment(profile):  # this keeps it from choosing a PyTorch itself
        lines = [f"export TORCH_COMMAND={shlex.quote(app.torch_command + 'torch torchvision')};"]
    else:
        profile.setup.write_hook(env)
        lines = env_text(changes(profile, env), "bash").split(";\n")
        lines = [line.removesuffix(";") + ";" for line in lines]
    if profile.fp32:
        lines.append(f'export COMMANDLINE_ARGS="${{COMMANDLINE_ARGS-}} {app.fp32}";')
    return with_block(Path(profile.project, app.settings).resolve(), lines)


def fp32_edit(project: Project) -> FileEdit | None:
    """Return the edit that turns fp16 off, for an app that has such a setting in a file."""
    if not (project.app and project.app.fp32_setting):
        return None
    name, key = project.app.fp32_setting
    return with_json_true(Path(project.folder, name).resolve(), key)


def missing_requirements(project: Project, profile: Profile, env: Mapping[str, str]) -> list[str]:
    """Return the packages that an app requires, and that its Python would not find."""
    if not (project.app and project.app.requirements):
        return []
    listed = Tree().data(os.path.join(project.folder, project.app.requirements)) or b""
    lines = listed.decode("utf-8-sig", errors="replace").splitlines()
    found = read_interpreter(Tree(), profile.setup.python, profile.setup.environment(env))
    present = {name for name, _, _ in overlay.records_in(list(found.search_path))}
    wanted = requirements((line.partition("#")[0].strip() for line in lines), found.version)
    return [one.name for one in wanted if one.name not in present | {"torch"}]


def install_line(project: Project, profile: Profile) -> str:
    """Return the shell line that installs an app's requirements and leaves PyTorch alone."""
    assert project.app is not None
    start = [profile.setup.python] if profile.link else ["rdna1fix", "run", "--", "python"]
    install = [*start, "-m", "pip", "install", "-r", project.app.requirements]
    return f"cd {shell_path(project.folder)} && {runner.pasteable(install)}"
