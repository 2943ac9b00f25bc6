"""Define the commands `rdna1fix env` and `rdna1fix run`, which use the saved profile."""

import os

import click

from rdna1fix.cli import output
from rdna1fix.cli.launch import launch, ready_profile
from rdna1fix.cli.options import json_option
from rdna1fix.profiles.changes import Changes
from rdna1fix.profiles.changes import changes as changes_of
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.shells import env_text
from rdna1fix.report.profile import env_json

_CONTAINERS = ("docker", "compose")
_FORMATS = click.Choice(("bash", "fish", "systemd", *_CONTAINERS))
_project_option = click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Take this folder's profile, and not the current folder's.",
)


def _for_container(profile: Profile, changes: Changes, form: str) -> str:
    # `run` saves some 50 ms by not importing these.
    from rdna1fix.diagnosis.situation import assess
    from rdna1fix.probes.collect import collect_hardware
    from rdna1fix.probes.hardware.device_nodes import device_groups
    from rdna1fix.probes.tree import Tree
    from rdna1fix.report.containers import Container, compose, docker

    gfx = next((card.gfx for card in assess(collect_hardware()).rdna1), None)
    container = Container(changes, device_groups(Tree()), gfx, profile.torch_from)
    lines = docker(container) if form == "docker" else compose(container)
    return "\n".join(lines)


@click.command()
@click.option(
    "--format",
    "form",
    type=_FORMATS,
    default="bash",
    show_default=True,
    help="What will read the output. bash also suits sh and zsh.",
)
@click.option("--shell", type=_FORMATS, hidden=True, help="An older name for --format.")
@_project_option
@json_option
def env(form: str, shell: str | None, project: str | None, as_json: bool) -> int:
    """Print the saved profile's variables, for a shell, service or container.

    \b
    Examples:
      eval "$(rdna1fix env)"
      rdna1fix env --format fish | source
      rdna1fix env --format systemd          a drop-in for `systemctl edit`
      rdna1fix env --format docker >go.sh    then: sh go.sh -it IMAGE
      rdna1fix env --format compose          lines for a compose file's service
    """
    form = shell or form
    profile, changed = ready_profile(project)
    changes = changes_of(profile, os.environ)
    if as_json:
        output.show_json(env_json(profile, changes, changed))
        return 0
    if form in _CONTAINERS:
        said = _for_container(profile, changes, form)
    else:
        said = env_text(changes, form)
    click.echo(os.fsencode(said))  # as bytes, because a path may not be text in this locale
    return 0


@click.command(context_settings={"allow_interspersed_args": False})
@_project_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(project: str | None, command: tuple[str, ...]) -> int:
    """Run a command under the saved profile.

    It takes the profile of the project that you are in, or else the default one. In the command,
    `python` means the profile's Python. The command replaces rdna1fix, so it gets your signals and
    gives its own exit code.

    \b
    Examples:
      rdna1fix run -- python train.py
      rdna1fix run -- rdna1fix smoke --need fp16
    """
    launch(project, command)
