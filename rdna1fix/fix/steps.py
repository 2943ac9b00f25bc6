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
from rdna1fix.diagnosis.wheels import wheels_for
from rdna1fix.fix.packages import OldEnvironment
from rdna1fix.fix.venvs import Venv, plan_venv
from rdna1fix.frozen import frozen
from rdna1fix.identity import FINE_GRAINED_VRAM, QUEUE_SIZES
from rdna1fix.probes.apps import SPOOF, App
from rdna1fix.probes.environment import OVERRIDE
from rdna1fix.probes.stack import Stack
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup, without_overrides


@frozen
class Step:
    """One thing to try. `test` runs the smoke test, after making `venv` if there is one.

    `repair` looks for detours, `search` tries the MIOpen profiles, and `patch` installs the kernel
    patch. A step whose Python an earlier step was to make is passed over if that did not happen.
    """

    id: str
    route: Route
    title: str
    method: Literal["test", "repair", "search", "patch"]
    setup: Setup
    venv: Venv | None = None
    if_refused: bool = False
    """It is taken only once a test has shown that the kernel refuses the runtime's queue."""
    detours_for: str = ""
    """The PyTorch for which the set-up's detours were found."""

    @property
    def to_make(self) -> Venv | None:
        """The other methods follow the step that was to make their venv."""
        is_due = self.venv and not self.venv.finished and self.method in ("test", "patch")
        return self.venv if is_due else None

    @property
    def installs(self) -> bool:
        """Whether it installs its PyTorch itself, if that is not there."""
        return self.venv is not None and self.method in ("test", "patch")

    @property
    def is_installed(self) -> bool:
        return os.path.exists(self.setup.python)

    @property
    def patch(self) -> str:
        return QUEUE_SIZES if self.route.id == QUEUE_PATCH else FINE_GRAINED_VRAM


def _spoofed(setup: Setup, value: str | None) -> Setup:
    if value is None:
        return setup
    unset = tuple(name for name in setup.unset if name != OVERRIDE)
    return replace(setup, variables={**setup.variables, OVERRIDE: value}, unset=unset)


@frozen
class _Planner:
    stack: Stack
    gfx: str
    env: Mapping[str, str]
    index: str | None
    old: OldEnvironment
    newest_python: str
    has_program: bool

    @property
    def own(self) -> Setup | None:
        """The user's PyTorch without overrides, if it is a ROCm build."""
        python = self.stack.python
        return without_overrides(python, self.env) if python and self.stack.built_with else None

    @property
    def own_may_be_native(self) -> bool:
        return self.own is not None and has_code(self.stack, self.gfx) is not False

    def new_venv(self, entry: str) -> list[Step]:
        route, wheels = general_route(entry, self.gfx), wheels_for(entry, self.gfx)
        if wheels is None:
            return []
        wheels = replace(wheels, index=self.index or wheels.index).up_to(self.newest_python)
        venv = plan_venv(wheels, self.stack.python, self.env, self.old)
        setup = _spoofed(without_overrides(venv.python, self.env), wheels.override)
        return [Step(f"{entry}-venv", route, f"{route.title}, in a new venv", "test", setup, venv)]

    def own_torch(self) -> list[Step]:
        if not (self.own and self.own_may_be_native):
            return []
        title = "Your own PyTorch, with no override"
        return [Step("own-torch", general_route(NATIVE, self.gfx), title, "test", self.own)]

    def with_searches(self, natives: list[Step]) -> list[Step]:
        detours = _after(natives, general_route(DETOUR, self.gfx), "detour", "Detours", "repair")
        searches = _after(
            natives, general_route(MIOPEN, self.gfx), "miopen", "Other MIOpen settings", "search"
        )
        return [*natives, *(detours if self.has_program else ()), *searches]

    def native(self, situation: Situation) -> list[Step]:
        """The builds for the card, and the two ways around a kernel that refuses their queues."""
        own, newest = self.own_torch(), self.new_venv(NATIVE)
        if not any(queues.kernel_checks(situation, card) for card in situation.rdna1):
            return self.with_searches(own + newest)
        own_affected = own if queues.is_affected(self.stack.runtime_version) else []
        route = general_route(QUEUE_PATCH, self.gfx)
        patch = [
            Step(route.id, route, route.title, "patch", tested.setup, tested.venv)
            for tested in (own_affected or newest)
            if can_patch(situation.machine.system)
        ]
        older = self.new_venv(OLDER_NATIVE)
        if not queues.expected(situation):
            spare = (replace(step, if_refused=True) for step in self.with_searches(older) + patch)
            return [*self.with_searches(own + newest), *spare]
        last = self.with_searches(newest)
        return self.with_searches(own + older) + (patch + last if own_affected else last + patch)

    def rocm_52(self, route: Route) -> Iterator[Step]:
        if self.own and older_than(self.stack.built_with, "5.3"):
            title = "Your own ROCm 5.2 PyTorch, with the override"
            yield Step("own-rocm-5.2", route, title, "test", _spoofed(self.own, SPOOF))
        else:
            yield from self.new_venv(route.id)

    def patch(self, route: Route, earlier: list[Step]) -> Iterator[Step]:
        """The theory is about the override, so that stays on unless PyTorch has the card's code."""
        setup = next((step.setup for step in reversed(earlier) if not step.if_refused), None)
        if self.own:
            native = has_code(self.stack, self.gfx) and OVERRIDE not in self.env
            setup = _spoofed(self.own, None if native else SPOOF)
        if setup:
            yield Step(route.id, route, route.title, "patch", setup)


