"""Turn the ranked routes into the steps that `fix` can take on this machine."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.audit import has_code
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.routes import (
    DETOUR,
    KERNEL_PATCH,
    MIOPEN,
    NATIVE,
    OLDER_NATIVE,
    QUEUE_PATCH,
    ROCM_52,
    ROUTE_IDS,
    Route,
    can_patch,
    general_route,
)
from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.diagnosis.wheels import Wheels, wheels_for
from rdna1fix.fix.builds import Build, plan_build
from rdna1fix.fix.own_venvs import OwnVenv, plan_own_venv
from rdna1fix.fix.packages import read_old_environment
from rdna1fix.frozen import frozen
from rdna1fix.identity import FINE_GRAINED_VRAM, QUEUE_SIZES
from rdna1fix.probes.python.executables import is_an_environment, prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.settings.variables import OVERRIDE
from rdna1fix.probes.software.apps import SPOOF, App
from rdna1fix.probes.software.stack import Stack
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.current import with_pytorch, without_overrides
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup


@frozen
class Step:
    """One thing that `fix` can try. Its `method` says how:

    `test` installs `build` if there is one, and runs the smoke test. `repair` looks for detours.
    `search` tries other MIOpen settings. `patch` installs a kernel patch.

    A step is skipped if an earlier step was to install its PyTorch and did not.
    """

    id: str
    route: Route
    title: str
    method: Literal["test", "repair", "search", "patch"]
    setup: Setup
    build: Build | None = None
    own_venv: OwnVenv | None = None
    if_refused: bool = False
    """It is taken only once a test has shown that the kernel refuses the runtime's queue."""
    detours_for: str = ""
    """The PyTorch for which the set-up's detours were found."""

    @property
    def installs(self) -> bool:
        """Return whether the step installs its PyTorch. Other steps follow one that does."""
        is_first = self.method == "test" or self.route.id == QUEUE_PATCH
        return self.build is not None and is_first

    @property
    def is_installed(self) -> bool:
        """Return whether the step's Python, build and venv are all there."""
        is_finished = all(part is None or part.finished for part in (self.build, self.own_venv))
        return is_finished and os.path.exists(self.setup.python)

    @property
    def build_to_make(self) -> Build | None:
        """Return the build that this step still has to install, or None."""
        if self.installs and self.build and not self.build.finished:
            return self.build
        return None

    @property
    def patch(self) -> str:
        """Return the name of the kernel patch that a `patch` step installs."""
        if self.route.id == QUEUE_PATCH:
            return QUEUE_SIZES
        return FINE_GRAINED_VRAM


def _with_override(setup: Setup, value: str | None) -> Setup:
    if value is None:
        return setup
    unset = tuple(name for name in setup.unset if name != OVERRIDE)
    return replace(setup, variables={**setup.variables, OVERRIDE: value}, unset=unset)


def _site_of(python: str, version: str, env: Mapping[str, str]) -> str:
    """Return this Python's site-packages. For a made-up machine, return the usual path."""
    if os.path.exists(python):
        site = read_interpreter(Tree(), python, env).own_site
        if site:
            return site
    prefix = os.path.dirname(os.path.dirname(python))
    return f"{prefix}/lib/python{version}/site-packages"


