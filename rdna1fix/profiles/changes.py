"""Work out how a profile changes the variables of a shell, or of a program that `run` starts."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import (
    HOOK_VARIABLES,
    NO_MIOPEN,
    SITE,
    is_override,
    steers_miopen,
)
from rdna1fix.profiles import setups
from rdna1fix.profiles.saved import VARIABLE_NAME, Profile


@frozen
class Changes:
    """What a profile does to one environment. `prepend` puts a folder first in a search path."""

    variables: Mapping[str, str]
    unset: tuple[str, ...]
    prepend: Mapping[str, str]

    def apply(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return a copy of `env` with these changes made."""
        result = {name: value for name, value in env.items() if name not in self.unset}
        result.update(self.variables)
        for name, folder in self.prepend.items():
            rest = result.get(name, "")
            if name == "PATH" and not rest:
                rest = os.defpath
            # An empty entry in a search path would mean the current folder.
            result[name] = os.pathsep.join(entry for entry in (folder, rest) if entry)
        return result


def changes(profile: Profile, env: Mapping[str, str]) -> Changes:
    """Return the changes that a profile makes to `env`.

    They also unset any override or MIOpen setting that the profile was not tested with.
    """
    setup = profile.setup
    strays = {name for name in env if is_override(name) or steers_miopen(name)}
    unset = {
        *setup.unset,
        *filter(VARIABLE_NAME.fullmatch, strays),
        *(env.keys() & set(HOOK_VARIABLES)),
    }
    variables = dict(setup.variables)
    prepend = {"PATH": os.path.dirname(setup.python)}
    if not setup.miopen and SITE in variables:
        variables[NO_MIOPEN] = "1"
    prefix = Path(setup.python).parent.parent
    if (prefix / "pyvenv.cfg").exists() and "VIRTUAL_ENV" not in setup.unset:
        variables["VIRTUAL_ENV"] = str(prefix)  # or tools such as uv would use the active venv
    elif "VIRTUAL_ENV" in env:
        unset.add("VIRTUAL_ENV")
    setup = replace(setup, unset=tuple(unset))
    if hook := setup.hook(env):
        prepend["PYTHONPATH"] = str(hook)
    elif setups.hooks_in(env):  # left by an earlier profile
        if rest := setup.environment(env).get("PYTHONPATH"):
            variables["PYTHONPATH"] = rest
        unset.add("PYTHONPATH")
    return Changes(dict(sorted(variables.items())), tuple(sorted(unset - set(variables))), prepend)
