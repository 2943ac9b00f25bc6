"""Start a program under the saved profile.

This runs before each start of the owner's program. So `cli.output` is imported only for a warning:
it loads click, which takes some 25 ms.
"""

import os
from collections.abc import Sequence
from typing import NoReturn

from rdna1fix import runner
from rdna1fix.errors import Refused
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.commands import command_under
from rdna1fix.profiles.cut_off import CUT_OFF, needs_pythonpath, watch_in_background
from rdna1fix.profiles.saved import Profile, drift, serves
from rdna1fix.profiles.store import load_profile
from rdna1fix.report.layout import COMMAND, Verbatim, commands


def _warn(changed: list[str], profile: Profile, project: str | None) -> None:
    from rdna1fix.cli import output

    for sentence in changed:
        output.warn(sentence)
    run = ["rdna1fix", "run"]
    if project:
        run += ["--project", project]
    smoke = ["rdna1fix", "smoke", "--python", profile.setup.python, "--need", profile.need]
    if profile.setup.rocm:
        smoke += ["--rocm", profile.setup.rocm]
    line = Verbatim(runner.pasteable([*run, "--", *smoke]), COMMAND, 4)
    output.show(["To prove it again:", line], stderr=True)


def _warn_if_for_another(default: Profile, folder: str) -> None:
    """Warn if the folder has a venv that the default profile is not for.

    A project that was renamed has lost its profile, and must not silently get another one.
    """
    own = (os.path.join(folder, name, "bin/python") for name in (".venv", "venv"))
    python = next(filter(os.path.exists, own), None)
    if python and not default.setup.rocm and not serves(default, os.path.abspath(python)):
        from rdna1fix.cli import output

        output.warn(
            f"This folder has no profile, so the default one is used, with {default.setup.python}. "
            "For this folder's own venv, run `rdna1fix fix --project .`"
        )


def ready_profile(project: str | None) -> tuple[Profile, list[str]]:
    """Return the saved profile, and a sentence on each change since it was tested.

    Those sentences are also shown as warnings.
    """
    profile = load_profile(os.environ, project or ".")
    if profile is None:
        raise Refused("No profile is saved.", "Find one with:\n    rdna1fix fix")
    if profile.setup.build and not os.path.isdir(profile.setup.build):
        raise Refused(
            f"The profile's PyTorch, {profile.setup.build}, is gone.",
            "To install it again:\n    rdna1fix fix",
        )
    profile.setup.write_hook(os.environ)
    if not profile.project:
        _warn_if_for_another(profile, project or ".")
    if changed := drift(profile, os.environ):
        _warn(changed, profile, project)
    return profile, changed


def _warn_of_cut_off(command: Sequence[str]) -> None:
    from rdna1fix.cli import output

    output.warn(f"{CUT_OFF} Your program's results may be wrong. A link avoids this:")
    output.show(
        commands([runner.pasteable(["rdna1fix", "fix", "--link", "--", *command])]), stderr=True
    )


def launch(project: str | None, command: Sequence[str]) -> NoReturn:
    """Replace this process with the command, under the project's profile."""
    profile, _ = ready_profile(project)
    variables = changes(profile, os.environ).apply(os.environ)
    argv = command_under(profile.setup.python, command, variables)
    if needs_pythonpath(profile.setup.python, argv, variables):
        watch_in_background(lambda: _warn_of_cut_off(command))
    runner.become(argv, variables)