@frozen
class _Planner:
    """Makes the steps of each route, for one card and one Python."""

    stack: Stack
    gfx: str
    env: Mapping[str, str]
    index: str | None
    project: str
    newest_python: str
    has_program: bool

    @property
    def own(self) -> Setup | None:
        """Return the user's PyTorch without overrides, or None if it is not a ROCm build."""
        if self.stack.python and self.stack.built_with and not self.stack.is_shared:
            return without_overrides(Setup(self.stack.python), self.env)
        return None

    @property
    def own_may_be_native(self) -> bool:
        return self.own is not None and has_code(self.stack, self.gfx) is not False

    def _own_venv(self, wheels: Wheels) -> OwnVenv:
        """Plan a venv that sees the system Python's packages.

        If the wheels need another version of Python, the venv gets copies of the packages.
        """
        python, version = self.stack.python, self.stack.python_version
        if python and version and wheels.fits(version):
            build = plan_build(wheels.for_python(version), python, self.env)
            return plan_own_venv(build, self.project or python, python, None, self.env)
        has_packages = python and (self.project or self.stack.torch)
        old = None
        if python and has_packages:
            old = read_old_environment(python, self.env, True)
        build = plan_build(wheels, python, self.env)
        return plan_own_venv(build, self.project or python or "", "", old, self.env)

    def shared_build(self, entry: str) -> list[Step]:
        """Return the step that installs and tests this entry's wheels, if the card has any.

        The build is used with the owner's environment if it fits, and otherwise with a new venv.
        """
        route, wheels = general_route(entry, self.gfx), wheels_for(entry, self.gfx)
        if wheels is None:
            return []
        wheels = replace(wheels, index=self.index or wheels.index).up_to(self.newest_python)
        python, version = self.stack.python or "", self.stack.python_version or ""
        is_in_use = python and (self.stack.torch or is_an_environment(prefix_of(python)))
        if is_in_use and version and wheels.fits(version):
            venv, title = None, f"{route.title}, using your own packages"
            build = plan_build(wheels.for_python(version), python, self.env)
            site = _site_of(python, version, self.env)
        else:
            venv, title = self._own_venv(wheels), f"{route.title}, in a new venv"
            build, python, site = venv.build, venv.python, venv.site
        setup = with_pytorch(Setup(python), str(build.folder), self.env, site)
        setup = _with_override(without_overrides(setup, self.env), wheels.override)
        return [Step(f"{entry}-venv", route, title, "test", setup, build, venv)]

    def own_torch(self) -> list[Step]:
        """Return the step that tests the owner's PyTorch, unless it lacks the card's code."""
        if not (self.own and self.own_may_be_native):
            return []
        title = "Your own PyTorch, with no override"
        return [Step("own-torch", general_route(NATIVE, self.gfx), title, "test", self.own)]

    def with_searches(self, natives: list[Step]) -> list[Step]:
        return with_searches(natives, self.gfx, self.has_program)

    def native(self, situation: Situation) -> list[Step]:
        """Return the steps for the builds that have the card's code.

        Some kernels refuse the queues of a new ROCm. For those, add an older build and the queue
        patch.
        """
        own, newest = self.own_torch(), self.shared_build(NATIVE)
        if not any(queues.kernel_checks(situation, card) for card in situation.rdna1):
            return self.with_searches(own + newest)
        own_affected = []
        if queues.is_affected(self.stack.runtime_version):
            own_affected = own
        route = general_route(QUEUE_PATCH, self.gfx)
        patch = [
            Step(route.id, route, route.title, "patch", tested.setup, tested.build, tested.own_venv)
            for tested in (own_affected or newest)
            if can_patch(situation.machine.system)
        ]
        older = self.shared_build(OLDER_NATIVE)
        if not queues.expected(situation):
            spare = (replace(step, if_refused=True) for step in self.with_searches(older) + patch)
            return [*self.with_searches(own + newest), *spare]
        first = self.with_searches(own + older)
        if own_affected:  # the patch can make the owner's PyTorch work, with no download
            return first + patch + self.with_searches(newest)
        return first + self.with_searches(newest) + patch

    def rocm_52(self, route: Route) -> Iterator[Step]:
        """Yield the step that tests a ROCm 5.2 PyTorch with the override."""
        if self.own and older_than(self.stack.built_with, "5.3"):
            title = "Your own ROCm 5.2 PyTorch, with the override"
            yield Step("own-rocm-5.2", route, title, "test", _with_override(self.own, SPOOF))
        else:
            yield from self.shared_build(route.id)

    def patch(self, route: Route, earlier: list[Step]) -> Iterator[Step]:
        """Yield the step for the fine-grained patch.

        The patch is meant to help under the override. So the override stays on, unless PyTorch has
        the card's code.
        """
        last = next((step for step in reversed(earlier) if not step.if_refused), None)
        if self.own:
            native = has_code(self.stack, self.gfx) and OVERRIDE not in self.env
            setup = _with_override(self.own, None if native else SPOOF)
            yield Step(route.id, route, route.title, "patch", setup)
        elif last:
            yield Step(route.id, route, route.title, "patch", last.setup, last.build, last.own_venv)


def _searches_for(
    natives: list[Step], route: Route, name: str, what: str, method: Literal["repair", "search"]
) -> Iterator[Step]:
    for step in natives:
        if step.id.startswith(OLDER_NATIVE):
            whose = "the ROCm 7.13"
        elif step.build:
            whose = "the new"
        else:
            whose = "your own"
        title = f"{what} for {whose} PyTorch"
        yield Step(f"{name}-{step.id}", route, title, method, step.setup, step.build, step.own_venv)


def with_searches(natives: list[Step], gfx: str, has_program: bool) -> list[Step]:
    """Return these steps, then a search for detours for each, then a search of MIOpen's settings.

    Detours can be found only with the owner's program.
    """
    steps = list(natives)
    if has_program:
        steps += _searches_for(natives, general_route(DETOUR, gfx), "detour", "Detours", "repair")
    miopen = general_route(MIOPEN, gfx)
    steps += _searches_for(natives, miopen, "miopen", "Other MIOpen settings", "search")
    return steps


def _saved(profile: Profile, route: Route, env: Mapping[str, str], others: list[Step]) -> Step:
    setup = replace(profile.setup, unset=changes(profile, env).unset)
    may_repair = profile.detours_for and any(one.method == "repair" for one in others)
    title = "The profile that is already saved"
    step = Step("saved-profile", route, title, "test", setup, detours_for=profile.detours_for)
    if may_repair:
        return replace(step, method="repair")
    return step


def _is_whole(profile: Profile) -> bool:
    """Return whether the profile's route is known, and its Python and PyTorch still exist."""
    setup = profile.setup
    has_build = not setup.build or os.path.exists(os.path.join(setup.build, "layout"))
    return profile.route in ROUTE_IDS and os.path.exists(setup.python) and has_build


def plan_steps(
    diagnosis: Diagnosis,
    env: Mapping[str, str],
    saved: Profile | None,
    index: str | None = None,
    has_program: bool = False,
) -> tuple[Step, ...]:
    """Return every step for this machine, in the order in which to try them.

    Steps with the best record and the least risk come first. The unproven kernel patch comes last.
    """
    gfx = next((card.gfx for card in diagnosis.situation.rdna1), None)
    if gfx is None:
        return ()
    machine = diagnosis.situation.machine
    project, newest = "", App.newest_python
    if machine.project:
        project = machine.project.folder
        if machine.project.app:
            newest = machine.project.app.newest_python
    planner = _Planner(machine.stack, gfx, env, index, project, newest, has_program)
    offered = {route.id for route in diagnosis.routes}
    steps = planner.native(diagnosis.situation)
    if ROCM_52 in offered:
        steps += planner.rocm_52(general_route(ROCM_52, gfx))
    if KERNEL_PATCH in offered:
        steps += list(planner.patch(general_route(KERNEL_PATCH, gfx), steps))
    if saved and _is_whole(saved):
        steps.insert(0, _saved(saved, general_route(saved.route, gfx), env, steps))
    return tuple(steps)
