"""Make set-ups from a Python as it is now, including any link in its environment."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.settings.variables import HOOK_VARIABLES, OVERRIDE, SITE, TORCH, is_override
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.setups import NO_MIOPEN_FOLDER, Setup, hooks_in


def as_it_is(python: str, env: Mapping[str, str]) -> Setup:
    """Return the set-up that a program would get now.

    That is its link's, or under `rdna1fix run` the profile's.
    """
    link = read_interpreter(Tree(), python, env).link_in_effect
    if link:
        variables = {**link.variables, SITE: os.path.realpath(os.path.dirname(link.file))}
        return Setup(python, variables, tuple(link.dropped_from(env)), miopen=link.miopen)
    first = next(iter(hooks_in(env)), "")
    return Setup(python, miopen=Path(first).name != NO_MIOPEN_FOLDER)


def with_pytorch(setup: Setup, build: str, env: Mapping[str, str], site: str = "") -> Setup:
    """Return the set-up with the shared PyTorch in `build`, or its own if `build` is empty.

    Under this set-up, the hook ignores the environment's link.
    """
    site = site or read_interpreter(Tree(), setup.python, env).own_site
    if os.path.isabs(site):
        site = os.path.realpath(site)
    added = {SITE: site, TORCH: build}
    unset = tuple(name for name in setup.unset if name not in added)
    return replace(setup, variables={**setup.variables, **added}, unset=unset)


def without_overrides(base: Setup, env: Mapping[str, str]) -> Setup:
    """Return the same Python and PyTorch, without any override or earlier profile's settings."""
    gone = {OVERRIDE, *filter(is_override, env), *(env.keys() & set(HOOK_VARIABLES))}
    bare = Setup(base.python, unset=tuple(sorted(gone)))
    if SITE in base.variables:
        return with_pytorch(bare, base.build, env, base.variables[SITE])
    found = read_interpreter(Tree(), base.python, env)
    if found.link or found.build:
        return with_pytorch(bare, found.build, env)
    return bare