def _after(
    natives: list[Step], route: Route, name: str, what: str, method: Literal["repair", "search"]
) -> Iterator[Step]:
    for step in natives:
        older = step.id.startswith(OLDER_NATIVE)
        whose = "the ROCm 7.13 venv's" if older else "the new venv's" if step.venv else "your own"
        title = f"{what} for {whose} PyTorch"
        yield Step(f"{name}-{step.id}", route, title, method, step.setup, step.venv)


def _saved(profile: Profile, route: Route, env: Mapping[str, str], others: list[Step]) -> Step:
    setup = replace(profile.setup, unset=changes(profile, env).unset)
    venvs = (one.venv for one in others if one.venv and one.venv.python == setup.python)
    step = Step(
        "saved-profile",
        route,
        "The profile that is already saved",
        "test",
        setup,
        next(venvs, None),
    )
    may_repair = profile.detours_for and any(one.method == "repair" for one in others)
    return replace(step, method="repair" if may_repair else "test", detours_for=profile.detours_for)


def plan_steps(
    diagnosis: Diagnosis,
    env: Mapping[str, str],
    saved: Profile | None,
    index: str | None = None,
    old: OldEnvironment | None = None,
    has_program: bool = False,
) -> tuple[Step, ...]:
    """From the best record and least risk onward; the unproven kernel patch last."""
    gfx = next((card.gfx for card in diagnosis.situation.rdna1), None)
    if gfx is None:
        return ()
    machine = diagnosis.situation.machine
    app = machine.project.app if machine.project else None
    newest = app.newest_python if app else App.newest_python
    planner = _Planner(machine.stack, gfx, env, index, old or OldEnvironment(), newest, has_program)
    offered = {route.id for route in diagnosis.routes}
    steps = planner.native(diagnosis.situation)
    steps += planner.rocm_52(general_route(ROCM_52, gfx)) if ROCM_52 in offered else ()
    if KERNEL_PATCH in offered:
        steps += list(planner.patch(general_route(KERNEL_PATCH, gfx), steps))
    if saved and saved.route in ROUTE_IDS and os.path.exists(saved.setup.python):
        steps.insert(0, _saved(saved, general_route(saved.route, gfx), env, steps))
    return tuple(steps)
