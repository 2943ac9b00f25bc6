"""What an owner should know once a route has passed, beside the verdict."""

from collections.abc import Iterator, Mapping

from rdna1fix import runner, text
from rdna1fix.checks import Remedy
from rdna1fix.fix import stored
from rdna1fix.fix.own_venvs import is_ours
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.removal import install_command
from rdna1fix.probes.scripts import prefix_of
from rdna1fix.profiles.links import why_no_link
from rdna1fix.profiles.saved import Profile


def _left_over(before: Profile, now: Profile, env: Mapping[str, str]) -> Iterator[Remedy]:
    """What the earlier profile ran from, if nothing uses that any more."""
    unused = stored.folders_of(before) - stored.in_use(env)
    for path, thing in stored.installations(env).items() if unused else ():
        if path not in unused:
            continue
        if thing.added:
            command = install_command(now.setup.python, list(thing.added), env)
            yield Remedy(f"You had added packages to {thing.path}. To have them here:", (command,))
        said = f"No project uses {thing.what} in {thing.path} now, unless lines from an earlier "
        said += f"`rdna1fix env` name it. To free {text.size(thing.size)}:"
        yield Remedy(said, (runner.pasteable(["rm", "-r", str(thing.path)]),))


def notes_on(profile: Profile, plan: FixPlan, env: Mapping[str, str]) -> Iterator[Remedy]:
    if hidden := stored.hidden_packages(profile, env):
        yield Remedy(
            f"These are hidden, because they were made for another PyTorch: {', '.join(hidden)}."
        )
    is_in_our_venv = is_ours(prefix_of(profile.setup.python))
    could_link = (
        plan.can_move_to_a_link if is_in_our_venv else not why_no_link(profile.setup.python, env)
    )
    if could_link and not profile.link:
        yield Remedy("To start your program without `rdna1fix run`, run this again with --link.")
    if plan.saved:
        yield from _left_over(plan.saved, profile, env)
