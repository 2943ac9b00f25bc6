"""Plan to move a fixed project to a newer PyTorch, or to a shared one with a link."""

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
from rdna1fix.probes.python.executables import prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.settings.variables import DETOURS, NEW_PYTHON, OLD_PREFIX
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
    """Return the entry of routes.toml that the profile's PyTorch came from."""
    if "+rocm5.2" in profile.ground.torch:
        return ROCM_52
    if "+rocm7.13" in profile.ground.torch:
        return OLDER_NATIVE
    return NATIVE


def _wheels(entry: str, gfx: str, index: str | None, profile: Profile) -> Wheels | None:
    """Return the entry's wheels, from `index` or else from the index that the profile used."""
    wheels = wheels_for(entry, gfx)
    if wheels is None:
        return None
    if not index and entry == _entry_of(profile) and len(profile.torch_from) > 1:
        earlier = profile.torch_from[1]  # it follows --index-url
        if "****" not in earlier:  # its password was not stored, so it would not work
            index = earlier
    return replace(wheels, index=index or wheels.index)


def move_to_a_link(
    saved: Profile, gfx: str, index: str | None, env: Mapping[str, str]
) -> Step | None:
    """Return the step that moves a project from a venv of ours to a link, if it can move.

    Release 3a3aa62 gave each project a venv with a PyTorch of its own.
    """
    setup, old = saved.setup, saved.replaces
    has_old_venv = saved.torch_from and not setup.build and is_ours(prefix_of(setup.python))
    if not (has_old_venv and os.path.exists(old)) or why_no_link(old, env):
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
    except InvalidVersion:  # the project has no PyTorch any more
        debug.swallowed()
        return True


def profile_to_upgrade(folder: str | None, env: Mapping[str, str]) -> Profile:
    """Return the folder's profile. Raise Refused if it has none."""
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
    """Ask the index for its newest PyTorch, and return the steps that try it.

    There are no steps if the project has that version already.
    """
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
    # Without the program, nothing can show that its detours are no longer needed.
    if not has_program and DETOURS in saved.setup.variables:
        variables = {**setup.variables, DETOURS: saved.setup.variables[DETOURS]}
        step = replace(
            step, setup=replace(setup, variables=variables), detours_for=saved.detours_for
        )
    return tuple(with_searches([step], gfx, has_program))
