"""Write the notes that the owner gets after a route has passed."""

from collections.abc import Iterator, Mapping

from rdna1fix import runner, text
from rdna1fix.checks import Remedy
from rdna1fix.fix import stored
from rdna1fix.fix.own_venvs import is_ours
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.removal import install_command
from rdna1fix.probes.python.executables import prefix_of
from rdna1fix.profiles.links import why_no_link
from rdna1fix.profiles.saved import Profile


def _left_over(before: Profile, now: Profile, env: Mapping[str, str]) -> Iterator[Remedy]:
    """Yield a note on each build or venv of the earlier profile that nothing uses now."""
    unused = stored.folders_of(before) - stored.in_use(env)
    if not unused:
        return
    for path, thing in stored.installations(env).items():
        if path not in unused:
            continue
        if thing.added:
            command = install_command(now.setup.python, list(thing.added), env)
            yield Remedy(f"You had added packages to {thing.path}. To have them here:", (command,))
        said = f"No project uses {thing.what} in {thing.path} now, unless lines from an earlier "
        said += f"`rdna1fix env` name it. To free {text.size(thing.size)}:"
        yield Remedy(said, (runner.pasteable(["rm", "-r", str(thing.path)]),))


def notes_on(profile: Profile, plan: FixPlan, env: Mapping[str, str]) -> Iterator[Remedy]:
    """Yield notes on hidden packages, on a link that could be added, and on unused folders."""
    if hidden := stored.hidden_packages(profile, env):
        yield Remedy(
            f"These are hidden, because they were made for another PyTorch: {', '.join(hidden)}."
        )
    if is_ours(prefix_of(profile.setup.python)):
        could_link = plan.can_move_to_a_link
    else:
        could_link = not why_no_link(profile.setup.python, env)
    if could_link and not profile.link:
        yield Remedy("To start your program without `rdna1fix run`, run this again with --link.")
    if plan.saved:
        yield from _left_over(plan.saved, profile, env)
