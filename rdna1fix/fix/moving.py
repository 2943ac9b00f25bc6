"""Plans that move a fixed project to another PyTorch: a newer one, or a shared one with a link."""

import os
from collections.abc import Mapping
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from rdna1fix import debug
from rdna1fix.diagnosis.routes import NATIVE, OLDER_NATIVE, ROCM_52, general_route
from rdna1fix.diagnosis.wheels import Wheels, wheels_for
from rdna1fix.errors import Refused
from rdna1fix.fix.builds import newest_on_offer, plan_build, record_of
from rdna1fix.fix.own_venvs import is_ours
from rdna1fix.fix.steps import Step, with_searches
from rdna1fix.probes.environment import DETOURS, NEW_PYTHON, OLD_PREFIX
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.scripts import prefix_of
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.current import with_pytorch, without_overrides
from rdna1fix.profiles.links import why_no_link
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import load_pytorch_profile
from rdna1fix.progress import Progress

MOVE_TO_LINK = "move-to-link"


def _version_of(python: str, env: Mapping[str, str]) -> str:
    return read_interpreter(Tree(), python, env).version or ""


def _entry_of(profile: Profile) -> str:
    """The entry of routes.toml that its PyTorch came from."""
    if "+rocm5.2" in profile.ground.torch:
        return ROCM_52
    return OLDER_NATIVE if "+rocm7.13" in profile.ground.torch else NATIVE


def _wheels(entry: str, gfx: str, index: str | None, profile: Profile) -> Wheels | None:
    """From the index that the profile's own came from, unless that needs a password."""
    wheels, earlier = wheels_for(entry, gfx), next(iter(profile.torch_from[1:]), None)
    if entry != _entry_of(profile) or (earlier and "****" in earlier):
        earlier = None
    return wheels and replace(wheels, index=index or earlier or wheels.index)


def move_to_a_link(
    saved: Profile, gfx: str, index: str | None, env: Mapping[str, str]
) -> Step | None:
    """For a project to which release 3a3aa62 gave a venv with a PyTorch of its own."""
    setup, old = saved.setup, saved.replaces
    is_released = saved.torch_from and not setup.build and is_ours(prefix_of(setup.python))
    if not (is_released and os.path.exists(old)) or why_no_link(old, env):
        return None
    wheels, version = _wheels(_entry_of(saved), gfx, index, saved), _version_of(old, env)
    if not (wheels and wheels.fits(version)):
        return None
    wheels = replace(wheels.for_python(version), packages=saved.torch_from[2:])
    build = plan_build(wheels, old, env)
    of_the_venv = (OLD_PREFIX, NEW_PYTHON, "venv_dir")
    variables = {name: value for name, value in setup.variables.items() if name not in of_the_venv}
    setup = replace(setup, python=old, variables=variables, unset=changes(saved, env).unset)
    return Step(
        MOVE_TO_LINK,
        general_route(saved.route, gfx),
        "The same PyTorch, shared and linked into your own environment",
        "test",
        with_pytorch(setup, str(build.folder), env),
        build,
        detours_for=saved.detours_for,
    )


def _is_newer(offered: str, current: str) -> bool:
    try:
        return Version(offered) > Version(current)
    except InvalidVersion:  # it has no PyTorch any more
        debug.swallowed()
        return True


def profile_to_upgrade(folder: str | None, env: Mapping[str, str]) -> Profile:
    if (profile := load_pytorch_profile(env, folder or ".")) is None:
        raise Refused("Nothing is fixed here, so there is nothing to upgrade.", "Drop --upgrade.")
    return profile


def upgrade_steps(
    saved: Profile,
    gfx: str,
    index: str | None,
    has_program: bool,
    env: Mapping[str, str],
    progress: Progress,
) -> tuple[Step, ...]:
    """The steps that try the newest build. None if the project has it. This asks the index."""
    python, version = saved.setup.python, _version_of(saved.setup.python, env)
    wheels = _wheels(NATIVE, gfx, index, saved)
    if wheels is None:
        raise Refused(f"AMD has no wheels for {gfx}, so there is nothing to upgrade to.")
    if not wheels.fits(version):
        raise Refused(
            f"The newest PyTorch needs {wheels.pythons}, and this project has Python {version}.",
            "To try it in a new venv:\n    rdna1fix fix --route native-build",
        )
    wheels, record = wheels.for_python(version), record_of(saved.setup.build)
    newest = newest_on_offer(wheels, python, env, progress)
    if not _is_newer(newest, record.torch if record else saved.ground.torch):
        return ()
    build = plan_build(wheels, python, env, newest)
    setup = with_pytorch(without_overrides(Setup(python), env), str(build.folder), env)
    title = f"PyTorch {newest}, beside the one in use"
    step = Step("upgrade", general_route(NATIVE, gfx), title, "test", setup, build)
    if not has_program and DETOURS in saved.setup.variables:  # nothing can show that they may go
        variables = {**setup.variables, DETOURS: saved.setup.variables[DETOURS]}
        step = replace(
            step, setup=replace(setup, variables=variables), detours_for=saved.detours_for
        )
    return tuple(with_searches([step], gfx, has_program))
