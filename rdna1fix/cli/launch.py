"""Start a program under the saved profile. This is before every run, so it imports little."""

import os
from collections.abc import Sequence
from typing import NoReturn

from rdna1fix import runner
from rdna1fix.errors import Refused
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.commands import command_under
from rdna1fix.profiles.saved import Profile, drift, load_profile


def _warn(changed: list[str], profile: Profile, project: str | None) -> None:
    from rdna1fix.cli import output
    from rdna1fix.report.layout import COMMAND, Verbatim

    for sentence in changed:
        output.warn(sentence)
    run = ["rdna1fix", "run", *(("--project", project) if project else ()), "--"]
    smoke = ["rdna1fix", "smoke", "--python", profile.setup.python, "--need", profile.need]
    line = Verbatim(runner.pasteable(run + smoke), COMMAND, 4)
    output.show(["To prove it again:", line], stderr=True)


def ready_profile(project: str | None) -> tuple[Profile, list[str]]:
    """The saved profile, and what has changed under it, of which the user has been warned."""
    profile = load_profile(os.environ, project or ".")
    if profile is None:
        raise Refused("No profile is saved.", "Find one with:\n    rdna1fix fix")
    profile.setup.write_hook(os.environ)
    if changed := drift(profile, os.environ):
        _warn(changed, profile, project)
    return profile, changed


def launch(project: str | None, command: Sequence[str]) -> NoReturn:
    profile, _ = ready_profile(project)
    variables = changes(profile, os.environ).apply(os.environ)
    runner.become(command_under(profile.setup.python, command, variables), variables)
