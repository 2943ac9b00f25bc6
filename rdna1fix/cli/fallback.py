"""Define the command `rdna1fix fallback`."""

import os
import shlex
from collections.abc import Mapping

import click

from rdna1fix import storage
from rdna1fix.cli import output
from rdna1fix.cli.options import dry_run_option, json_option, python_option, yes_option
from rdna1fix.cli.smoke_options import need_option, retry_option, rocm_option, timeout_option
from rdna1fix.errors import Refused
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import all_profiles, nearest_profile
from rdna1fix.report.fallback import plan_view, search_json, search_view
from rdna1fix.smoke.plan import SmokeOptions
from rdna1fix.smoke.preparation import ask_about_freezes
from rdna1fix.smoke.refusals import any_python, users_python
from rdna1fix.smoke.search import find_profile, forget_search, plan_search, predict_obstacle


def _reset(env: Mapping[str, str], dry_run: bool, as_json: bool) -> int:
    path = nearest_profile(env)
    existed = os.path.lexists(path)
    profile = all_profiles(env).get(path)
    if profile and profile.link:
        option = ""
        if profile.project:
            option = f" --project {shlex.quote(profile.project)}"
        raise Refused(
            "This profile has a link, which would go on applying it.",
            f"Remove the link first:\n    rdna1fix rollback{option}",
        )
    if not dry_run:
        storage.remove_synced(path)
        forget_search(env)
    if not existed:
        said = "No profile is saved."
    elif dry_run:
        said = f"Would forget the profile in {path}."
    else:
        said = f"Forgot the profile in {path}."
    document = {"dry_run": dry_run, "existed": existed, "path": str(path)}
    output.report(as_json, document, [said])
    return 0


@click.command()
@python_option
@rocm_option
@click.option(
    "--device",
    type=click.IntRange(min=0),
    metavar="N",
    help="Test PyTorch's GPU number N in place of the RDNA1 card.",
)
@need_option
@timeout_option
@retry_option
@click.option("--reset", is_flag=True, help="Forget the saved profile, and stop.")
@dry_run_option
@yes_option
@json_option
def fallback(
    python: str | None,
    rocm: str,
    device: int | None,
    need: str,
    timeout: float,
    retry: bool,
    reset: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Find MIOpen settings that work, with no override or kernel change.

    It runs the smoke test with each set of settings. The fastest set that is right is saved as the
    profile for `rdna1fix run` and `rdna1fix env`. After a freeze, run it again. It then skips the
    settings that froze.

    \b
    Examples:
      rdna1fix fallback --dry-run            list what would be tried
      rdna1fix fallback                      search, and save the best
      rdna1fix fallback --need inference     if you do not train
      rdna1fix fallback --rocm /opt/rocm     for a program that is not PyTorch
      rdna1fix fallback --reset              forget the saved profile
    """
    env = dict(os.environ)
    if reset:
        return _reset(env, dry_run, as_json)
    if not (dry_run or retry):
        ask_about_freezes(env, output.Terminal(yes))
    setup = Setup(any_python(python) if rocm else users_python(python), rocm=rocm)
    search = plan_search(setup, env, SmokeOptions(need, device, timeout, retry=retry))
    profile = None
    if dry_run:
        search = predict_obstacle(search)
    refused = search.obstacle is not None
    if not (refused or dry_run):
        search, profile = find_profile(search, output.Terminal(yes))
    view = plan_view(search) if dry_run else search_view(search, profile)
    output.report(as_json, {"dry_run": dry_run, **search_json(search, profile)}, view)
    if refused:
        return Refused.exit_code
    return 0 if dry_run or profile else 1
